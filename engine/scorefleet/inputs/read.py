"""Reads the rows that a plan describes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import TEXT
from scorefleet.errors import InputError
from scorefleet.hashing import column_hash, digest
from scorefleet.inputs import arrays
from scorefleet.inputs.cells import Place, labels
from scorefleet.inputs.convert import chosen_rows, convert
from scorefleet.inputs.formats.reader import Batch
from scorefleet.inputs.ids import check_system_names
from scorefleet.inputs.names import kind_of, listed
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName
from scorefleet.inputs.plan import UNNAMED, Column, Plan
from scorefleet.inputs.table import Table

_MOST_SPLITS_SHOWN = 20


@dataclass
class Rows:
    """One input, read into contiguous columns."""

    name: str
    """What messages call it."""
    columns: dict[str, pa.Array]
    """By role: any of prediction, reference, source, id, system and extra."""
    plan: Plan | None = None
    """None for a plain column in memory, about which there is nothing to decide."""
    names: list[str] = field(default_factory=list)
    """All of the input's columns, read or not."""
    metadata: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def ids(self) -> pa.Array | None:
        return self.columns.get("id")

    @property
    def chosen(self) -> dict[str, list[Column]]:
        return self.plan.columns if self.plan else {}

    @property
    def possible_ids(self) -> list[str]:
        """The columns that are not known to be text."""
        if not self.names:
            return []
        used = {column[0] for role in self.chosen.keys() - {"id", "extra"} for column in self.chosen[role]}
        ids = {column[0] for column in self.chosen.get("id", [])}
        return [name for name in self.names if name in ids or (name not in used and kind_of(name) in (None, "id"))]

    @cached_property
    def record(self) -> dict[str, str] | None:
        """Where it is and what was read, for a manifest."""
        return self.record_with(lambda role: column_hash(self.columns[role]))

    def record_with(self, hash_of_role: Callable[[str], str]) -> dict[str, str] | None:
        if self.plan is None or self.plan.path is None:
            return None
        parts = [part for role in sorted(self.columns) if role != "extra" for part in (role, hash_of_role(role))]
        return {"path": self.plan.path, "hash": digest(*parts)}

    @cached_property
    def saved_plan(self) -> dict[str, Any] | None:
        """Less its partitions, which move when a column is added to the file, as one may be for `compare --by`."""
        if self.plan is None or self.plan.path is None:
            return None
        return replace(self.plan, partitions=()).to_json()


def read_batches(table: Table, plan: Plan) -> Iterator[dict[str, pa.Array]]:
    """The columns of each batch by role. No batch is empty, and an input with no rows is refused."""
    rows = kept = 0
    splits: set[str] = set()
    for columns in _converted(table, plan):
        rows += _length(columns)
        if "split" in columns and not kept:
            splits.update(columns["split"].unique()[:_MOST_SPLITS_SHOWN].to_pylist())
        columns = chosen_rows(columns, plan.only)
        kept += _length(columns)
        if _length(columns):
            yield columns
    if rows and not kept and splits:
        raise InputError(
            f"{table.name} has no split {plan.only['split']}. Give --split one of {listed(sorted(splits))}."
        )
    if not kept:
        raise InputError(f"{table.name} has no rows. Give at least one.")


def read_rows(table: Table, plan: Plan) -> Rows:
    builders: dict[str, arrays.Builder] = defaultdict(arrays.Builder)
    for columns in read_batches(table, plan):
        for role, column in columns.items():
            builders[role].append(column)
    name = table.name + "".join(f" ({role} {value})" for role, value in plan.only.items())
    return Rows(name, {role: builder.finish() for role, builder in builders.items()}, plan)


def by_system(rows: Rows) -> dict[str, Rows]:
    """The rows of each value of the system column, in the order in which they first occur."""
    assert rows.plan
    systems = rows.columns["system"]
    check_system_names(systems, rows.name)
    numbers = np.from_dlpack(systems.dictionary_encode().indices)
    order = numbers.argsort(kind="stable")
    found = {}
    for members in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        system = systems[int(members[0])].as_py()
        columns = {role: arrays.take(column, members) for role, column in rows.columns.items() if role != "system"}
        plan = replace(rows.plan, only=rows.plan.only | {"system": system})
        found[system] = replace(rows, name=f"{rows.name} (system {system})", columns=columns, plan=plan)
    return found


def _length(columns: dict[str, pa.Array]) -> int:
    return len(next(iter(columns.values())))


def _converted(table: Table, plan: Plan) -> Iterator[dict[str, pa.Array]]:
    wanted = plan.wanted
    batches = table.batches(wanted, plan.partitions)
    rows = 0
    for batch in batches if table.format == "memory" else _read_ahead(batches):
        yield convert(dict(zip(wanted, batch, strict=True)), plan, table.name, rows)
        rows += len(batch[0])


def _read_ahead(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Parses the next batch while the caller checks and copies this one."""
    rest = iter(batches)
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, rest, None)
        while (batch := following.result()) is not None:
            following = pool.submit(next, rest, None)
            yield batch


def read_table(path: PathName, options: ReadOptions | None = None) -> pa.Table:
    """Every column of a file as text, under its own name. A null is an empty text, and a CSV file has a header."""
    table = Table.find(path, "a table", options or ReadOptions(), roles=())
    names = list(dict.fromkeys(table.names))
    schema = pa.schema(("text" if name == UNNAMED else name, TEXT) for name in names)
    batches = []
    rows = 0
    for batch in table.batches(names, table.partitions):
        columns = [labels(cells, Place(table.name, "extra", cells, start=rows)) for cells in batch]
        batches.append(pa.record_batch(columns, schema))
        rows += len(batch[0])
    return pa.Table.from_batches(batches, schema)
