"""Selection, rewards and accumulators on one core. mbrs, a peer, installs only beside the `official` extra."""

import importlib.util
import tempfile
from functools import partial
from itertools import cycle

import numpy as np

import scorefleet
from benchmarks.measure import Record, median_seconds, timed
from fixtures.reports import reports


def run(settings):
    if settings.wants("select chrf"):
        yield _selection("chrf", 64, "fastchrf", _fastchrf, at_least=120)
        yield _selection("chrf", 256, "fastchrf", _fastchrf, at_least=300)
    if settings.wants("select sentence-bleu"):
        if importlib.util.find_spec("mbrs"):
            yield _selection("sentence-bleu", 64, "mbrs", _mbrs, at_least=500)
        else:
            yield Record("select sentence-bleu, 64 candidates (mbrs is not installed)", _rate("sentence-bleu", 64))
    for name in ("bertscore", "comet", "radgraph"):
        if settings.wants(f"select {name}"):
            yield _neural_selection(name, settings)
    if settings.wants("reward"):
        yield _reward()
    if settings.wants("Accumulator"):
        for metrics in (["bleu"], ["rouge"], ["bleu", "rouge", "chrf", "cider"]):
            yield _accumulator(metrics, min(settings.rows, 32768))


def _pools(count, size):
    """No candidate occurs twice."""
    return list(map(list, zip(*reports(count, size)[1], strict=True)))


def _fastchrf(pools):
    import fastchrf

    return np.mean(fastchrf.pairwise_chrf(pools, pools), axis=2).max(axis=1)


def _mbrs(pools):
    from mbrs.decoders import DecoderMBR
    from mbrs.metrics import MetricBLEU

    decoder = DecoderMBR(DecoderMBR.Config(), MetricBLEU(MetricBLEU.Config()))
    return [decoder.decode(pool, pool).score[0] for pool in pools]


def _rate(metric, size):
    pools = _pools(8192 // size, size)
    scorefleet.select(pools[:1], metric)
    return len(pools) * size**2 / median_seconds(lambda: scorefleet.select(pools, metric), 5)


def _selection(metric, size, peer, best_utilities, at_least):
    pools = _pools(512 // size, size)
    best_utilities([pools[0][:4]])
    seconds, theirs = timed(lambda: best_utilities(pools))
    np.testing.assert_allclose(scorefleet.select(pools, metric)["utility"], theirs, rtol=1e-5)  # mbrs has float32.
    case = f"select {metric}, {size} candidates"
    return Record(case, _rate(metric, size), peer=peer, peer_value=len(pools) * size**2 / seconds, at_least=at_least)


def _neural_selection(name, settings):
    """Scoring texts against themselves encodes each once. Loading is taken out by the time for one text."""
    import torch

    from fixtures.stand_ins import StandIns

    def seconds(work, pools):
        work([["a"]])
        return timed(lambda: work(pools))[0] - median_seconds(lambda: work([["a"]]))

    def encode(pools):
        texts = [text for pool in pools for text in pool]
        scorefleet.score(texts, texts, spec, ray="off")

    pools = _pools(2048 if torch.cuda.is_available() else 6, 16)
    with tempfile.TemporaryDirectory() as folder:
        spec = getattr(StandIns(settings.stand_ins or folder, "full"), name)()
        ratio = seconds(partial(scorefleet.select, metric=spec, ray="off"), pools) / seconds(encode, pools)
    return Record(f"select {name}, 16 candidates against encoding them", ratio, "times", at_most=1.3)


def _reward():
    references, systems = reports(4096, 8)
    reward = scorefleet.reward({"rouge-l": 1, "cider": 0.1}, fit_on=references)
    groups = cycle(
        {"completions": completions, "reference": [reference] * 8}
        for reference, *completions in zip(references, *systems, strict=True)
    )
    seconds = median_seconds(lambda: reward(**next(groups)), 2001)
    return Record("a reward of rouge-l and cider, 8 rows", 1000 * seconds, "ms", at_most=0.3)


def _accumulator(metrics, rows):
    references, (predictions,) = reports(rows)
    ids = list(range(rows))

    def in_batches():
        totals = scorefleet.Accumulator(metrics)
        for start in range(0, rows, 32):
            batch = slice(start, start + 32)
            totals.update(predictions[batch], references[batch], ids[batch])
        return dict(totals.compute())

    def at_once():
        return dict(scorefleet.score(predictions, references, metrics))

    assert in_batches() == at_once()
    case = f"Accumulator, batches of 32 with ids, {' '.join(metrics)}"
    bulk = rows / median_seconds(at_once)
    return Record(case, rows / median_seconds(in_batches), peer="one call", peer_value=bulk, at_least=0.25)
