"""Runs every test and benchmark that needs a GPU, the most valuable first, in parts of under ten minutes.

Each part saves its records as it makes them. Run again, it goes on from the first part with no outcome for this commit.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.__main__ import commit, hardware, read_records
from benchmarks.model_cases import on_gpu

PART_SECONDS = 570


class Tests(NamedTuple):
    arguments: list[str]

    def line(self, stem, commit, flags):
        report = f"--junitxml={stem}.xml", f"--override-ini=junit_suite_name={commit}"
        return ["pytest", "--verbose", "--continue-on-collection-errors", *report, *self.arguments]


class Cases(NamedTuple):
    suite: str
    only: str

    def line(self, stem, commit, flags):
        return ["benchmarks", *flags, "--commit", commit, "--only", self.only, "--child", self.suite, f"{stem}.jsonl"]


PARTS = {
    "kernels": Tests(["tests/test_triton.py", "tests/test_relative_attention.py", "tests/test_judge_triton.py"]),
    "gpu-tests": Tests(["-m", "gpu", "--ignore=tests/test_triton.py"]),
    **{name: Cases("neural", f"{name}, ") for name in ("bertscore", "chexbert", "radgraph", "comet", "cometkiwi")},
    "rexgradient": Cases("neural_jobs", "rexgradient"),
    "ray": Cases("neural_jobs", "Ray"),
    **{name: Cases("clinical", f"{name}, ") for name in ("ratescore", "srr-bert", "radbert-ct")},
    "green": Cases("judges", "green, embedded"),
    "neural-tests": Tests(["-m", "not gpu", "tests/test_neural.py", "tests/test_annotators.py", "tests/test_label.py"]),
    "radeval": Cases("whole_evaluation", "command"),
    "radeval-api": Cases("whole_evaluation", "API"),
    **{name: Cases("neural_jobs", name) for name in ("checkpoints", "cron", "label", "memory", "million")},
    **{f"select-{name}": Cases("training", f"select {name}") for name in ("bertscore", "comet", "radgraph")},
    **{
        f"routes-{name}": Cases("neural_routes", f"{name}, ")
        for name in ("rexgradient", "rexrank", "bertscore", "comet", "cometkiwi", "chexbert", "radgraph")
    },
}


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"run these, even again: {', '.join(PARTS)}")
    parser.add_argument("--next", action="store_true", help="run one part, the first without an outcome")
    parser.add_argument("--out", type=Path, default=Path("gpu-check"), help="it gets a folder for each commit")
    parser.add_argument("--commit", default=commit(), help="by default, the checkout's")
    parser.add_argument("--stand-ins", type=Path, default=Path("build/stand-ins"), help="where checkpoints are kept")
    parser.add_argument("--rows", default="160000")
    parser.add_argument("--size", choices=["full", "tiny"], default="full", help="of the models")
    settings = parser.parse_args()
    if unknown := set(settings.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if not settings.commit:
        parser.error("this is not a git checkout, so give --commit")
    if not on_gpu():
        parser.error("torch finds no GPU here")
    return settings


def exit_code(line, log):
    """None if it ran out of time. Whatever it started is ended with it."""
    with log.open("w") as file:
        process = subprocess.Popen([sys.executable, "-m", *line], stdout=file, stderr=file, start_new_session=True)
    try:
        return process.wait(PART_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_part(name, folder, settings):
    """Its outcome is written last, so a part that was interrupted has none."""
    for earlier in folder.glob(f"{name}.*"):
        earlier.unlink()
    part = PARTS[name]
    flags = ["--stand-ins", settings.stand_ins, "--rows", settings.rows, "--size", settings.size]
    began = time.perf_counter()
    code = exit_code(part.line(folder / name, settings.commit, flags), folder / f"{name}.log")
    outcome = {0: "finished", None: "ran out of time"}.get(code, "failed")
    if outcome == "finished" and isinstance(part, Cases) and not (folder / f"{name}.jsonl").exists():
        outcome = "measured nothing"
    seconds = round(time.perf_counter() - began)
    summary = {"outcome": outcome, "seconds": seconds, "commit": settings.commit, "hardware": hardware()}
    (folder / f"{name}.json").write_text(json.dumps(summary))


def show(name, folder):
    """Prints what there is of a part, and returns whether it is without a fault. A missed target is no fault."""
    if not (folder / f"{name}.json").exists():
        print(f"{name}: not run yet")
        return True
    summary = json.loads((folder / f"{name}.json").read_bytes())
    is_sound = summary["outcome"] == "finished"
    print(f"{name}: {summary['outcome']}, {summary['seconds']} s" + ("" if is_sound else f". See {folder / name}.log"))
    if (folder / f"{name}.jsonl").exists():
        for record in read_records(folder / f"{name}.jsonl"):
            print(f"  {record}")
    return is_sound


def main():
    settings = parse()
    folder = settings.out / settings.commit
    folder.mkdir(parents=True, exist_ok=True)
    chosen = settings.parts or [name for name in PARTS if not (folder / f"{name}.json").exists()]
    for name in chosen[:1] if settings.next else chosen:
        print(f"Running {name}, into {folder / name}.log", flush=True)
        run_part(name, folder, settings)
    verdicts = [show(name, folder) for name in PARTS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
