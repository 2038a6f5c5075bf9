"""Ten million pairs, Ray beside threads, and how many workers one driver can feed."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import scorefleet
from benchmarks.measure import Record, command, median_seconds, timed
from benchmarks.stand_in_workers import Sleep
from benchmarks.workloads import many, numbered
from fixtures.reports import reports
from scorefleet.inputs.load import load_corpus
from scorefleet.runtime.ray.session import private_settings
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import LEXICAL_SHARD_ROWS

BLOCK, WORKERS, SLEEPER_RATE = 100000, 64, 2000


def run(settings):
    references, (predictions,) = reports(BLOCK)
    sides = {"prediction": pa.array(predictions), "reference": pa.array(references)}
    if settings.wants("million"):
        yield from _millions(sides)
    columns = [many(side, 10 * BLOCK) for side in (predictions, references)]
    if settings.wants("threads"):
        rates = {}
        for ray in ("off", "local"):
            with scorefleet.Scorer(ray=ray) as scorer:
                rates[ray] = 10 * BLOCK / median_seconds(lambda: scorer.score(*columns).summary, 5)
        yield Record(
            "default metrics on Ray, once started",
            rates["local"],
            peer="threads",
            peer_value=rates["off"],
            at_least=0.85,
        )
    if settings.wants("driver"):
        yield from _driver(columns)


def _write(path, role, texts, rows):
    """The given rows, in their order."""
    with pq.ParquetWriter(path, pa.schema({"id": pa.string(), role: pa.string()})) as file:
        for block in np.split(rows, len(rows) // BLOCK):
            ids = pa.array(block).cast(pa.string())
            file.write_table(
                pa.table({"id": ids, role: pa.compute.binary_join_element_wise(texts.take(block % BLOCK), ids, " n")})
            )
    return path


def _millions(sides):
    with tempfile.TemporaryDirectory() as name:
        seconds = {}
        for rows in (1_000_000, 10_000_000):
            theirs = _write(Path(name, "r.parquet"), "reference", sides["reference"], np.arange(rows))
            for order, places in (
                ("in order", np.arange(rows)),
                ("shuffled", np.random.default_rng(0).permutation(rows)),
            ):
                ours = _write(Path(name, "p.parquet"), "prediction", sides["prediction"], places)
                with tempfile.TemporaryDirectory() as out:
                    taken, peak, _ = command("score", ours, "-r", theirs, "-o", out)
                yield Record(f"{rows:,} pairs {order}", rows / taken, peak_mb=peak)
                if seconds.setdefault(order, taken) != taken:
                    yield Record(f"ten million {order}, memory", peak / 1000, "GB", at_most=3)
                    yield Record(
                        f"ten million {order}, against one million", taken / seconds[order], "times", at_most=11
                    )
        taken, peak, _ = command("score", ours, "-r", theirs, "-m", "cider")
        yield Record("cider, ten million pairs shuffled", rows / taken, peak_mb=peak)


def _driver(columns):
    """On a private cluster that claims 64 cores."""
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    with private_settings(), tempfile.TemporaryDirectory() as folder:
        import ray

        ray.init(
            "local",
            num_cpus=WORKERS,
            include_dashboard=False,
            resources={"TPU": 0},
            _temp_dir=f"{folder}/r",
            logging_level="ERROR",
            log_to_driver=False,
        )
        try:
            address, rows = ray.get_runtime_context().gcs_address, WORKERS * LEXICAL_SHARD_ROWS
            ours, theirs = (column[:rows] for column in columns)
            systems = {"0": numbered(ours.cast(pa.string()), 0)}
            with scorefleet.Scorer([Sleep(SLEEPER_RATE)], ray=address, workers=WORKERS) as scorer:
                for _ in range(4):  # Until every worker has started.
                    scorer.score(systems, theirs)
                sides = (many(side[:BLOCK].cast(pa.string()), 8 * rows) for side in (ours, theirs))
                corpus = load_corpus(*sides, None, scorer.read_options())
                seconds, _ = timed(lambda: scorer.score_corpus(corpus, RunDir(f"{folder}/run")))
                yield Record(
                    "64 sleeping workers, busy", 100 * 8 * rows / seconds / (WORKERS * SLEEPER_RATE), "%", at_least=90
                )
            with scorefleet.Scorer([Sleep()], ray=address, workers=2) as scorer:
                scorer.score(systems, theirs)
                began = time.process_time()
                scorer.score_corpus(corpus, RunDir(f"{folder}/again"))
                yield Record("the driver's ceiling, by its own CPU time", 8 * rows / (time.process_time() - began))
        finally:
            ray.shutdown(wait_for_processes=True)
