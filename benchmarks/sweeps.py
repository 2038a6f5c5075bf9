"""Sweeps and their run directories: time, bytes and files for 50 checkpoints, and a comparison of 2,000."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import yaml

import scorefleet
from benchmarks.measure import Record, command
from benchmarks.workloads import numbered, table, write
from fixtures.reports import reports
from scorefleet.metrics.base import MeanMetric
from scorefleet.runtime.progress import Progress
from scorefleet.storage import store
from scorefleet.storage.run_dir import RunDir
from scorefleet.sweep.passes import Sweep
from scorefleet.sweep.settings import Inputs, Pattern

CHECKPOINTS = 50
MANY_SYSTEMS = 2000
MANY_SYSTEMS_ROWS = 590  # IU X-ray's test split.


@dataclass(frozen=True)
class Noise(MeanMetric):
    """Stands in for a neural metric: a few single-precision numbers a row, which do not compress."""

    name = "noise"

    seed: int = 0

    def statistics(self, batch, fitted):
        return np.random.default_rng(self.seed).random((len(batch), 4), np.float32)


class FileCounter(Progress):
    """The most files that the store has as tasks end, which is what a kill would leave."""

    def __init__(self, run):
        self.most = 0
        self._run = run

    def finish(self, task):
        self.most = max(self.most, len(files_in(self._run / "store")))


def files_in(folder):
    return [file for file in folder.rglob("*") if file.is_file()]


def run(settings):
    with tempfile.TemporaryDirectory() as name:
        if settings.wants("50 checkpoints"):
            folder = Path(name, "fifty")
            references = _write_checkpoints(folder, settings.rows)
            yield from _default_metrics(folder, references, settings.rows)
            yield from _idle_job(folder, references)
            yield from _neural_shards(folder, references)
        if settings.wants("2,000"):
            yield from _many_systems(Path(name, "many"))


def _write_checkpoints(folder, rows):
    """Each takes its rows at random from a few systems, so that no two have the same statistics."""
    references, systems = reports(rows, systems=5)
    texts = pa.array([text for system in systems for text in system])
    generator = np.random.default_rng(0)
    (folder / "out").mkdir(parents=True)
    for step in range(CHECKPOINTS):
        choices = generator.binomial(len(systems) - 1, (step + 1) / (CHECKPOINTS + 1), rows)
        own = numbered(texts.take(choices * rows + np.arange(rows)), step * rows)
        write(table("prediction", own), folder / f"out/step-{1000 * (step + 1)}.parquet")
    sites = pa.array(generator.choice(["north", "south", "east"], rows))
    return write(table("reference", references).append_column("site", sites), folder / "references.parquet")


def _default_metrics(folder, references, rows):
    line = "sweep", folder / "out", "-r", references, "-o", folder / "run"
    seconds, peak, _ = command(*line)
    yield Record("a first pass over 50 checkpoints", CHECKPOINTS * rows / seconds)
    yield Record("a first pass over 50 checkpoints, memory", peak / 1000, "GB", at_most=2)
    size = sum(file.stat().st_size for file in files_in(folder / "run"))
    yield Record("the whole run directory of 50 checkpoints, a pair", size / (CHECKPOINTS * rows), "bytes", at_most=60)
    yield Record("a pass with nothing new", command(*line)[0], "s", at_most=3)
    pair = "step-1000", f"step-{1000 * CHECKPOINTS}"
    for case, (subcommand, *options) in {
        "compare": ["compare"],
        "compare --by, three slices,": ["compare", "--by", "site"],
        "table, with significance marks,": ["table", "--baseline", pair[0]],
        "diff": ["diff", *pair],
        "diff, with its page,": ["diff", *pair, "-o", folder / "diff.html"],
        "report": ["report"],
    }.items():
        seconds, peak, _ = command(subcommand, folder / "run", *options)
        yield Record(f"{case} on 50 checkpoints", seconds, "s", at_most=5, peak_mb=peak)


def _idle_job(folder, references):
    """Its first run finds the sweep's results in the store, and writes the report."""
    test_sets = {"references": {"references": references.name, "predictions": "out/*.parquet"}}
    job = {"out": "run", "test_sets": test_sets, "best": {"test_set": "references", "score": "bleu"}}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    command("run", folder / "job.yaml")
    yield Record("a job of 50 checkpoints with nothing new", command("run", folder / "job.yaml")[0], "s", at_most=3)


def _neural_shards(folder, references):
    """Four metrics that are stored in shards as small as a neural metric's."""
    counter = FileCounter(folder / "neural")
    with (
        patch.object(store, "LEXICAL_SHARD_ROWS", store.NEURAL_SHARD_ROWS),
        scorefleet.Scorer([Noise(seed) for seed in range(4)], progress=counter) as scorer,
    ):
        inputs = Inputs([Pattern(str(folder / "out"))], [str(references)], None, scorer.read_options())
        Sweep(inputs, scorer, RunDir(folder / "neural")).step()
    yield Record("50 checkpoints of four neural metrics leave", len(files_in(folder / "neural")), "files", at_most=2000)
    yield Record("their store at its fullest, as a kill would leave it", counter.most, "files", at_most=2000)


def _many_systems(folder):
    """Near equals, of which the most could be best. Each takes its rows at random from a few systems."""
    references, systems = reports(MANY_SYSTEMS_ROWS, systems=8)
    texts = np.array(systems, object)
    choices = np.random.default_rng(0).integers(len(systems), size=(MANY_SYSTEMS, MANY_SYSTEMS_ROWS))
    mixed = {f"step-{step}": texts[own, range(MANY_SYSTEMS_ROWS)].tolist() for step, own in enumerate(choices)}
    scorefleet.score(mixed, references, ["bleu", "rouge"], out=folder)
    for score in ("rouge-l", "bleu"):
        seconds, peak, _ = command("compare", folder, "--score", score)
        yield Record(f"compare on 2,000 systems, {score}", seconds, "s", at_most=10, peak_mb=peak)
