"""Gathers what the report shows, and fills in its template."""

from collections import defaultdict
from typing import Any

import jinja2
import numpy as np

from scorefleet.inputs.reload import reload
from scorefleet.report import charts, formats
from scorefleet.report.comparison import compare
from scorefleet.report.ranking import comparable, direction
from scorefleet.stats.result import Record
from scorefleet.storage.manifest import Manifest
from scorefleet.storage.run_dir import RunDir


def render_page(run: RunDir, baseline: str | None, group: str | None, by: str | None, worst: int) -> str:
    manifest, scores = run.scored(), defaultdict(list)
    slices: dict[str, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in compare(run, baseline, (), group, by):
        if record.get("slice") is None:
            scores[record["score"]].append(record)
        else:
            slices[record["score"]][record["system"]][formats.slice_name(record["slice"])] = record
    primary = next(iter(scores))
    ranked = sorted(scores[primary], key=lambda record: record["rank"])
    with charts.drawing():
        pictures = {label: charts.score_chart(records) for label, records in scores.items()}
        findings = _findings(manifest)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return pages.get_template("template.html").render(
        name=str(run.folder).rstrip("/").rpartition("/")[2],
        manifest=manifest,
        primary=primary,
        ranked=ranked,
        scores={label: {record["system"]: record for record in records} for label, records in scores.items()},
        pictures=pictures,
        findings=findings,
        group=group,
        by=by,
        slices=slices,
        counted=list(dict.fromkeys(name for entry in manifest.systems.values() for name in entry.counts)),
        signatures=_signatures(manifest),
        worst=_worst_rows(run, manifest, ranked[0]["system"], primary, worst) if worst else [],
        formats=formats,
    )


def _findings(manifest: Manifest) -> str | None:
    if not any("chexbert-edema-f1" in metric.scores for entry in manifest.systems.values() for metric in entry.metrics):
        return None
    metrics = comparable(manifest, "chexbert-edema-f1", list(filter(manifest.is_current, manifest.systems)))
    first = next(iter(metrics.values())).scores
    names = [label.removesuffix("-support") for label in first if label.endswith("-support")]
    labels = [
        f"{name.removeprefix('chexbert-').replace('-', ' ')} ({first[f'{name}-support'][0]:,.0f})" for name in names
    ]
    return charts.heat_map(
        list(metrics), labels, [[m.scores[f"{name}-f1"][0] for name in names] for m in metrics.values()]
    )


def _signatures(manifest: Manifest) -> dict[str, list[str]]:
    systems = defaultdict(list)
    for name, entry in manifest.systems.items():
        for metric in entry.metrics:
            systems[metric.signature].append(name)
    return systems


def _worst_rows(run: RunDir, manifest: Manifest, system: str, label: str, count: int) -> list[dict[str, Any]]:
    entry, metric = manifest.systems[system], comparable(manifest, label, [system])[system]
    corpus, values = reload(system, entry.inputs), run.tables.rows(entry, metric)[label].to_numpy()
    return [
        {
            "id": row + 1 if corpus.ids is None else corpus.ids[row].as_py(),
            "value": values[row],
            "prediction": corpus.systems[system][row].as_py(),
            "references": corpus.references[row].as_py(),
        }
        for row in np.argsort(direction(metric, label) * values, kind="stable")[:count].tolist()
    ]
