"""The same work by every route: API and command, threads and Ray, each file format and preset, at four sizes."""

import tempfile
from pathlib import Path

import pyarrow as pa

from benchmarks.commands import prepared
from benchmarks.lexical import whole
from benchmarks.measure import Record, command, rate_within, timed
from benchmarks.peers import PEERS
from benchmarks.workloads import numbered, reports, table, write

# Each route's peer is the official packages for its metrics, one after another, less their start-up and reading.
METRICS = {
    None: ["bleu", "rouge", "chrf"],
    "r2gen": ["coco-bleu", "coco-meteor", "coco-rouge", "cider"],
    "iu-rr": ["nltk-bleu", "coco-meteor", "rouge", "coco-rouge"],
}
FORMATS = ["parquet", "arrow", "csv", "jsonl", "json", "txt"]


def run(settings):
    references, (predictions,) = reports(160000)
    seconds = {}
    for spec in {spec for specs in METRICS.values() for spec in specs}:
        with next(iter(PEERS[spec].values()))() as peer:
            seconds[spec] = (
                1 / rate_within(lambda p: peer(predictions[p], references[p]), 160000, settings.seconds / 4)[0]
            )
    for rows in (64, 600, 160000, 1600000):
        sides = [pa.array(side[:rows]) for side in (predictions, references)]
        if rows > 160000:
            sides = [pa.concat_arrays([numbered(side, n * 160000) for n in range(10)]) for side in sides]

        def record(route, taken, peak=None, preset=None, rows=rows):
            case, official = (
                f"{preset or 'default metrics'}, {route}, {rows:,} rows",
                1 / sum(map(seconds.get, METRICS[preset])),
            )
            # Below that, a command's time is its start-up, which the `commands` suite sets beside a peer's.
            fair = rows >= 160000 or route == "API"
            return Record(
                case, rows / taken, "pairs/s", *(("official packages", official) if fair else ()), peak_mb=peak
            )

        whole(*(side[:64] for side in sides), None)
        yield record("API", timed(lambda: whole(*sides, None))[0])
        with tempfile.TemporaryDirectory() as name:
            folder, tables = Path(name), [table("prediction", sides[0]), table("reference", sides[1])]
            for suffix in FORMATS[::-1]:
                ours, theirs = (write(each, folder / f"{n}.{suffix}") for n, each in enumerate(tables))
                yield record(f"command, {suffix}", *command("score", ours, "-r", theirs)[:2])
            yield record("command with -o", *command("score", ours, "-r", theirs, "-o", folder / "run")[:2])
            yield record("command on Ray", *command("score", ours, "-r", theirs, "--ray", "local")[:2])
            if rows <= 160000:
                yield record("command", *command("score", ours, "-r", theirs, "--preset", "r2gen")[:2], "r2gen")
                line = [folder / "0.txt", "-r", prepared(folder, references[:rows]), "--preset", "iu-rr"]
                yield record("command", *command("score", *line)[:2], "iu-rr")
