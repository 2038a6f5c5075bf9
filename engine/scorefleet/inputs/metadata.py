"""A table that says more about each row, such as its site or its patient. It is joined on id."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import mask_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import take
from scorefleet.inputs.decide import plan_of
from scorefleet.inputs.files import locate
from scorefleet.inputs.ids import examples, positions
from scorefleet.inputs.names import columns_named, hint_of, kind_of, listed, matching, spelled
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.inputs.paths import PathName
from scorefleet.inputs.plan import Column
from scorefleet.inputs.read import Rows, read_rows
from scorefleet.inputs.table import Table


class Metadata:
    def __init__(self, path: PathName, options: ReadOptions, id_name: str | None = None) -> None:
        """`options` are those that the references were read with, and `id_name` is their column of ids."""
        self._options = ReadOptions(encoding=options.encoding)
        self._table = Table.find(Location(os.fspath(path)), "the metadata", self._options, roles=())
        self._id_names = [*(options.id_column or "").split(","), id_name or ""]
        self.name = self._table.name

    def has(self, name: str) -> bool:
        return bool(self._found(name))

    @property
    def names(self) -> str:
        """For a message."""
        return listed(self._table.names)

    def column(self, name: str, ids: pa.Array) -> pa.Array:
        """As text, for each id. An id may have several rows, as a study has images, if they agree."""
        own_ids, rows = self.join(ids)
        values = self._read(self._found(name)[0])
        places = positions(own_ids, ids)
        used = np.flatnonzero(places >= 0)
        differs = ~mask_of(pc.equal(take(values, used), take(values, rows[places[used]])))
        if differs.any():
            raise InputError(
                f"{self.name} gives an id more than one {name}: {examples(own_ids, used[differs][:1])} differs from "
                "an earlier row. Keep one row an id."
            )
        return take(values, rows)

    def join(self, ids: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """Its own ids, and its first row for each of these."""
        candidates = {column: self._read(column) for column in self._id_columns()}
        rows = {column: positions(ids, own) for column, own in candidates.items()}
        whole = [column for column, found in rows.items() if found.min() >= 0]
        if not whole:
            closest = max(rows, key=lambda column: np.count_nonzero(rows[column] >= 0))
            missing = np.flatnonzero(rows[closest] < 0)
            raise InputError(
                f"The column {listed(closest[:1])} of {self.name} lacks {len(missing):,} of the references' "
                f"{len(ids):,} ids ({examples(ids, missing)}). Give each a row; its other cells may be blank. "
                "Ids are compared as text, so 007 is not 7."
            )
        if any(not np.array_equal(rows[column], rows[whole[0]]) for column in whole):
            names = listed(column[0] for column in whole)
            raise InputError(f"{self.name} could be joined on any of {names}. Name one as the references name theirs.")
        return candidates[whole[0]], rows[whole[0]]

    def _id_columns(self) -> list[Column]:
        """Those named as the references' ids are, or else all that are named as ids."""
        named = [column for name in self._id_names if name for column in self._found(name)]
        likely: list[Column] = [(name,) for name in self._table.names if "id" in (kind_of(name), hint_of(name))]
        if not (named or likely):
            raise InputError(
                f"{self.name} has no column of ids among {self.names}. Give it a header, and call that column id."
            )
        return named or likely

    def _found(self, name: str) -> list[Column]:
        """A number would be a place in some other file, so only names and dotted paths count."""
        names = self._table.names
        return columns_named(names, name) if matching(names, name) or "." in name else []

    def _read(self, column: Column) -> pa.Array:
        plan = plan_of(self._table, {"extra": [column]}, self._options, alone=True)
        return read_rows(self._table, plan).columns["extra"]


def check_metadata(options: ReadOptions, references: Rows) -> None:
    """Refuses before any scoring what `compare` would refuse after it."""
    path = Location(str(options.metadata))
    if locate(path, "the metadata").address is None:
        raise InputError("--metadata is read again later, so it cannot be a pipe. Give a file.")
    id_name = spelled(references.chosen["id"][0]) if "id" in references.chosen else None
    metadata = Metadata(path, options, id_name)
    if references.ids is not None and options.unmatched != "shared" and not options.drop_unreferenced:
        metadata.join(references.ids)  # Otherwise not all of these rows will be scored.
