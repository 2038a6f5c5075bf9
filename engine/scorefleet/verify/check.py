"""Compares a sample of a run's stored rows with what the official packages give."""

import contextlib
import json
import logging
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scorefleet.errors import InputError
from scorefleet.inputs.reload import reload
from scorefleet.metrics.base import Context, Metric, Needs, defines
from scorefleet.metrics.job import definition
from scorefleet.metrics.registry import METRICS
from scorefleet.storage.manifest import MetricEntry, SystemEntry
from scorefleet.storage.rereading import scored_texts, without_deleted
from scorefleet.storage.run_dir import RunDir
from scorefleet.verify.portable import source_of
from scorefleet.verify.request import official_options

# By the start of a column's name: in fp32 and in fp16.
_NEURAL_TOLERANCES = {
    ("bertscore", "radcliq-bertscore", "sembscore", "radcliq-sembscore"): (1e-5, 5e-4),
    ("comet",): (1e-5, 3e-3),
}
_DECIDED = ("chexbert", "radgraph", "radcliq-radgraph")


log = logging.getLogger(__name__)


class Check(NamedTuple):
    metric: str
    rows: int
    gap: float = 0.0
    tolerance: float = 0.0
    where: str = ""
    problem: str = ""

    @property
    def verdict(self) -> str:
        return "not checked" if self.problem else "agrees" if self.gap <= self.tolerance else "DIFFERS"


def check_run(run: RunDir, rows: int, python: str, seed: int) -> list[Check]:
    """One check for each metric, over all the systems that have it."""
    scored, samples, fitted_on = defaultdict(list), defaultdict(list), {}
    others: set[str] = set()
    for system, entry in without_deleted(run.scored()).systems.items():
        corpus = reload(system, entry.inputs)
        chosen = np.sort(np.random.default_rng(seed).choice(entry.rows, min(rows, entry.rows), replace=False))
        others |= {metric.name for metric in entry.metrics} - set(METRICS)
        for metric in (metric for metric in entry.metrics if metric.name in METRICS):
            texts = scored_texts(corpus, metric)
            sides = texts.systems[system], texts.references, texts.sources
            samples[metric.signature].append(
                [None if side is None else side.take(chosen).to_pylist() for side in sides]
            )
            scored[metric.signature].append((system, entry, metric, chosen))
            if metric.name == "cider" or metric.options.get("idf"):
                fitted_on[metric.signature] = texts.references
    if not scored:
        raise InputError(f"There is no official package for {', '.join(sorted(others))}, so nothing can be checked.")
    if others:
        log.warning("Not checked, for having no official package: %s.", ", ".join(sorted(others)))
    return [_check(run, scored[signed], samples[signed], fitted_on.get(signed), python) for signed in scored]


def _check(
    run: RunDir,
    scored: list[tuple[str, SystemEntry, MetricEntry, np.ndarray]],
    cases: list[Any],
    fitted: Any,
    python: str,
) -> Check:
    first, rows = scored[0][2], sum(len(chosen) for *_, chosen in scored)
    with contextlib.chdir(first.directory if Path(first.directory).is_dir() else "."):
        metric = first.metric().resolve(Context())
    if not first.signature.startswith(definition(metric) + "|"):
        return Check(first.name, rows, problem="its model or its definition has changed since. Score it again.")
    request = {
        "name": metric.name,
        "neural": metric.needs is Needs.DEVICE,
        "options": official_options(metric),
        "cases": cases,
    }
    if defines(metric, "official"):
        request |= {"source": source_of(metric.official), "function": metric.official.__name__}
        request["options"] = metric.official_options()
    answer = _ask(python, request | {"all_references": [] if fitted is None else fitted.to_pylist()})
    if "missing" in answer:
        fix = "Install the `official` extra, here or in another environment that --python names."
        return Check(first.name, rows, problem=f"{python} lacks {answer['missing']}. {fix}")
    if "failed" in answer:
        fix = " It needs nltk's data: run `python -m nltk.downloader wordnet punkt_tab`." * (
            answer["failed"] == "LookupError"
        )
        return Check(first.name, rows, problem=f"the official package failed with {answer['failed']}.{fix}")
    found = []
    for (system, entry, stored, chosen), expected in zip(scored, answer["columns"], strict=True):
        ours = run.tables.rows(entry, stored).take(chosen)
        for label, score, scale, _ in (column for column in stored.columns if column.score in expected):
            gap, tolerance = _gap(metric, score, ours[label].to_pylist(), expected[score], scale)
            found.append(Check(first.name, rows, gap, tolerance, f"{system}: {label}"))
    return max(found, key=lambda check: check.gap / check.tolerance)


def _ask(python: str, request: dict[str, Any]) -> dict[str, Any]:
    """Texts go through a pipe and never to disk. What the packages print is dropped, since it can quote them."""
    line = [python, str(Path(__file__).with_name("official.py"))]
    try:
        done = subprocess.run(line, input=json.dumps(request).encode(), capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"Cannot run {python}: {error.strerror}. Give --python the path of an interpreter.") from None
    try:
        return json.loads(done.stdout)
    except ValueError:
        return {"failed": f"exit code {done.returncode}"}


def _gap(metric: Metric, score: str, stored: list[Any], official: list[Any], scale: float) -> tuple[float, float]:
    """The gap, on the metric's own scale, and its tolerance."""
    half = metric.options.get("precision") == "fp16"
    if isinstance(official[0], str):
        gaps = np.not_equal(stored, official).astype(np.float64)
    else:
        ours, theirs = np.array(stored) / scale, np.array(official, np.float64)
        gaps = np.where(np.equal(official, None), 0, np.nan_to_num(ours - theirs, nan=np.inf))  # type: ignore[call-overload]
    if defines(metric, "official"):
        tolerance = metric.tolerance(score)
        if tolerance.of_mean:
            return abs(gaps.mean()), max(tolerance.limit, 2 / len(gaps))
        if tolerance.relative and not isinstance(official[0], str):
            gaps = gaps / np.fmax(np.abs(theirs), 1e-300)
        return np.abs(gaps).max(), tolerance.limit
    if score.startswith(_DECIDED):
        # In fp16 a label or a graph can tip where two scores all but tie, so the mean is judged. It is to be within
        # 1e-3 on a corpus, and a sample is allowed what two rows can move it by.
        return (abs(gaps.mean()), max(1e-3, 2 / len(gaps))) if half else (np.abs(gaps).max(), 1e-12)
    for names, tolerances in _NEURAL_TOLERANCES.items():
        if score.startswith(names):
            parts = [part for part in (metric, *getattr(metric, "parts", ())) if "bertscore" in score]
            floors = [floor for part in parts for floor in getattr(part, "floors", ())]
            return np.abs(gaps).max(), tolerances[half] / (1 - max(floors, default=0))
    if metric.name in ("coco-meteor", "nltk-meteor", "cider", "ter"):
        return np.abs(gaps).max(), 1e-9
    return (np.abs(gaps) / np.fmax(np.abs(theirs), 1e-300)).max(), 1e-12
