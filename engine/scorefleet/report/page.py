"""Gathers what the report shows, and fills in its template."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scorefleet.errors import InputError
from scorefleet.inputs.checkpoint_names import run_and_step
from scorefleet.inputs.reload import reload
from scorefleet.report import charts, formats
from scorefleet.report.comparison import Comparison, compare_test_sets
from scorefleet.report.html import fill
from scorefleet.report.question import Question
from scorefleet.report.ranking import comparable, order_of
from scorefleet.stats.result import Record
from scorefleet.storage.folder import reason_of
from scorefleet.storage.manifest import Broken, Manifest, SystemEntry, TestSet
from scorefleet.storage.run_dir import RunDir

_MOST_FEATURED = 5
_MOST_ROWS = 12
"""Of a table of systems. The rest are folded away."""

Scores = dict[str, dict[str, Record]]
"""By label and system."""


def write_report(run: RunDir, question: Question) -> str:
    """Writes report.html into the run directory, and returns its path."""
    page = render_page(run, question, 0)
    try:
        with run.folder.writing("report.html") as file:
            file.write(page.encode())
    except OSError as error:
        raise InputError(f"Cannot write to {run.folder}: {reason_of(error)}. Give -o a file elsewhere.") from None
    return f"{str(run.folder).rstrip('/')}/report.html"


def render_page(run: RunDir, question: Question, worst: int) -> str:
    return run.read(lambda manifest: _render(run, manifest, question._replace(with_main_scores=True), worst))


def _render(run: RunDir, manifest: Manifest, question: Question, worst: int) -> str:
    comparisons = compare_test_sets(run, manifest, question)
    sections = {name: Section(manifest.test_sets[name], each) for name, each in comparisons.items()}
    choosing = sections.get(question.chosen_on or "")
    chosen = choosing.best if choosing else None
    for section in sections.values():
        section.chosen = chosen
    return fill(
        "report.html",
        name=str(run.folder).rstrip("/").rpartition("/")[2],
        sections=sections,
        overview=_overview(list(sections.values())),
        worst={name: _worst_rows(run, section, worst) for name, section in sections.items()} if worst else {},
        left_out=[name for name in manifest.chosen(question.test_set) if name not in sections],
        has_several=len(manifest.test_sets) > 1,
        broken=_broken(manifest),
        question=question,
        chosen=chosen,
        grey=charts.GREY,
    )


@dataclass
class Section:
    """What the page shows of one test set."""

    test_set: TestSet
    comparison: Comparison
    chosen: str | None = None
    """The checkpoint that a job picked, perhaps on another test set."""

    @cached_property
    def slices(self) -> dict[str | None, Scores]:
        slices: dict[str | None, Scores] = {}
        for record in self.comparison.records:
            slices.setdefault(record.get("slice"), {}).setdefault(record["score"], {})[record["system"]] = record
        return slices

    @property
    def scores(self) -> Scores:
        return self.slices[None]

    @property
    def primary(self) -> str:
        return self.comparison.primary

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys([self.primary, *self.scores]))

    @cached_property
    def ranked(self) -> dict[str, Record]:
        return dict(sorted(self.scores[self.primary].items(), key=lambda item: item[1]["rank"]))

    @property
    def top(self) -> Record:
        return next(iter(self.ranked.values()))

    @property
    def best(self) -> str | None:
        return self.top["system"] if self.top["rank"] == 1 else None

    @cached_property
    def featured(self) -> list[str]:
        """Those of the tables that have no room for all: the chosen, the baseline, and the best of each run."""
        if len(self.ranked) <= _MOST_FEATURED:
            return list(self.ranked)
        best_of_run: dict[str, str] = {}
        for system in self.ranked:
            best_of_run.setdefault(run_and_step(system)[0], system)
        wanted = [*self._landmarks, *best_of_run.values()]
        kept = list(dict.fromkeys(wanted))[:_MOST_FEATURED]
        return [system for system in self.ranked if system in kept]

    @property
    def _landmarks(self) -> list[str]:
        return [system for system in (self.chosen, self.top["baseline"]) if system and system in self.ranked]

    @cached_property
    def leading(self) -> list[str]:
        """The rows of the ranking that are not folded away."""
        kept = {*list(self.ranked)[:_MOST_ROWS], *self.featured}
        return [system for system in self.ranked if system in kept]

    @cached_property
    def lines(self) -> list[charts.Line]:
        return charts.lines_of(list(self.ranked))

    def chart(self, label: str) -> str:
        records = self.scores[label]
        if self.lines:
            return charts.curves(records, self.lines)
        return charts.dots([records[system] for system in self.leading if system in records])

    def arrow(self, label: str) -> str:
        order = order_of(comparable(self.test_set, label, [self.top["baseline"]])[self.top["baseline"]], label)
        return "↑" if order.higher_is_better else "↓"

    @cached_property
    def findings(self) -> dict[str, dict[str, dict[str, float | None]]]:
        """By finding, featured system and measure. Only systems that were labelled alike are shown."""
        entries = self.test_set.systems
        metrics = [(name, each) for name in self.featured for each in entries[name].metrics if each.name == "chexbert"]
        if not metrics:
            return {}
        from scorefleet.report.findings import FINDINGS, finding_score

        alike = {system: metric for system, metric in metrics if metric.definition == metrics[0][1].definition}
        measures = ("precision", "recall", "f1", "support")
        return {
            finding: {
                system: {measure: finding_score(metric, finding, measure) for measure in measures}
                for system, metric in alike.items()
            }
            for finding in FINDINGS
        }

    @cached_property
    def entries(self) -> dict[str, SystemEntry]:
        return {system: self.test_set.systems[system] for system in self.comparison.systems}

    @property
    def counted(self) -> list[str]:
        return list(dict.fromkeys(name for entry in self.entries.values() for name in entry.counts))

    @cached_property
    def odd(self) -> dict[str, list[str]]:
        """By system, the counts that should make a reader doubt its scores."""
        found = {system: _odd_counts(entry) for system, entry in self.entries.items()}
        return {system: counts for system, counts in found.items() if counts}

    @property
    def leading_outputs(self) -> list[str]:
        if len(self.entries) <= _MOST_ROWS:
            return list(self.entries)
        return list(dict.fromkeys([*self.featured, *self.odd]))[:_MOST_ROWS]

    @property
    def signatures(self) -> dict[str, list[str]]:
        systems = defaultdict(list)
        for name, entry in self.entries.items():
            for metric in entry.metrics:
                systems[metric.signature].append(name)
        return systems


def _odd_counts(entry: SystemEntry) -> list[str]:
    odd = [what for what, count in entry.counts.items() if count and what not in ("distinct", "length ratio")]
    return [*odd, "distinct"] if entry.counts.get("distinct", entry.rows) < entry.rows / 2 else odd


def _overview(sections: list[Section]) -> list[str]:
    """The systems of the table that has every test set, as the first ranks them."""
    featured = dict.fromkeys(system for section in sections for system in section.featured)
    places = {system: place for place, system in enumerate(sections[0].ranked)}
    return sorted(featured, key=lambda system: places.get(system, len(places)))


def _broken(manifest: Manifest) -> list[Broken]:
    """Less the files that another sweep has scored as they are."""
    scored = {entry.swept.address: entry.swept.state for entry in manifest.entries() if entry.swept}
    return [mark for mark in manifest.broken if scored.get(mark.swept.address) != mark.swept.state]


def _worst_rows(run: RunDir, section: Section, count: int) -> list[dict[str, Any]]:
    system = section.top["system"]
    label = section.primary
    entry = section.entries[system]
    metric = comparable(section.test_set, label, [system])[system]
    if not any(column.label == label for column in metric.columns):
        raise InputError(f"--worst needs a score that each row has, and {label} is not one. Give another --score.")
    corpus = reload(system, entry.inputs)
    table = run.tables.rows(entry, metric)
    shown, base, sign = order_of(metric, label)
    merits = sign * table[base.label].to_numpy()
    values = table[label].to_numpy()
    if shown != base:  # Format 1 has inverses of numbers that are not positive.
        values = np.where(table[base.label].to_numpy() > 0, values, np.nan)
    ids = run.tables.ids(entry)
    return [
        {
            "id": ids[row].as_py(),
            "value": formats.number(values[row]),
            "prediction": corpus.systems[system][row].as_py(),
            "references": corpus.references[row].as_py(),
        }
        for row in np.argsort(merits, kind="stable")[:count].tolist()
    ]
