"""The ways in and out besides plain scoring, by command and by API, on few rows and on many.

Each is set beside the plain way to the same scores, or beside the package that it stands in for. A ratio of 1 says that
an option costs nothing.
"""

import importlib
import shutil
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import yaml

import scorefleet
from benchmarks.measure import Record, command, first_sight, timed
from benchmarks.workloads import numbered, table, write
from fixtures.reports import reports
from scorefleet.training import coco

FEW_ROWS = 600
SEED = 7  # The other suites, which the code is tuned on, have 0.
SYSTEMS = 4
POOL = 8
SITES = {"north": 0.4, "south": 0.3, "east": 0.15, "west": 0.1, "mobile": 0.05}


class Way(NamedTuple):
    """One piece of work as a command's arguments and as a call. Either may be None."""

    line: tuple | None = None
    call: Callable | None = None
    out: Path | None = None
    """It is removed before each timing, so that no result is reused."""


class Case(NamedTuple):
    name: str
    rows: int
    way: Way
    peer: str
    peer_way: Way


def run(settings):
    groups = [group for name, group in GROUPS.items() if settings.wants(name)]
    for rows in (FEW_ROWS, settings.rows // 2):
        with tempfile.TemporaryDirectory() as folder:
            files = Files(Path(folder), rows)
            seconds = cache(partial(_seconds, is_small=rows == FEW_ROWS))
            for case in (case for group in groups for case in group(files)):
                for route in ["command"] * bool(case.way.line) + ["API"] * bool(case.way.call):
                    name = f"{case.name}, {route}, {case.rows:,} rows"
                    yield Record(name, seconds(case.way, route), "s", case.peer, seconds(case.peer_way, route))


def _seconds(way, route, is_small):
    """The small cases come first, and their first run loads whatever the large ones need."""

    def work():
        if way.out:
            shutil.rmtree(way.out, ignore_errors=True)
        return command(*way.line) if route == "command" else way.call()

    if route == "command":
        return min(timed(work)[0] for _ in range(2 if is_small else 1))
    if is_small:
        work()
    return first_sight(work, 0.2)


class Files:
    def __init__(self, folder, rows):
        self.folder = folder
        self.rows = rows
        references, systems = reports(rows, systems=2, seed=SEED)
        self.references = pa.array(references)
        self.predictions, self.other_predictions = map(pa.array, systems)
        generator = np.random.default_rng(SEED)
        columns = table("reference", self.references)
        columns = columns.append_column("site", pa.array(generator.choice(list(SITES), rows, p=list(SITES.values()))))
        columns = columns.append_column("patient", pa.array(generator.integers(rows // 3, size=rows)))
        self.references_file = self.write("references.parquet", columns)
        self.plain = self.scoring(self.write("plain.parquet", table("prediction", self.predictions)))

    def write(self, name, rows):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return write(rows, self.folder / name)

    def system(self, number):
        """No two systems share a text."""
        return numbered([self.predictions, self.other_predictions][number % 2], number * self.rows)

    def scoring(self, *predictions, references=None, **options):
        references = references or self.references_file
        line = "score", *predictions, "-r", references, *_flags(options)
        return Way(line, lambda: scorefleet.score(list(predictions), references, **options).records, options.get("out"))


def _flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def _around(before, texts, after):
    return pc.binary_join_element_wise(before, texts, after, "")


def _with_reasoning(files):
    thoughts = _around("<think>", files.other_predictions, "</think>\n<answer>")
    return _around(thoughts, files.predictions, "</answer><|im_end|>")


def _cleaning(files):
    texts = files.predictions
    marked = {
        "reasoning": _with_reasoning(files),
        "tags": _around("<s_lung>", pc.replace_substring(texts, ". ", ".</s_lung> <s_lung>"), "</s_lung>"),
        "sentence-marks": _around("<t> ", pc.replace_substring(texts, ". ", ". </t> <t> "), " </t>"),
        "bpe": pc.replace_substring_regex(texts, r"(\w{5})(\w{3})", r"\1@@ \2"),
    }
    for step, predictions in marked.items():
        way = files.scoring(files.write(f"{step}.parquet", table("prediction", predictions)), clean=step)
        yield Case(f"--clean {step}", files.rows, way, "clean text", files.plain)


def _system_column(files):
    """The systems' rows take turns, as they do in a file that is written a study at a time."""
    rows = max(FEW_ROWS, files.rows // SYSTEMS)
    references = files.write("some-references.parquet", table("reference", files.references[:rows]))
    apart = [table("prediction", files.system(number)[:rows]) for number in range(SYSTEMS)]
    named = [own.append_column("model", pa.repeat(f"model-{number}", rows)) for number, own in enumerate(apart)]
    together = files.write("together.parquet", pa.concat_tables(named).sort_by("id"))
    way = files.scoring(together, references=references, system_column="model")
    paths = [files.write(f"model-{number}.parquet", own) for number, own in enumerate(apart)]
    yield Case("--system-column", SYSTEMS * rows, way, "a file each", files.scoring(*paths, references=references))


def _excel(files):
    rows = max(FEW_ROWS, files.rows // 4)
    references = files.write("sheet-references.parquet", table("reference", files.references[:rows]))
    predictions = table("prediction", files.predictions[:rows])
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(predictions.column_names)
    for row in predictions.to_pylist():
        sheet.append(list(row.values()))
    workbook.save(files.folder / "sheet.xlsx")
    way = files.scoring(files.folder / "sheet.xlsx", references=references)
    yield Case("Excel", rows, way, "CSV", files.scoring(files.write("sheet.csv", predictions), references=references))


def _nested(files):
    texts = files.predictions.to_pylist()
    chats = [{"choices": [{"index": 0, "message": {"role": "assistant", "content": text}}]} for text in texts]
    sentences = [[{"text": sentence} for sentence in text.replace(". ", ".\n").split("\n")] for text in texts]
    flat = files.scoring(files.write("flat.jsonl", table("prediction", texts)))
    for path, cells in (("output.choices.0.message.content", chats), ("output.*.text", sentences)):
        kind = "a path with *" if "*" in path else "a dotted path"
        rows = table("output", cells)
        for suffix, plain in (("jsonl", flat), ("parquet", files.plain)):
            way = files.scoring(files.write(f"nested-{len(path)}.{suffix}", rows), prediction_column=path)
            yield Case(f"{kind} in {suffix}", files.rows, way, "a plain column", plain)


def _jobs(files):
    """A sweep and a job with two test sets, each beside one `score -o` of as many pairs."""
    rows = max(FEW_ROWS, files.rows // SYSTEMS)
    out = files.folder / "job-run"
    references = files.write("job/references.parquet", table("reference", files.references[:rows]))
    marked = _with_reasoning(files)[:rows]
    paths = [
        files.write(f"job/marked/step-{step}.parquet", table("prediction", numbered(marked, step * rows)))
        for step in range(SYSTEMS)
    ]
    line = "sweep", files.folder / "job/marked", "-r", references, "--clean", "reasoning", "-o", out
    plain = files.scoring(*paths, references=references, clean="reasoning", out=out)
    yield Case("sweep --clean", SYSTEMS * rows, Way(line, out=out), "score -o", plain)

    test_sets = {}
    for name, half in (("val", slice(rows // 2)), ("test", slice(rows // 2, rows))):
        files.write(f"job/{name}.parquet", table("reference", files.references[half]))
        for step in range(SYSTEMS):
            files.write(f"job/step-{step}/{name}.parquet", table("prediction", files.system(step)[half]))
        test_sets[name] = {"references": f"{name}.parquet", "predictions": f"step-*/{name}.parquet"}
    job = {"out": str(out), "test_sets": test_sets, "best": {"test_set": "val", "score": "bleu"}}
    (files.folder / "job/job.yaml").write_text(yaml.safe_dump(job))
    whole = [files.write(f"job/{n}.parquet", table("prediction", files.system(n)[:rows])) for n in range(SYSTEMS)]
    way = Way(("run", files.folder / "job/job.yaml"), out=out)
    plain = files.scoring(*whole, references=references, out=out)
    yield Case("run, two test sets and the report", SYSTEMS * rows, way, "score -o", plain)


def _comparing(files):
    """On two arms of two seeds."""
    run_dir = files.folder / "compared"
    names = [f"{arm}/seed_{seed}" for arm in ("base", "tuned") for seed in range(SYSTEMS // 2)]
    systems = {
        name: files.write(f"{name}.parquet", table("prediction", files.system(number)))
        for number, name in enumerate(names)
    }
    scorefleet.score(systems, files.references_file, out=run_dir)

    def comparing(**options):
        return Way(("compare", run_dir, *_flags(options)), partial(scorefleet.compare, run_dir, **options))

    plain = comparing()
    for name, way in {
        "the gate": comparing(fail_if_worse="bleu:50"),
        "compare --by, five slices": comparing(by="site"),
        "compare --group": comparing(group="patient"),
        "table --seeds": Way(("table", run_dir, "--seeds", "seed_*", "--baseline", "base")),
        "diff": Way(("diff", run_dir, *names[:2])),
        "report --by": Way(("report", run_dir, "--by", "site")),
    }.items():
        yield Case(name, files.rows, way, "compare", plain)


def _selecting(files):
    """By a metric that has no quick way for all pairs of a pool."""
    pools = max(FEW_ROWS, files.rows // SYSTEMS) // POOL
    texts = files.predictions[: pools * POOL]
    places = np.arange(len(texts)).reshape(pools, POOL)
    candidates = pa.ListArray.from_arrays(np.arange(pools + 1) * POOL, texts)
    file = files.write("pools.parquet", table("candidates", candidates))
    ours = files.write("ours.parquet", table("prediction", texts.take(np.repeat(places, POOL))))
    theirs = files.write("theirs.parquet", table("reference", texts.take(np.tile(places, POOL).ravel())))
    line = "select", file, "-m", "rouge-l", "-o", files.folder / "chosen.jsonl"
    plain = Way(("score", ours, "-r", theirs, "-m", "rouge"), lambda: scorefleet.score(ours, theirs, "rouge").rows)
    way = Way(line, partial(scorefleet.select, file, "rouge-l"))
    yield Case(f"select rouge-l, {POOL} candidates", len(texts), way, "scoring the pairs", plain)


def _labelling(files):
    """By a metric without a model, whose time would hide all else. Suite `neural_jobs` has the models."""
    out = files.folder / "labels"
    file = files.write("reports.parquet", table("report", pa.concat_arrays([files.predictions, files.references])))
    sides = files.folder / "plain.parquet", files.references_file
    way = Way(("label", file, "-m", "temporal", "-o", out), partial(scorefleet.label, file, "temporal"), out)
    line = "score", sides[0], "-r", sides[1], "-m", "temporal", "-o", out
    plain = Way(line, lambda: scorefleet.score(*sides, "temporal").rows, out)
    yield Case("label temporal", 2 * files.rows, way, "scoring the texts", plain)


def _coco(files):
    """A batch of self-critical training, and a test set."""
    rows = 16 if files.rows == FEW_ROWS else min(files.rows, 3000)
    gts = {row: [text] for row, text in enumerate(files.references[:rows].to_pylist())}
    res = {row: [text] for row, text in enumerate(files.predictions[:rows].to_pylist())}
    for name in ("Bleu", "Rouge", "Cider"):
        official = getattr(importlib.import_module(f"pycocoevalcap.{name.lower()}.{name.lower()}"), name)()
        quietly = {"verbose": 0} if name == "Bleu" else {}
        way = Way(call=partial(getattr(coco, name)().compute_score, gts, res))
        peer_way = Way(call=partial(official.compute_score, gts, res, **quietly))
        yield Case(f"the COCO adapter's {name}", rows, way, "pycocoevalcap", peer_way)


def _accumulating(files):
    rows = max(FEW_ROWS, files.rows // 4)
    predictions = files.predictions[:rows].to_pylist()
    sides = files.references[:rows].to_pylist(), files.other_predictions[:rows].to_pylist()
    references = list(map(list, zip(*sides, strict=True)))
    ids = [f"study-{row}" for row in range(rows)]

    def in_batches():
        totals = scorefleet.Accumulator()
        for start in range(0, rows, 16):
            batch = slice(start, start + 16)
            totals.update(predictions[batch], references[batch], ids[batch])
        return dict(totals.compute())

    at_once = Way(call=lambda: dict(scorefleet.score(predictions, references)))
    yield Case("Accumulator, 16 a batch, two references", rows, Way(call=in_batches), "one call", at_once)


GROUPS = {
    "clean": _cleaning,
    "system-column": _system_column,
    "Excel": _excel,
    "nested": _nested,
    "jobs": _jobs,
    "compare": _comparing,
    "select": _selecting,
    "label": _labelling,
    "COCO": _coco,
    "Accumulator": _accumulating,
}
