"""Whole commands, small jobs, reading and cleaning."""

import tempfile
from itertools import cycle
from pathlib import Path

import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

import scorefleet
from benchmarks.measure import Record, median_command, median_seconds, timed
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
READERS = {"parquet": pyarrow.parquet.read_table, "csv": pyarrow.csv.read_csv, "jsonl": pyarrow.json.read_json}


def run(settings):
    references, (predictions,) = reports(settings.rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def files(suffix, rows=None, shuffled=False):
            ours = table("prediction", predictions[:rows], shuffled)
            theirs = table("reference", references[:rows])
            return write(ours, folder / f"p.{suffix}"), write(theirs, folder / f"r.{suffix}")

        yield Record("--help", median_command("--help")[0], "s", at_most=0.3)
        with scorefleet.Scorer(["bleu", "rouge"]) as scorer:
            calls = ((predictions[n : n + 64], references[n : n + 64]) for n in cycle(range(0, settings.rows - 63, 64)))
            seconds = median_seconds(lambda: scorer.score(*next(calls))["bleu"], 201)
        yield Record("a warm Scorer, BLEU and ROUGE, 64 pairs", 1000 * seconds, "ms", at_most=1)

        ours, theirs = files("txt", 600)
        seconds, peak, _ = median_command("score", ours, "-r", theirs)
        peer = median_command(theirs, "-i", ours, "-m", "bleu", "chrf", module=("-m", "sacrebleu"))[0]
        yield Record("the default command, 600 rows", seconds, "s", "sacrebleu's command", peer, 1 / 1.5, peak_mb=peak)

        ours, theirs = files("parquet")
        seconds, peak, _ = median_command("score", ours, "-r", theirs, "-m", "bleu", "-m", "rouge")
        peer = median_command(ours, theirs, module=("-c", PEER_SCRIPT), repeats=1)[0]
        yield Record("the command, -m bleu -m rouge", seconds, "s", "bleuscore and rouge-rust", peer, 4, peak_mb=peak)

        for suffix, read in READERS.items():
            pair = files(suffix, shuffled=True)
            bare = median_seconds(lambda: list(map(read, pair)))
            seconds = median_seconds(lambda: load_corpus(*pair, None, ReadOptions()))
            yield Record(f"reading and joining shuffled {suffix}", seconds, "s", at_most=round(2 * bare + 0.2, 3))

        # A general name has the cells of every unknown column searched for another text.
        general = table("report", predictions).append_column("site", pyarrow.repeat("north wing", len(predictions)))
        pair = write(general, folder / "general.parquet"), files("parquet")[1]
        bare = median_seconds(lambda: list(map(READERS["parquet"], pair)))
        seconds = median_seconds(lambda: load_corpus(*pair, None, ReadOptions()))
        yield Record("reading parquet, choosing columns by evidence", seconds, "s", at_most=round(2 * bare + 0.2, 3))

        for preset, given in (("r2gen", references), ("iu-rr", prepared(folder, references))):
            with scorefleet.Scorer(preset=preset) as scorer:
                corpus = load_corpus(predictions[: len(references)], given, None, ReadOptions())
                scorer.score_corpus(corpus)
                cleaning, _ = timed(lambda: clean(corpus, scorer.cleaning))
                both, _ = timed(lambda: scorer.score_corpus(corpus))
            yield Record(f"cleaning for {preset}", cleaning, "s", at_most=round(both - cleaning, 2))
