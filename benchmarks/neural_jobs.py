"""Whole jobs with neural metrics at the published sizes: sharing references, memory, rexgradient, and Ray."""

import tempfile
from pathlib import Path

import pyarrow as pa

import scorefleet
from benchmarks import model_cases
from benchmarks.measure import Record, command, timed
from benchmarks.model_cases import on_gpu
from benchmarks.workloads import many, table, write, write_pair
from fixtures.reports import DATA, reports
from fixtures.stand_ins import StandIns


def run(settings):
    with tempfile.TemporaryDirectory() as name, model_cases.models_of(settings) as models:
        folder = Path(name)
        if settings.wants("checkpoints"):
            yield from _sharing(models)
        if settings.wants("cron"):
            yield from _cron(models, folder)
        if settings.wants("label"):
            yield from _labelling(models)
        if settings.wants("million"):
            yield from _labelling_memory(folder)
        if settings.wants("memory"):
            yield from _memory(folder)
        if on_gpu() and DATA and settings.wants("rexgradient"):
            yield _rexgradient(models, folder, settings.rows)
        if on_gpu() and settings.wants("Ray"):
            yield _on_ray(models.spec("bertscore"), settings.rows // 2)


def _rexgradient(models, folder, rows):
    references, (predictions,) = reports(rows)
    ours, theirs = write_pair(folder, predictions, references)
    changes = [f"--set={models.spec(name)}" for name in ("cometkiwi", "bertscore", "chexbert", "radgraph")]
    seconds, peak, _ = command("score", ours, "-r", theirs, "--preset", "rexgradient", *changes, "-o", folder / "run")
    return Record("--preset rexgradient, loading included", seconds, "s", at_most=90, peak_mb=peak)


def _on_ray(spec, rows):
    warm_up = rows // 5
    references, (predictions,) = reports(warm_up + rows)
    columns = pa.array(predictions), pa.array(references)

    def rate(ray):
        with scorefleet.Scorer(spec, ray=ray) as scorer:
            scorer.score(*(column[:warm_up] for column in columns))
            return rows / timed(lambda: scorer.score(*(column[warm_up:] for column in columns)))[0]

    return Record("bertscore on Ray, once started", rate("local"), "pairs/s", "threads", rate("off"), at_least=0.95)


def _cron(models, folder):
    """Each pass is a new process. Loading is taken out by the time of a pass over one row."""
    for name in ("comet", "chexbert", "radgraph"):
        spec = models.spec(name)

        def passes(rows):
            references, systems = reports(rows, systems=2)
            place = Path(tempfile.mkdtemp(dir=folder))
            theirs = write(table("reference", references), place / "references.parquet")
            for step, texts in enumerate(systems):
                write(table("prediction", texts), place / f"step-{step}.parquet")
                yield command("sweep", place, "-r", theirs, "-m", spec, "-o", place / "run")[0]

        loading = min(passes(1))
        first, later = passes(80000 if on_gpu() else 128 if name == "comet" else 384)
        ratio = (later - loading) / (first - loading)
        yield Record(f"{name}, a later checkpoint in a new process against the first", ratio, "times", at_most=0.6)


def _labelling(models):
    """The same texts either way, with loading counted on both sides.

    Each has two turns, since whichever goes first pays for the first use of each shape of batch.
    """
    references, (predictions,) = reports(80000 if on_gpu() else 96)
    for name in ("chexbert", "radgraph"):
        spec = models.spec(name)
        ways = (
            lambda: scorefleet.label(predictions + references, spec),
            lambda: scorefleet.score(predictions, references, spec).rows,
        )
        turns = [[timed(way)[0] for way in ways] for _ in range(2)]
        labelling, scoring = map(min, *turns)
        yield Record(f"{name}, labelling a text against scoring it", labelling / scoring, "times", at_most=1)


def _labelling_memory(folder):
    """With tiny models, so that what grows with the rows would stand out. Texts are short to save time."""
    models = StandIns(folder / "tiny")
    texts = [" ".join(text.split()[:2]) for text in reports(100000, systems=0)[0]]
    peaks = []
    for rows in (125_000, 1_000_000):
        file = write(table("report", many(texts, rows)), folder / "reports.parquet")
        _, peak, _ = command("label", file, "-m", models.chexbert(), "-m", models.radgraph(), "-o", folder / str(rows))
        peaks.append(peak)
    yield Record("labelling, memory at a million reports against 125,000", peaks[1] / peaks[0], "times", peak_mb=peak)


def _memory(folder):
    """With tiny models, so that what grows with the rows would stand out."""
    models, peaks = StandIns(folder / "tiny"), []
    specs = f"{models.bertscore()},layer=2", models.comet(), models.chexbert(), models.radgraph()
    for rows in (4096, 32768):
        references, (predictions,) = reports(rows)
        ours, theirs = write_pair(folder, predictions, references)
        peaks.append(command("score", ours, "-r", theirs, *(f"--metric={spec}" for spec in specs))[1])
    yield Record("four neural metrics, host memory at 32,768 rows against 4,096", peaks[1] / peaks[0], "times")


def _sharing(models):
    """Models are loaded before the clock starts, which is the harder case: separate runs would each load them."""
    references, systems = reports(2048 if on_gpu() else 8, systems=21)
    with scorefleet.Scorer(models.spec("bertscore")) as scorer:
        scorer.score(systems.pop(), references)
        together, _ = timed(lambda: scorer.score({str(n): texts for n, texts in enumerate(systems)}, references))
        apart, _ = timed(lambda: [scorer.score(texts, references) for texts in systems])
    yield Record("bertscore, 20 checkpoints in one pass against 20 apart", together / apart, "times", at_most=0.6)
    for name in ("comet", "chexbert", "radgraph"):
        rows = (20480 if name == "comet" else 40960) if on_gpu() else 64
        references, (first, later) = reports(rows + rows // 2, systems=2)
        with scorefleet.Scorer(models.spec(name)) as scorer:
            scorer.score(first[rows:], references[rows:])
            costs = [timed(lambda: scorer.score(texts[:rows], references[:rows]))[0] for texts in (first, later)]
        yield Record(f"{name}, a later checkpoint against the first", costs[1] / costs[0], "times", at_most=0.6)
