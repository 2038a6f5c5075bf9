"""Which row of one input belongs to each row of another."""

from typing import NamedTuple

import numpy as np

from scorefleet.columns import TEXT, bounds_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import blank
from scorefleet.inputs.ids import examples, positions
from scorefleet.inputs.names import listed, matching, plain
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.read import Rows


class Match(NamedTuple):
    rows: np.ndarray | None = None
    """For each row of the base, the other's row or -1. None where the two are in the same order."""
    missing: int = 0
    """Ids that only the base has."""
    extra: int = 0
    """Ids that only the other has."""

    def rows_for(self, chosen: np.ndarray | None) -> np.ndarray | None:
        """The other's rows for some of the base's. None is all of them, in order."""
        if self.rows is None:
            return chosen
        return self.rows if chosen is None else self.rows[chosen]


def match(base: Rows, other: Rows, options: ReadOptions) -> Match:
    if base is other:
        return Match()
    if not options.by_position and base.ids is not None and other.ids is not None:
        return _by_id(base, other, options)
    # Where both have references, comparing those shows whether the order is the same.
    checked = "prediction" in base.columns and "reference" in other.columns
    if not (options.by_position or checked) and base.possible_ids and other.possible_ids:
        lacking, partner = (base, other) if base.ids is None else (other, base)
        by_position = ", or give --by-position if the rows are in the same order" if len(base) == len(other) else ""
        raise InputError(
            f"{lacking.name} has no known id among {listed(lacking.possible_ids)}, so its rows cannot be matched with "
            f"those of {partner.name}. Name the ids with --id-column{by_position}."
        )
    if len(base) != len(other):
        raise InputError(
            f"{other.name} has {len(other):,} rows and {base.name} has {len(base):,}. Without ids on both sides, "
            f"rows are joined by position and the counts must be equal.{_length_hint(base, other)}"
        )
    return Match()


def _length_hint(base: Rows, other: Rows) -> str:
    shorter, longer = sorted((base, other), key=len)
    column = next(iter(longer.columns.values()))
    empty = blank(column) if column.type == TEXT else np.diff(bounds_of(column)) == 0
    if empty.any():
        first = len(shorter) if empty[len(shorter) :].all() else empty.argmax()
        return f" An empty line is a row, and row {first + 1} of {longer.name} is empty."
    if "reference" in base.columns and len(base.columns["reference"][0]) == len(other) > 1:
        return " Give a list of references for each row, not a list of rows for each reference."
    return " Look for a lost row, a title, or a line break inside a text."


def _by_id(base: Rows, other: Rows, options: ReadOptions) -> Match:
    _check_same_kind(base, other, options)
    ours = base.columns["id"]
    theirs = other.columns["id"]
    if ours.equals(theirs):
        return Match()
    rows = positions(ours, theirs)
    missing = np.flatnonzero(rows < 0)
    shared = len(ours) - len(missing)
    found = Match(rows, len(missing), len(theirs) - shared)
    if not (found.missing or found.extra) or (shared and options.unmatched != "refuse"):
        return found
    unused = np.ones(len(theirs), np.bool_)
    unused[rows[rows >= 0]] = False
    alone = [
        f"{len(lone):,} only in {holder.name} ({examples(holder.columns['id'], lone)})"
        for holder, lone in ((base, missing), (other, np.flatnonzero(unused)))
        if len(lone)
    ]
    fix = (
        "Give --unmatched shared to score the shared ids, or --unmatched empty to score missing predictions as empty."
        if shared
        else "Ids are compared as text, so 007 is not 7. Name other ids with --id-column"
        + (", or give --by-position if the rows are in the same order." if len(ours) == len(theirs) else ".")
    )
    raise InputError(f"The ids of {other.name} do not match: {shared:,} are shared, {' and '.join(alone)}. {fix}")


def _check_same_kind(base: Rows, other: Rows, options: ReadOptions) -> None:
    """`id` may count one file's rows while both files have a `study_id`, and the numbers could still match."""
    ours = base.chosen["id"][0][0]
    theirs = other.chosen["id"][0][0]
    if options.id_column is None and plain(ours) != plain(theirs):
        for holder, own, name in ((base, ours, theirs), (other, theirs, ours)):
            if plain(name) != "id" and matching(holder.names, name):
                raise InputError(f"{holder.name} could be joined on {own} or on {name}. Choose with --id-column.")
