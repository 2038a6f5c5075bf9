"""The neural metrics beside their official packages, at the published sizes. Needs the `official` extra.

Loading is left out and tokenising is counted. On a GPU the gaps from the official fp32 scores are measured too.
"""

import gc
import tempfile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

import scorefleet
from benchmarks.measure import Record, rate_within, timed
from fixtures.reports import reports
from fixtures.stand_ins import StandIns


class Target(NamedTuple):
    """On one H100."""

    pairs_a_second: int
    times_the_official: int
    row_gap: float | None
    mean_gap: float


TARGETS = {
    "bertscore": Target(8500, 28, 5e-4, 3e-5),
    "comet": Target(5000, 30, 3e-3, 2e-4),
    "cometkiwi": Target(4500, 20, 3e-3, 2e-4),
    "chexbert": Target(18000, 380, None, 1e-3),
    "radgraph": Target(10000, 500, None, 1e-3),
}
PEERS = {"bertscore": "bert-score", "comet": "unbabel-comet", "chexbert": "f1chexbert", "radgraph": "radgraph"}
FP32_ROWS = 16384


def run(settings):
    references, (predictions,) = reports(settings.rows + 2048)
    with tempfile.TemporaryDirectory() as folder:
        stand_ins = StandIns(settings.stand_ins or folder, "full")
        measure = _on_gpu if torch.cuda.is_available() else _on_cpu
        for name in filter(settings.wants, TARGETS):
            spec = getattr(stand_ins, name)() + (",source=reference" if "comet" in name else "")
            yield from measure(name, spec, predictions, references, settings)
            gc.collect()


def official_rate(metric, predictions, references, settings, **changes):
    official = metric.official(metric.official_options() | changes, [])
    rows = [[text] for text in references]
    first = 256 if torch.cuda.is_available() and metric.name in ("bertscore", "comet") else 8
    return rate_within(
        lambda part: official(predictions[part], rows[part], None), settings.rows, settings.seconds, first
    )


def _on_cpu(name, spec, predictions, references, settings):
    with scorefleet.Scorer(spec, ray="off") as scorer:
        result = scorer.score(predictions[-8:], references[-8:])
        peer, part, _ = official_rate(result.jobs[0].metric, predictions, references, settings)
        seconds, _ = timed(lambda: scorer.score(pa.array(predictions[part]), pa.array(references[part])).summary)
    yield Record(
        f"{name}, CPU", part.stop / seconds, peer=PEERS[result.jobs[0].metric.name], peer_value=peer, at_least=1.2
    )


def _summarised(result):
    """The intervals are worked out when they are first asked for, and count towards the time."""
    assert result.summary
    return result


def _on_gpu(name, spec, predictions, references, settings):
    rate, ratio, row_gap, mean_gap = TARGETS[name]
    rows = settings.rows
    columns = pa.array(predictions), pa.array(references)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with scorefleet.Scorer(spec, ray="off") as scorer:
        scorer.score(*(column[rows:] for column in columns))
        seconds, result = timed(lambda: _summarised(scorer.score(*(column[:rows] for column in columns))))
    yield Record(f"{name}, GPU", rows / seconds, at_least=rate)
    yield Record(
        f"{name}, GPU memory", torch.cuda.max_memory_reserved() / 1e9, "GB", at_most=8 if name == "bertscore" else None
    )

    peer_name = PEERS[result.jobs[0].metric.name]
    peer, part, expected = official_rate(result.jobs[0].metric, predictions, references, settings)
    yield Record(f"{name}, GPU, ratio", rows / seconds, peer=peer_name, peer_value=peer, at_least=ratio)
    if name == "comet":
        peer, _, _ = official_rate(result.jobs[0].metric, predictions, references, settings, half=True, batch_size=128)
        yield Record("comet, GPU, tuned peer", rows / seconds, peer="fp16 batches of 128", peer_value=peer, at_least=5)
    if row_gap:
        gaps = np.array([result.rows[score].to_numpy()[part] - values for score, values in expected.items()])
        yield Record(f"{name}, fp16, largest gap in {part.stop} rows", np.abs(gaps).max(), "", at_most=row_gap)
        yield Record(f"{name}, fp16, gap in the mean", np.abs(gaps.mean(1)).max(), "", at_most=mean_gap)
        return
    # The official package is too slow for a corpus. Our fp32 is checked against it, and stands in for it on more rows.
    half, full = (
        scorefleet.score(*(c[:FP32_ROWS] for c in columns), f"{spec},precision={p}") for p in ("fp16", "fp32")
    )
    for label, ours in (("fp32", full), ("fp16", half)):
        pairs = [
            (ours.rows[score].to_pylist()[part], values) for score, values in expected.items() if score != "sembscore"
        ]
        differing = np.any([[a != b for a, b in zip(*pair, strict=False)] for pair in pairs], axis=0)
        yield Record(f"{name}, {label}, rows of {len(differing)} unlike {peer_name}'s", differing.sum(), "rows")
    gap = max(abs(half[score] - full[score]) for score in full.headlines)
    yield Record(f"{name}, fp16, corpus gap from fp32 in {full.size} rows", gap, "", at_most=mean_gap)
