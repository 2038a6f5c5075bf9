"""A worker's part of the survey: it checks, counts and hashes a range of rows."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import texts_of
from scorefleet.errors import InputError
from scorefleet.hashing import BLOCK_ROWS, block_hashes
from scorefleet.inputs.arrays import hashes_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.describe import Sums, measure, sums_of
from scorefleet.inputs.ids import RepeatedIdsError, check_ids
from scorefleet.inputs.in_step import CannotStream, FilesInStep, Step
from scorefleet.metrics.base import Metric
from scorefleet.notes import Note, holding_notes
from scorefleet.runtime.streams.ranges import quiet_steps
from scorefleet.runtime.worker import Advance, Work, Worker
from scorefleet.text.cleaning import Cleaning, cleaned_views
from scorefleet.text.markup import check_markup


class Checks(NamedTuple):
    own_cleaning: Cleaning
    """The user's, after which markup is looked for and words are counted."""
    accepts_markup: bool
    metrics: list[tuple[Metric, Cleaning]]
    """As the user wrote them, each with the cleaning of the texts that it sees."""
    shard_sizes: set[int]

    @property
    def cleanings(self) -> set[Cleaning]:
        return {(), self.own_cleaning, *(cleaning for _, cleaning in self.metrics)}


class Hashed(NamedTuple):
    """A column, and the size of the blocks that it is hashed by."""

    holder: int | Cleaning
    """The number of an input, or the cleaning of a corpus."""
    column: str
    block_rows: int


class Said(NamedTuple):
    """A note or a refusal, as the first step that had it put it."""

    text: str
    rows: range
    steps: int = 1
    varies: bool = False

    def then(self, later: "Said") -> "Said":
        varies = self.varies or later.varies or later.text != self.text
        return self._replace(steps=self.steps + later.steps, varies=varies)


@dataclass
class Findings:
    """Of neighbouring steps. They hold no text."""

    steps: int = 0
    hashes: dict[Hashed, list[str]] = field(default_factory=lambda: defaultdict(list))
    sums: dict[str, Sums] = field(default_factory=dict)
    markup: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    reference_bytes: int = 0
    notes: dict[str, Said] = field(default_factory=dict)
    """By their topic."""
    refusal: Said | None = None

    def extend(self, later: "Findings") -> None:
        self.steps += later.steps
        self.reference_bytes += later.reference_bytes
        for column, hashes in later.hashes.items():
            self.hashes[column].append("".join(hashes))
        for system, sums in later.sums.items():
            self.sums[system] = self.sums[system].plus(sums) if system in self.sums else sums
        for system, counts in later.markup.items():
            self.markup[system].update(counts)
        for topic, said in later.notes.items():
            self.notes[topic] = self.notes[topic].then(said) if topic in self.notes else said
        if later.refusal:
            self.refusal = self.refusal.then(later.refusal) if self.refusal else later.refusal


class RowHashes(NamedTuple):
    """Sorted."""

    ids: np.ndarray | None
    predictions: dict[str, np.ndarray]
    """By system, each once."""


def survey_range(
    worker: Worker, work: Work, table: pa.Table, advance: Advance, files: FilesInStep, rows: range, checks: Checks
) -> tuple[Findings, RowHashes]:
    findings = Findings()
    ids = []
    predictions = defaultdict(list)
    with holding_notes() as notes:
        for step in files.steps(rows):
            if step.corpus.ids is not None:
                _check_ids(step)
                ids.append(hashes_of(step.corpus.ids))
            views = cleaned_views(step.corpus, checks.cleanings)
            found = _checked(step, views, checks)
            _hash_blocks(step, views, checks.shard_sizes, found)
            for system in files.systems:
                measures = measure(views[checks.own_cleaning], system)
                found.sums[system] = sums_of(measures)
                predictions[system].append(measures.hashes)
            found.notes = _said(notes, step.rows)
            findings.extend(found)
            advance(len(step.rows) / len(rows))
    distinct = {system: _without_repeats(_sorted(hashes)) for system, hashes in predictions.items()}
    return findings, RowHashes(_sorted(ids) if ids else None, distinct)


def ids_with_hashes(
    worker: Worker, work: Work, table: pa.Table, advance: Advance, files: FilesInStep, rows: range, hashes: np.ndarray
) -> list[str]:
    found = []
    for step, _ in quiet_steps(files, rows, ()):
        ids = step.corpus.ids
        assert ids is not None
        found += ids.filter(np.isin(hashes_of(ids), hashes)).to_pylist()
        advance(len(step.rows) / len(rows))
    return found


def _check_ids(step: Step) -> None:
    holder = next(rows for rows in step.inputs if rows.ids is not None)
    try:
        check_ids(holder.columns["id"], holder.name, step.rows.start)
    except RepeatedIdsError:
        raise CannotStream("an id is repeated") from None


def _checked(step: Step, views: dict[Cleaning, Corpus], checks: Checks) -> Findings:
    found = Findings(steps=1, reference_bytes=len(texts_of(step.corpus.references.flatten()).data))
    try:
        markup = check_markup(views[checks.own_cleaning], checks.accepts_markup)
        found.markup = {system: Counter(counts) for system, counts in markup.items()}
        for metric, cleaning in checks.metrics:
            metric.check(views[cleaning])
    except InputError as error:
        found.refusal = Said(str(error), step.rows)
    return found


def _hash_blocks(step: Step, views: dict[Cleaning, Corpus], shard_sizes: set[int], found: Findings) -> None:
    columns: dict[Hashed, pa.Array] = {}
    for number, rows in enumerate(step.inputs):
        columns |= {Hashed(number, role, BLOCK_ROWS): column for role, column in rows.columns.items()}
    for cleaning, corpus in views.items():
        for size in {BLOCK_ROWS, *shard_sizes}:
            columns |= {Hashed(cleaning, name, size): column for name, column in corpus.columns.items()}
    known: dict[tuple[int, int], str] = {}  # A corpus mostly has the very columns of its inputs.
    for hashed, column in columns.items():
        key = id(column), hashed.block_rows
        if key not in known:
            known[key] = block_hashes(column, hashed.block_rows)
        found.hashes[hashed].append(known[key])


def _said(notes: list[Note], rows: range) -> dict[str, Said]:
    """It empties `notes`."""
    said = {note.topic: Said(note.text, rows) for note in notes}
    notes.clear()
    return said


def _sorted(parts: list[np.ndarray]) -> np.ndarray:
    hashes = np.concatenate(parts).view(np.uint64)
    hashes.sort()
    return hashes


def _without_repeats(hashes: np.ndarray) -> np.ndarray:
    return hashes[np.append(True, hashes[1:] != hashes[:-1])]
