"""Whole commands, small jobs, reading and cleaning."""

import tempfile
from itertools import cycle
from pathlib import Path
from statistics import median

import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

import scorefleet
from benchmarks.measure import Record, command, median_command, median_seconds, timed
from benchmarks.workloads import prepared, table, write
from fixtures.reports import reports
from scorefleet.inputs.load import load_corpus
from scorefleet.inputs.options import ReadOptions
from scorefleet.text.cleaning import clean

PEER_SCRIPT = """
import sys, bleuscore, fast_rouge, pyarrow.parquet as pq
ours, theirs = (pq.ParquetFile(path).read().columns[1].to_pylist() for path in sys.argv[1:])
print(bleuscore.compute(references=[[text] for text in theirs], predictions=ours, max_order=4, smooth=False)["bleu"])
print(sum(fast_rouge.score_batch_flat(theirs, ours).rougeL_fmeasure) / len(ours))
"""
FIRST_CALL_SCRIPT = """
import sys, pyarrow.parquet as pq
from benchmarks.lexical import whole
from benchmarks.measure import median_seconds, timed
columns = [pq.ParquetFile(path).read().columns[1].combine_chunks() for path in sys.argv[1:3]]
whole(*(column[:64] for column in columns), sys.argv[3:])
first, _ = timed(lambda: whole(*columns, sys.argv[3:]))
print(first / median_seconds(lambda: whole(*columns, sys.argv[3:])))
"""
READERS = {"parquet": pyarrow.parquet.read_table, "csv": pyarrow.csv.read_csv, "jsonl": pyarrow.json.read_json}


class Workload:
    def __init__(self, folder, rows):
        self.folder = folder
        self.references, (self.predictions,) = reports(rows)

    def files(self, suffix, rows=None, shuffled=False):
        ours = table("prediction", self.predictions[:rows], shuffled)
        theirs = table("reference", self.references[:rows])
        return write(ours, self.folder / f"p.{suffix}"), write(theirs, self.folder / f"r.{suffix}")


def run(settings):
    groups = {
        "small": _small_jobs,
        "large": _large_commands,
        "first": _first_calls,
        "reading": _reading,
        "cleaning": _cleaning,
    }
    with tempfile.TemporaryDirectory() as folder:
        work = Workload(Path(folder), settings.rows)
        for name in filter(settings.wants, groups):
            yield from groups[name](work)


def _small_jobs(work):
    yield Record("--help", median_command("--help")[0], "s", at_most=0.3)
    with scorefleet.Scorer(["bleu", "rouge"]) as scorer:
        starts = cycle(range(0, len(work.references) - 63, 64))
        calls = ((work.predictions[n : n + 64], work.references[n : n + 64]) for n in starts)
        seconds = median_seconds(lambda: scorer.score(*next(calls))["bleu"], 201)
    yield Record("a warm Scorer, BLEU and ROUGE, 64 pairs", 1000 * seconds, "ms", at_most=1)

    ours, theirs = work.files("txt", 600)
    seconds, peak, _ = median_command("score", ours, "-r", theirs)
    peer = median_command(theirs, "-i", ours, "-m", "bleu", "chrf", module=("-m", "sacrebleu"))[0]
    yield Record("the default command, 600 rows", seconds, "s", "sacrebleu's command", peer, 1 / 1.5, peak_mb=peak)


def _large_commands(work):
    ours, theirs = work.files("parquet")
    seconds, peak, _ = median_command("score", ours, "-r", theirs, "-m", "bleu", "-m", "rouge")
    peer = median_command(ours, theirs, module=("-c", PEER_SCRIPT), repeats=1)[0]
    yield Record("the command, -m bleu -m rouge", seconds, "s", "bleuscore and rouge-rust", peer, 4, peak_mb=peak)

    # The script reads text files, which is its quickest way.
    texts = work.files("txt")
    peer = median_command(*texts, "rouge", "rouge-rust", module=("-m", "benchmarks.peers"))[0]
    for suffix, pair in {"parquet": (ours, theirs), "txt": texts}.items():
        seconds, peak, _ = median_command("score", pair[0], "-r", pair[1], "-m", "rouge")
        yield Record(f"the command, -m rouge, {suffix}", seconds, "s", "rouge-rust's script", peer, 1.3, peak_mb=peak)


def _first_calls(work):
    """A small call comes first and loads the kernels. The commands' times count that."""
    files = work.files("parquet")
    for metrics in (["rouge"], ["bleu", "rouge", "chrf"]):
        ratios = [float(command(*files, *metrics, module=("-c", FIRST_CALL_SCRIPT))[2]) for _ in range(5)]
        yield Record(
            f"a first large call against later ones, {' '.join(metrics)}", median(ratios), "times", at_most=1.25
        )


def _reading(work):
    def record(case, read, pair):
        bare = median_seconds(lambda: list(map(read, pair)))
        seconds = median_seconds(lambda: load_corpus(*pair, None, ReadOptions()))
        return Record(case, seconds, "s", at_most=round(2 * bare + 0.2, 3))

    for suffix, read in READERS.items():
        yield record(f"reading and joining shuffled {suffix}", read, work.files(suffix, shuffled=True))

    # A general name has the cells of every unknown column searched for another text.
    sites = pyarrow.repeat("north wing", len(work.predictions))
    general = write(table("report", work.predictions).append_column("site", sites), work.folder / "general.parquet")
    yield record(
        "reading parquet, choosing columns by evidence", READERS["parquet"], (general, work.files("parquet")[1])
    )


def _cleaning(work):
    for preset, given in (("r2gen", work.references), ("iu-rr", prepared(work.folder, work.references))):
        with scorefleet.Scorer(preset=preset) as scorer:
            corpus = load_corpus(work.predictions, given, None, ReadOptions())
            scorer.score_corpus(corpus)
            cleaning, _ = timed(lambda: clean(corpus, scorer.cleaning))
            both, _ = timed(lambda: scorer.score_corpus(corpus))
        yield Record(f"cleaning for {preset}", cleaning, "s", at_most=round(both - cleaning, 2))
