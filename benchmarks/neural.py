"""The neural metrics beside their official packages, at the published sizes. Needs the `official` extra.

Loading is left out and tokenising is counted. On a GPU the gaps from the official fp32 scores are measured too.
"""

from typing import NamedTuple

import torch

from benchmarks import model_cases
from benchmarks.measure import Record, timed
from benchmarks.model_cases import CPU_PAIRS, MEAN_GAP, cosine_gaps, decision_gaps, on_gpu, rows_unlike, warm_rate
from fixtures.reports import reports


class Target(NamedTuple):
    """On one H100."""

    pairs_a_second: int
    times_the_official: int
    row_gap: float | None = None
    mean_gap: float = MEAN_GAP
    gigabytes: int | None = None


TARGETS = {
    "bertscore": Target(9500, 28, 5e-4, 3e-5, gigabytes=8),
    "comet": Target(6000, 30, 3e-3, 2e-4),
    "cometkiwi": Target(6000, 20, 3e-3, 2e-4),
    "chexbert": Target(21000, 380),
    "radgraph": Target(16000, 500),
}
CPU_RATIO = 1.2
PEERS = {"bertscore": "bert-score", "comet": "unbabel-comet", "chexbert": "f1chexbert", "radgraph": "radgraph"}


def run(settings):
    references, (predictions,) = reports(model_cases.pairs_to_time(settings))
    measure = _on_gpu if on_gpu() else _on_cpu
    with model_cases.models_of(settings) as models:
        for name in TARGETS:
            if settings.wants(f"{name}, {'GPU' if on_gpu() else 'CPU'}"):
                yield from measure(name, models.spec(name), predictions, references, settings)


def official_rate(metric, predictions, references, settings, **changes):
    """The package's pairs a second, and its columns: on 256 pairs, or on as many more as it scores in `--seconds`."""
    official = metric.official(metric.official_options() | changes, [])

    def rate(pairs):
        seconds, columns = timed(lambda: official(predictions[:pairs], [[text] for text in references[:pairs]], None))
        return len(predictions[:pairs]) / seconds, columns

    rate(2)
    least_rate, columns = rate(CPU_PAIRS)
    pairs = min(len(predictions), int(settings.seconds * least_rate))
    return rate(pairs) if pairs > CPU_PAIRS else (least_rate, columns)


def _on_cpu(name, spec, predictions, references, settings):
    rate, result = warm_rate(spec, predictions, references)
    metric = result.jobs[0].metric
    peer_rate, _ = official_rate(metric, predictions, references, settings)
    case = f"{name}, CPU, {result.size} pairs"
    yield Record(case, rate, peer=PEERS[metric.name], peer_value=peer_rate, at_least=CPU_RATIO)


def _on_gpu(name, spec, predictions, references, settings):
    target = TARGETS[name]
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    rate, result = warm_rate(spec, predictions, references)
    yield Record(f"{name}, GPU", rate, at_least=target.pairs_a_second)
    yield Record(f"{name}, GPU memory", torch.cuda.max_memory_reserved() / 1e9, "GB", at_most=target.gigabytes)

    metric = result.jobs[0].metric
    peer = PEERS[metric.name]
    peer_rate, expected = official_rate(metric, predictions, references, settings)
    yield Record(f"{name}, GPU, ratio", rate, peer=peer, peer_value=peer_rate, at_least=target.times_the_official)
    if name == "comet":
        peer_rate, _ = official_rate(metric, predictions, references, settings, half=True, batch_size=128)
        yield Record("comet, GPU, tuned peer", rate, peer="fp16 batches of 128", peer_value=peer_rate, at_least=5)
    if target.row_gap:
        yield from cosine_gaps(f"{name}, fp16", result, expected, target.row_gap, target.mean_gap)
        return
    half, full = model_cases.fp16_and_fp32(spec, predictions, references)
    expected.pop("sembscore", None)
    compared = min(full.size, *map(len, expected.values()))
    for precision, ours in (("fp32", full), ("fp16", half)):
        yield Record(f"{name}, {precision}, rows of {compared} unlike {peer}'s", rows_unlike(ours, expected), "rows")
    yield from decision_gaps(f"{name}, fp16", half, full, target.mean_gap)
