"""The first pass. It refuses what reading the files whole would refuse, and learns all that scoring must know first."""

import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from scorefleet.errors import InputError
from scorefleet.hashing import BLOCK_ROWS, HASH_DIGITS, merged_hash
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.describe import counts_of
from scorefleet.inputs.in_step import CannotStream, Step, rows_named
from scorefleet.inputs.repeats import SortedRuns
from scorefleet.metrics.base import Needs
from scorefleet.notes import holding_notes
from scorefleet.runtime.streams.findings import Checks, Findings, Hashed, RowHashes, ids_with_hashes, survey_range
from scorefleet.runtime.streams.ranges import RangePass, RangeTask, Stream
from scorefleet.storage.store import NEURAL_SHARD_ROWS
from scorefleet.text.cleaning import Cleaning, cleaned_views

log = logging.getLogger(__name__)

_MOST_PAIRS = 1 << 20
_MOST_CHANCE_COLLISIONS = 64
"""Of ten billion different ids, about three share a hash with another."""


@dataclass(frozen=True)
class Surveyed(Corpus):
    """A corpus whose texts stay in their files. Its columns are empty, and its length and hashes are the files'."""

    rows: int = 0
    hashes: dict[tuple[str, int], str] = field(default_factory=dict)
    """By a column and a size of block, each block's, end to end."""

    def __len__(self) -> int:
        return self.rows

    def hash_of(self, column: str) -> str:
        return merged_hash(self.hashes[column, BLOCK_ROWS])

    def hash_of_shard(self, column: str, shard: range) -> str:
        # A last shard that is short enough for either size has the same hash under both.
        is_small = len(shard) <= NEURAL_SHARD_ROWS and (column, NEURAL_SHARD_ROWS) in self.hashes
        size = NEURAL_SHARD_ROWS if is_small else BLOCK_ROWS
        start = shard.start // size * HASH_DIGITS
        return self.hashes[column, size][start : start + HASH_DIGITS]


@dataclass
class Survey:
    views: dict[Cleaning, Corpus]
    counts: dict[str, dict[str, float]]
    """By system."""
    reference_bytes: int


def survey(stream: Stream, first: Step, checks: Checks) -> Survey:
    """`first` is any first rows."""
    files = stream.files
    with ExitStack() as stack:
        ids = stack.enter_context(closing(SortedRuns(files.rows)))
        predictions = {system: stack.enter_context(closing(SortedRuns(files.rows))) for system in files.systems}
        found = _Surveying(stream, checks, ids, predictions).run()
        if ids.size:
            _require_distinct(stream, ids)
        _refuse_or_note(found)
        counts = {}
        for system, hashes in predictions.items():
            distinct = hashes.size - sum(map(len, hashes.repeats()))
            counts[system] = counts_of(found.sums[system], distinct, first.corpus.has_references)
            counts[system] |= found.markup[system]
    return Survey(_views(stream, first, checks, found), counts, found.reference_bytes)


class _Surveying(RangePass):
    def __init__(self, stream: Stream, checks: Checks, ids: SortedRuns, predictions: dict[str, SortedRuns]) -> None:
        super().__init__(stream, Needs.CORE, survey_range, [])
        self._checks = checks
        self._ids = ids
        self._predictions = predictions
        self._found: dict[int, Findings] = {}

    def run(self) -> Findings:
        self.stream.expect(self.needs, ["checking"])
        self.run_ranges(self.shrinking_ranges(_MOST_PAIRS // len(self.files.systems)))
        merged = Findings()
        for number in sorted(self._found):
            merged.extend(self._found.pop(number))
        return merged

    def options_of(self, task: RangeTask) -> dict[str, Any]:
        return {"checks": self._checks}

    def collect(self, task: RangeTask, outcome: tuple[Findings, RowHashes]) -> None:
        self._found[task.number], hashes = outcome
        if hashes.ids is not None:
            self._ids.add(hashes.ids)
        for system, own in hashes.predictions.items():
            self._predictions[system].add(own)


class _FindingIds(RangePass):
    def __init__(self, stream: Stream, hashes: np.ndarray) -> None:
        super().__init__(stream, Needs.CORE, ids_with_hashes, [])
        self._hashes = hashes
        self._ids: list[str] = []

    def run(self) -> list[str]:
        self.stream.expect(self.needs, ["checking ids"])
        self.run_ranges(self.shrinking_ranges(_MOST_PAIRS))
        return self._ids

    def options_of(self, task: RangeTask) -> dict[str, Any]:
        return {"hashes": self._hashes}

    def collect(self, task: RangeTask, outcome: list[str]) -> None:
        self._ids += outcome


def _require_distinct(stream: Stream, hashes: SortedRuns) -> None:
    """Where a few hashes repeat, the ids themselves decide."""
    repeated = np.empty(0, np.uint64)
    for more in hashes.repeats():
        repeated = np.append(repeated, more)
        if len(repeated) > _MOST_CHANCE_COLLISIONS:
            raise CannotStream("an id is repeated")
    ids = _FindingIds(stream, repeated).run() if len(repeated) else []
    if len(set(ids)) < len(ids):
        raise CannotStream("an id is repeated")


def _refuse_or_note(found: Findings) -> None:
    """Checks weigh all the rows. What every step refuses, the whole would. What only some do, the whole must decide."""
    if refusal := found.refusal:
        if refusal.steps < found.steps:
            raise CannotStream(f"{rows_named(refusal.rows)} would be refused alone, and the whole may not be")
        raise InputError(f"In {rows_named(refusal.rows)}, and likewise in the rest: {refusal.text}")
    for note in found.notes.values():
        if note.steps == found.steps and not note.varies:
            log.warning("%s", note.text)
        else:
            others = f" (and in {note.steps - 1:,} more such blocks)" if note.steps > 1 else ""
            log.warning("In %s%s: %s", rows_named(note.rows), others, note.text)


def _views(stream: Stream, first: Step, checks: Checks, found: Findings) -> dict[Cleaning, Corpus]:
    """The first rows' corpus has all but the hashes right."""
    files = stream.files
    hashes = {hashed: "".join(parts) for hashed, parts in found.hashes.items()}
    for number, rows in enumerate(first.inputs):
        by_role = {role: merged_hash(hashes[Hashed(number, role, BLOCK_ROWS)]) for role in rows.columns}
        rows.record = rows.record_with(by_role.__getitem__)
    with holding_notes():
        views = cleaned_views(files.corpus_of(first.inputs, files.options), checks.cleanings)
    for cleaning, corpus in views.items():
        own = {(column, size): value for (holder, column, size), value in hashes.items() if holder == cleaning}
        views[cleaning] = Surveyed(**_without_rows(corpus), rows=files.rows, hashes=own)
    return views


def _without_rows(corpus: Corpus) -> dict[str, Any]:
    values = {each.name: getattr(corpus, each.name) for each in fields(corpus)}
    columns = {name: values[name][:0] for name in ("references", "ids", "sources") if values[name] is not None}
    return values | columns | {"systems": {system: texts[:0] for system, texts in corpus.systems.items()}}
