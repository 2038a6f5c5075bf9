"""Whole jobs with neural metrics at the published sizes: sharing references, memory, rexgradient, and Ray."""

import tempfile
from pathlib import Path

import pyarrow as pa
import torch

import scorefleet
from benchmarks.measure import Record, command, timed
from benchmarks.workloads import many, table, write, write_pair
from fixtures.reports import DATA, reports
from fixtures.stand_ins import StandIns


def run(settings):
    on_gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as name:
        stand_ins = StandIns(settings.stand_ins or name, "full")
        if settings.wants("checkpoints"):
            yield from _sharing(stand_ins, on_gpu)
        if settings.wants("cron"):
            yield from _cron(stand_ins, on_gpu, Path(name))
        if settings.wants("label"):
            yield from _labelling(stand_ins, on_gpu)
        if settings.wants("million"):
            yield from _labelling_memory(Path(name))
        if settings.wants("memory"):
            yield from _memory(Path(name))
        if on_gpu and DATA and settings.wants("rexgradient"):
            references, (predictions,) = reports(settings.rows)
            specs = stand_ins.cometkiwi(), stand_ins.bertscore(), stand_ins.chexbert(), stand_ins.radgraph()
            ours, theirs = write_pair(Path(name), predictions, references)
            line = "score", ours, "-r", theirs, "--preset", "rexgradient", *(f"--set={spec}" for spec in specs)
            seconds, peak, _ = command(*line, "-o", Path(name, "run"))
            yield Record("--preset rexgradient, loading included", seconds, "s", at_most=110, peak_mb=peak)
        if on_gpu and settings.wants("Ray"):
            references, (predictions,) = reports(settings.rows // 2 + 16384)
            columns, rates = (pa.array(predictions), pa.array(references)), {}
            for ray in ("off", "local"):
                with scorefleet.Scorer(stand_ins.bertscore(), ray=ray) as scorer:
                    scorer.score(*(column[:16384] for column in columns))
                    rates[ray] = settings.rows // 2 / timed(lambda: scorer.score(*(c[16384:] for c in columns)))[0]
            yield Record(
                "bertscore on Ray, once started", rates["local"], peer="threads", peer_value=rates["off"], at_least=0.95
            )


def _cron(stand_ins, on_gpu, folder):
    """Each pass is a new process. Loading is taken out by the time of a pass over one row."""
    for name in ("comet", "chexbert", "radgraph"):
        spec = getattr(stand_ins, name)() + ",source=reference" * (name == "comet")

        def passes(rows):
            references, systems = reports(rows, systems=2)
            place = Path(tempfile.mkdtemp(dir=folder))
            theirs = write(table("reference", references), place / "references.parquet")
            for step, texts in enumerate(systems):
                write(table("prediction", texts), place / f"step-{step}.parquet")
                yield command("sweep", place, "-r", theirs, "-m", spec, "-o", place / "run")[0]

        loading = min(passes(1))
        first, later = passes(80000 if on_gpu else 128 if name == "comet" else 384)
        ratio = (later - loading) / (first - loading)
        yield Record(f"{name}, a later checkpoint in a new process against the first", ratio, "times", at_most=0.6)


def _labelling(stand_ins, on_gpu):
    """The same texts either way, with loading counted on both sides."""
    references, (predictions,) = reports(80000 if on_gpu else 192)
    for name in ("chexbert", "radgraph"):
        spec = getattr(stand_ins, name)()
        scorefleet.label(references[:2], spec)
        labelling, _ = timed(lambda: scorefleet.label(predictions + references, spec))
        scoring, _ = timed(lambda: scorefleet.score(predictions, references, spec).rows)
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


def _sharing(stand_ins, on_gpu):
    """Models are loaded before the clock starts, which is the harder case: separate runs would each load them."""
    references, systems = reports(2048 if on_gpu else 8, systems=21)
    with scorefleet.Scorer(stand_ins.bertscore()) as scorer:
        scorer.score(systems.pop(), references)
        together, _ = timed(lambda: scorer.score({str(n): texts for n, texts in enumerate(systems)}, references))
        apart, _ = timed(lambda: [scorer.score(texts, references) for texts in systems])
    yield Record("bertscore, 20 checkpoints in one pass against 20 apart", together / apart, "times", at_most=0.6)
    for name in ("comet", "chexbert", "radgraph"):
        rows = (20480 if name == "comet" else 40960) if on_gpu else 64
        references, (first, later) = reports(rows + rows // 2, systems=2)
        with scorefleet.Scorer(getattr(stand_ins, name)() + ",source=reference" * (name == "comet")) as scorer:
            scorer.score(first[rows:], references[rows:])
            costs = [timed(lambda: scorer.score(texts[:rows], references[:rows]))[0] for texts in (first, later)]
        yield Record(f"{name}, a later checkpoint against the first", costs[1] / costs[0], "times", at_most=0.6)
