"""Asks a metric's official package for some rows' scores, in a process of its own."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scorefleet.errors import InputError
from scorefleet.metrics.base import Metric
from scorefleet.verify.portable import source_of


class Case(NamedTuple):
    predictions: list[str]
    references: list[list[str]]
    sources: list[str] | None = None


class NoAnswer(Exception):
    """The package is not there, or it failed. The message says which, and the fix."""


def official_columns(
    metric: Metric, cases: Sequence[Case], all_references: list[list[str]], python: str
) -> list[dict[str, list[Any]]]:
    """Texts go through a pipe and never to disk. What the packages print is dropped, since it can quote them."""
    request = {
        "source": source_of(metric.official),
        "function": metric.official.__name__,
        "options": metric.official_options(),
        "all_references": all_references,
        "cases": cases,
    }
    line = [python, str(Path(__file__).with_name("official.py"))]
    try:
        done = subprocess.run(line, input=json.dumps(request).encode(), capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"Cannot run {python}: {error.strerror}. Give --python the path of an interpreter.") from None
    try:
        answer = json.loads(done.stdout)
    except ValueError:
        answer = {"failed": f"exit code {done.returncode}"}
    if "missing" in answer:
        fix = "Install it, as docs/metrics.md says, here or in another environment that --python names."
        raise NoAnswer(f"{python} lacks {answer['missing']}. {fix}")
    if answer.get("failed") == "LookupError":
        raise NoAnswer("the official package lacks nltk's data. Run `python -m nltk.downloader wordnet punkt_tab`.")
    if "failed" in answer:
        raise NoAnswer(f"the official package failed with {answer['failed']}.")
    return answer["columns"]
