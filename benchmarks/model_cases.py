"""What the suites of metrics with models share: their checkpoints, their sizes, and timing a warm scorer."""

import gc
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

import scorefleet
from benchmarks.measure import Record, timed
from fixtures.more_stand_ins import MoreStandIns
from fixtures.stand_ins import StandIns

CPU_PAIRS = 256
"""On fewer, a package's batches hold more padding than they would in a corpus, which flatters the ratio."""
FP32_PAIRS = 16384
MEAN_GAP = 1e-3
"""From fp32, for a corpus's score that rests on labels or graphs."""


def on_gpu():
    return torch.cuda.is_available()


def pairs_to_time(settings):
    return settings.rows if on_gpu() else min(settings.rows, CPU_PAIRS)


class Models:
    def __init__(self, folder, size):
        self.size = size
        self.stand_ins = StandIns(folder, size)
        self.more_stand_ins = MoreStandIns(folder, size)

    def spec(self, name):
        """BERTScore has its published weights, on which rounding shows more than on seeded ones."""
        if name == "bertscore":
            return "bertscore:model=roberta-large" if self.size == "full" else f"{self.stand_ins.bertscore()},layer=3"
        if name.startswith("comet"):
            return f"{getattr(self.stand_ins, name)()},source=reference"
        method = name.replace("-", "_")
        return getattr(self.stand_ins if hasattr(self.stand_ins, method) else self.more_stand_ins, method)()


@contextmanager
def models_of(settings):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(settings.stand_ins or temporary).absolute()
        yield Models(folder / "tiny" if settings.size == "tiny" else folder, settings.size)


def summarised(result):
    """The intervals are worked out when they are first asked for, and count towards the time."""
    assert result.summary
    return result


def warm_rate(spec, predictions, references):
    """Pairs a second without loading, and the result."""
    gc.collect()
    columns = pa.array(predictions), pa.array(references)
    # Their words are in reverse order, so that nothing is remembered for the timed texts.
    count = 2048 if on_gpu() else 2
    warm_up = [[" ".join(text.split()[::-1]) for text in side[:count]] for side in (predictions, references)]
    with scorefleet.Scorer(spec, ray="off") as scorer:
        scorer.score(*warm_up)
        seconds, result = timed(lambda: summarised(scorer.score(*columns)))
    return len(predictions) / seconds, result


def rows_unlike(result, columns, limit=1e-5):
    """How many of the first rows differ in any of these columns."""

    def differs(ours, theirs):
        return ours != theirs if isinstance(theirs, str) else abs(ours - theirs) > limit

    by_column = [list(map(differs, result.rows[name].to_pylist(), values)) for name, values in columns.items()]
    return np.any(by_column, axis=0).sum()


def decision_gaps(case, rounded, exact, most_gap=None):
    """How far the result of a metric that rests on labels or graphs is from its result in fp32."""
    columns = {name: exact.rows[name].to_pylist() for name in exact.rows.column_names if name != "sembscore"}
    # RaTEScore's cosines all move a little, and a row moves further only where an entity or a match has changed.
    share = rows_unlike(rounded, columns, limit=1e-3) / exact.size
    yield Record(f"{case}, share of {exact.size} rows unlike fp32's", share, "")
    gap = max(abs(rounded[score] - exact[score]) for score in exact.headlines)
    yield Record(f"{case}, corpus gap from fp32 in {exact.size} rows", gap, "", at_most=most_gap)


def cosine_gaps(case, result, columns, most_for_a_row=None, most_for_the_mean=None):
    """How far the first rows are from these columns."""
    gaps = np.array([result.rows[name].to_numpy()[: len(values)] - values for name, values in columns.items()])
    yield Record(f"{case}, largest gap in {gaps.shape[1]} rows", np.abs(gaps).max(), "", at_most=most_for_a_row)
    yield Record(f"{case}, gap in the mean", np.abs(gaps.mean(1)).max(), "", at_most=most_for_the_mean)


def fp16_and_fp32(spec, predictions, references):
    """The packages are too slow for a corpus, so our fp32, which is checked against them, stands in for them."""
    texts = predictions[:FP32_PAIRS], references[:FP32_PAIRS]
    return [scorefleet.score(*texts, f"{spec},precision={precision}", ray="off") for precision in ("fp16", "fp32")]
