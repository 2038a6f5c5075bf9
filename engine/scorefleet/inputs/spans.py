"""Where an input's rows are, so that any process that reaches its files can read any range of them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple, Self

import pyarrow as pa

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.inputs.convert import convert
from scorefleet.inputs.files import File
from scorefleet.inputs.formats.reader import Batch, Reader
from scorefleet.inputs.plan import Plan
from scorefleet.inputs.read import Rows
from scorefleet.inputs.table import Table, open_reader

_FEWEST_ROWS_DECODED = 1024


class Unreachable(ScorefleetError):
    """This process cannot open a file of an input, or finds another file in its place."""


class Span(NamedTuple):
    """A partition whose rows are counted."""

    part: str
    start: int
    stop: int
    first_row: int
    """Among the rows of the whole input, from 0."""
    rows: int
    fingerprint: str


@dataclass(frozen=True)
class Extent:
    """Plain data. It holds no text of the input and no password."""

    plan: Plan
    """Without its partitions."""
    name: str
    """What messages call the input."""
    rows: int
    """Of the whole input, even in a `part` of it."""
    partitions: tuple[Span, ...]
    """In order, and none is empty. To start within one, a reader decodes the rows before and drops them."""

    def part(self, rows: range) -> Self:
        """Enough to read these rows, which keep their numbers."""
        first = bisect_right(self.partitions, rows.start, key=lambda span: span.first_row + span.rows)
        end = bisect_left(self.partitions, rows.stop, key=attrgetter("first_row"))
        return replace(self, partitions=self.partitions[first:end] if rows else ())


def extent_of(table: Table, plan: Plan, fewest_rows: int = 1) -> Extent | None:
    """None for an input of fewer rows, and for one whose rows cannot be counted quickly and read in place."""
    if plan.only:
        return None
    spans = []
    rows = 0
    for part, fingerprint, partitions in table.counted(fewest_rows):
        for counted in partitions:
            if counted.rows:
                spans.append(Span(part, counted.start, counted.stop, rows, counted.rows, fingerprint))
            rows += counted.rows
    if rows < max(fewest_rows, 1):
        return None
    return Extent(replace(plan, partitions=()), table.name, rows, tuple(spans))


def read_steps(extent: Extent, rows: range, step: int) -> Iterator[Rows]:
    """These rows, `step` at a time. It starts no thread, and keeps nothing on disk."""
    plan = extent.plan
    held: list[dict[str, pa.Array]] = []
    position = rows.start
    for batch in _batches(extent.part(rows), rows, max(step, _FEWEST_ROWS_DECODED)):
        used = 0
        while used < len(batch[0]):
            step_end = min(position + step - (position - rows.start) % step, rows.stop)
            count = min(step_end - position, len(batch[0]) - used)
            cells = {name: column[used : used + count] for name, column in zip(plan.wanted, batch, strict=True)}
            held.append(convert(cells, plan, extent.name, position))
            used += count
            position += count
            if position == step_end:
                yield Rows(extent.name, _end_to_end(held), plan)
                held = []
    assert position == rows.stop or not rows, "The extent lacks some of these rows."


def _end_to_end(batches: list[dict[str, pa.Array]]) -> dict[str, pa.Array]:
    if len(batches) == 1:
        return batches[0]
    return {role: pa.concat_arrays([batch[role] for batch in batches]) for role in batches[0]}


def _batches(extent: Extent, rows: range, size: int) -> Iterator[Batch]:
    """The cells of these rows and no others."""
    for _, members in groupby(extent.partitions, attrgetter("part")):
        spans = list(members)
        file, reader = _open(extent, spans[0])
        reader.batch_rows = size
        reader.use_threads = False
        try:
            with file.reading():
                yield from _within(reader, extent.plan.wanted, spans, rows)
        except InputError:
            _open(extent, spans[0])  # A file that was lost or replaced meanwhile is not bad input.
            raise


def _within(reader: Reader, wanted: list[str], spans: list[Span], rows: range) -> Iterator[Batch]:
    """The file is checked before its last batch is given, so no caller ends with rows of two versions."""
    position = spans[0].first_row
    end = min(rows.stop, spans[-1].first_row + spans[-1].rows)
    for batch in chain.from_iterable(reader.batches(wanted, span.start, span.stop) for span in spans):
        chosen = slice(max(rows.start - position, 0), end - position)
        position += len(batch[0])
        if position >= end:
            reader.check_unchanged()
        if position > rows.start:
            yield [column[chosen] for column in batch]
        if position >= end:
            return
    reader.check_unchanged()


def _open(extent: Extent, span: Span) -> tuple[File, Reader]:
    plan = extent.plan
    try:
        file = File.at(str(plan.path), extent.name, span.part)
        reader = open_reader(file, plan.format, plan.encoding)
    except InputError as error:
        raise Unreachable(str(error)) from None
    reader.layout = plan.layout
    if reader.fingerprint != span.fingerprint:
        raise Unreachable(f"{file.name} has changed since its rows were counted, or is another file of that name.")
    return file, reader
