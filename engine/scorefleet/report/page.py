"""Gathers what the report shows, and fills in its template."""

from collections import defaultdict
from typing import Any

import jinja2
import numpy as np

from scorefleet.inputs.reload import reload
from scorefleet.report import charts, formats
from scorefleet.report.comparison import Comparison, Question, compare_test_sets
from scorefleet.report.ranking import comparable, order_of
from scorefleet.stats.result import Record
from scorefleet.storage.manifest import Broken, Manifest, TestSet
from scorefleet.storage.run_dir import RunDir

_A_FINDING = "chexbert-edema-f1"


def render_page(run: RunDir, question: Question, worst: int) -> str:
    return run.read(lambda manifest: _render(run, manifest, question, worst))


def _render(run: RunDir, manifest: Manifest, question: Question, worst: int) -> str:
    comparisons = compare_test_sets(run, manifest, question)
    sections = {name: _section(run, manifest.test_sets[name], each, worst) for name, each in comparisons.items()}
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return pages.get_template("template.html").render(
        name=str(run.folder).rstrip("/").rpartition("/")[2],
        sections=sections,
        left_out=[name for name in manifest.chosen(question.test_set) if name not in sections],
        has_several=len(manifest.test_sets) > 1,
        broken=_broken(manifest),
        group=question.group,
        by=question.by,
        formats=formats,
    )


def _section(run: RunDir, test_set: TestSet, comparison: Comparison, worst: int) -> dict[str, Any]:
    scores = defaultdict(list)
    slices: dict[str, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in comparison.records:
        if record.get("slice") is None:
            scores[record["score"]].append(record)
        else:
            slices[record["score"]][record["system"]][formats.slice_name(record["slice"])] = record
    primary = next(iter(scores))
    ranked = sorted(scores[primary], key=lambda record: record["rank"])
    with charts.drawing():
        pictures = {label: charts.score_chart(records) for label, records in scores.items()}
        findings = _findings(test_set)
    return {
        "systems": test_set.systems,
        "barred": comparison.barred,
        "primary": primary,
        "ranked": ranked,
        "scores": {label: {record["system"]: record for record in records} for label, records in scores.items()},
        "pictures": pictures,
        "findings": findings,
        "slices": slices,
        "counted": list(dict.fromkeys(name for entry in test_set.systems.values() for name in entry.counts)),
        "signatures": _signatures(test_set),
        "worst": _worst_rows(run, test_set, ranked[0]["system"], primary, worst) if worst else [],
    }


def _broken(manifest: Manifest) -> list[Broken]:
    """Less the files that another sweep has scored as they are."""
    scored = {entry.swept.address: entry.swept.state for entry in manifest.entries() if entry.swept}
    return [mark for mark in manifest.broken if scored.get(mark.swept.address) != mark.swept.state]


def _findings(test_set: TestSet) -> str | None:
    if not any(_A_FINDING in metric.scores for entry in test_set.systems.values() for metric in entry.metrics):
        return None
    metrics = comparable(test_set, _A_FINDING, list(filter(test_set.is_current, test_set.systems)))
    first = next(iter(metrics.values()))
    names = [label.removesuffix("-support") for label in first.scores if label.endswith("-support")]
    labels = [
        f"{name.removeprefix('chexbert-').replace('-', ' ')} ({first.value(f'{name}-support'):,.0f})" for name in names
    ]
    values = [[metric.value(f"{name}-f1") for name in names] for metric in metrics.values()]
    return charts.heat_map(list(metrics), labels, np.array(values, np.float64))


def _signatures(test_set: TestSet) -> dict[str, list[str]]:
    systems = defaultdict(list)
    for name, entry in test_set.systems.items():
        for metric in entry.metrics:
            systems[metric.signature].append(name)
    return systems


def _worst_rows(run: RunDir, test_set: TestSet, system: str, label: str, count: int) -> list[dict[str, Any]]:
    entry = test_set.systems[system]
    metric = comparable(test_set, label, [system])[system]
    corpus = reload(system, entry.inputs)
    table = run.tables.rows(entry, metric)
    shown, base, sign = order_of(metric, label)
    merits = sign * table[base.label].to_numpy()
    values = table[label].to_numpy()
    if shown != base:  # Format 1 has inverses of numbers that are not positive.
        values = np.where(table[base.label].to_numpy() > 0, values, np.nan)
    numbers = np.arange(1, len(corpus) + 1) if corpus.row_numbers is None else corpus.row_numbers
    return [
        {
            "id": numbers[row] if corpus.ids is None else corpus.ids[row].as_py(),
            "value": values[row],
            "prediction": corpus.systems[system][row].as_py(),
            "references": corpus.references[row].as_py(),
        }
        for row in np.argsort(merits, kind="stable")[:count].tolist()
    ]
