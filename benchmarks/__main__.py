"""Runs benchmark suites, each in a process of its own, and prints every figure beside its target."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import zlib
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.measure import Record
from fixtures.reports import DATA

# Each suite, and whether it is held to one core.
SUITES = {
    "lexical": True,
    "inputs": True,
    "commands": False,
    "routes": False,
    "workflows": False,
    "sweeps": False,
    "scale": False,
    "hosts": False,
    "neural": False,
    "neural_bf16": False,
    "neural_jobs": False,
    "neural_routes": False,
    "judges": False,
    "clinical": False,
    "whole_evaluation": False,
    "training": True,
}
LARGEST_DROP = 0.15


class Settings(argparse.Namespace):
    def wants(self, case):
        return not self.only or any(part in case for part in self.only)


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}. By default, all.")
    parser.add_argument("--rows", type=int, default=160000)
    parser.add_argument("--seconds", type=float, default=20, help="how long a slow peer is timed for")
    parser.add_argument("--only", action="append", help="cases with this in their name; repeatable")
    parser.add_argument("--stand-ins", type=Path, help="a folder to keep the seeded checkpoints in")
    parser.add_argument("--size", choices=["full", "tiny"], default="full", help="tiny models try a suite out")
    parser.add_argument("--commit", default=commit(), help="for the records. By default, the checkout's.")
    parser.add_argument("--json", type=Path, help="write the records here, and a chart beside them")
    parser.add_argument("--against", type=Path, help="an earlier --json file: exit 1 if a ratio has dropped by 15%%")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    settings = parser.parse_args(namespace=Settings())
    if unknown := set(settings.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    return settings


def run_here(settings):
    suite, file = settings.child
    if DATA:
        os.environ["NLTK_DATA"] = str(Path(DATA, "nltk_data").resolve())
    for record in import_module(f"benchmarks.{suite}").run(settings):
        record.commit = settings.commit
        print(record, flush=True)
        with Path(file).open("a") as out:
            print(json.dumps(asdict(record), default=float), file=out)


def read_records(file):
    return [Record(**json.loads(line)) for line in file.read_text().splitlines()]


def run_apart(suite):
    """The suite's records, and whether it ran to its end."""
    pin = (lambda: os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})) if SUITES[suite] else None
    with tempfile.NamedTemporaryFile("r") as file:
        line = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--child", suite, file.name]
        done = subprocess.run(line, preexec_fn=pin, stderr=subprocess.PIPE, text=True)  # The peers say a great deal.
        if done.returncode:
            print(done.stderr[-4000:], file=sys.stderr)
        return read_records(Path(file.name)), not done.returncode


def output_of(*line):
    try:
        return subprocess.run(line, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def commit():
    """With a hash of any changes that are not committed."""
    changes = output_of("git", "diff", "HEAD")
    return output_of("git", "describe", "--always") + (f"-dirty-{zlib.crc32(changes.encode()):08x}" if changes else "")


def hardware():
    models = [line.split(":")[1].strip() for line in output_of("lscpu").splitlines() if line.startswith("Model name")]
    gpu = output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    return {"cpu": (models or [platform.processor()])[0], "cores": os.cpu_count(), "gpu": gpu or None}


def drops(records, earlier):
    before = {(record["case"], record["peer"]): record["ratio"] for record in earlier if record["ratio"]}
    pairs = ((record, before.get((record.case, record.peer))) for record in records)
    return [(record, ratio) for record, ratio in pairs if ratio and record.ratio <= (1 - LARGEST_DROP) * ratio]


def main():
    settings = parse()
    if settings.child:
        return run_here(settings)
    earlier = json.loads(settings.against.read_bytes())["records"] if settings.against else []
    records, finished = [], True
    for suite in settings.suites or SUITES:
        print(f"\n{suite}", flush=True)
        found, whole = run_apart(suite)
        records, finished = records + found, finished and whole
    if settings.json:
        from benchmarks.chart import draw

        head = {"commit": settings.commit, "hardware": hardware()}
        head["text"] = "IU X-ray" if DATA else "made up"
        listed = [asdict(record) | {"ratio": record.ratio, "met": record.met} for record in records]
        settings.json.write_text(json.dumps(head | {"records": listed}, indent=1))
        draw(records, settings.json.with_suffix(".png"))
    for record, ratio in (dropped := drops(records, earlier)):
        print(f"Slower: {record.case} is {record.ratio:.3g}x {record.peer}, and was {ratio:.3g}x")
    print(f"\n{sum(not record.met for record in records)} of the targets missed")
    return 1 if dropped or not finished else 0


if __name__ == "__main__":
    sys.exit(main())
