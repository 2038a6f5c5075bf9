"""One input, read into contiguous columns."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import mask_of, scalar_of
from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs import arrays
from scorefleet.inputs.cells import Place, is_one_string, labels, single_texts, texts
from scorefleet.inputs.files import locate
from scorefleet.inputs.ids import check_ids
from scorefleet.inputs.names import kind_of, listed, matching
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.read import open_file, open_memory
from scorefleet.inputs.roles import SECTIONS, Chooser
from scorefleet.inputs.sheet import BARE, Cells, Sheet

log = logging.getLogger(__name__)


@dataclass
class Side:
    name: str
    """What messages call it."""
    columns: dict[str, pa.Array]
    """By role: any of prediction, reference, source, id and extra."""
    chosen: dict[str, list[str]] = field(default_factory=dict)
    """The names that each role's column was made from."""
    names: list[str] = field(default_factory=list)
    address: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    has_references: bool = True

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def ids(self) -> pa.Array | None:
        return self.columns.get("id")

    @property
    def unexplained(self) -> list[str]:
        """The columns that are not known to be text. Any of them could be an id."""
        used = {name for role, names in self.chosen.items() if role not in ("id", "extra") for name in names}
        return [name for name in self.names if name not in used and kind_of(name) in (None, "id")]

    @cached_property
    def record(self) -> dict[str, str] | None:
        """Where it is and what was read, for a manifest."""
        if self.address is None:
            return None
        parts = [part for role in sorted(self.columns) if role != "extra" for part in (role, self.columns[role])]
        return {"path": self.address, "hash": digest(*parts)}


def is_path(given: Any) -> bool:
    return isinstance(given, str) or hasattr(given, "__fspath__")


def read_side(
    given: Any,
    roles: tuple[str, ...],
    name: str,
    options: ReadOptions,
    extra: str | None = None,
    alone: bool = True,
    optional: bool = False,
) -> Side:
    """`name` is for an input in memory, and `extra` is one more column to read.

    If no other input has references (`alone`), a row's only reference is kept even if it is blank.
    """
    alone = alone and not options.drop_unreferenced
    if isinstance(given, pa.ChunkedArray) and given.num_chunks == 1:
        given = given.chunk(0)
    if len(roles) == 1 and extra is None and _is_column(given):
        return Side(name, {roles[0]: _convert(roles[0], [given], [Place(name)], alone)})
    if not is_path(given):
        sheet = open_memory(given, name, options)
        return _read(sheet, _roles(sheet, roles, options, optional), name, options, extra, alone)
    file = locate(given, name)
    # An empty cell is how CSV writes a null.
    alone = alone and (file.format or options.input_format) not in ("csv", "tsv")
    sheet = open_file(file, options)
    side = _read(sheet, _roles(sheet, roles, options, optional), file.name, options, extra, alone)
    side.address = file.address
    if used := [_use(role, names) for role, names in side.chosen.items() if names != [BARE] and role != "extra"]:
        kinds = {kind_of(column) for column in side.names}
        whole = kind_of(side.chosen.get("reference", [""])[0]) == "text" and kinds & set(SECTIONS)
        log.info("%s: %s.%s", side.name, ", ".join(used), " --section scores its sections instead." if whole else "")
    return side


def _roles(sheet: Sheet, roles: tuple[str, ...], options: ReadOptions, optional: bool) -> tuple[str, ...]:
    kinds = set(map(kind_of, sheet.names))
    found = kinds & {"reference", "numbered reference"} or ("prediction" in kinds and kinds & {"text", *SECTIONS})
    return roles[:1] if optional and not found and not options.reference_column else roles


def _is_column(given: Any) -> bool:
    """Training loops pass these at every step, so they take the shortest way."""
    if isinstance(given, pa.Array):
        return len(given) > 0
    return isinstance(given, list | tuple) and len(given) > 0 and isinstance(given[0], str | list)


def _use(role: str, names: list[str]) -> str:
    return f"{role} from {' and '.join(map(repr, names))}"


def _read(
    sheet: Sheet, roles: tuple[str, ...], name: str, options: ReadOptions, extra: str | None, alone: bool
) -> Side:
    chosen = Chooser(sheet.names, name, options).choose(roles)
    if extra is not None:
        chosen["extra"] = matching(sheet.names, extra)[:1]
        if not chosen["extra"]:
            others = listed(column for column in sheet.names if column != BARE) or "none"
            raise InputError(f"{name} has no column {extra}. Its named columns are: {others}.")
    wanted = list(dict.fromkeys(column for columns in chosen.values() for column in columns))
    builders: dict[str, arrays.Builder] = defaultdict(arrays.Builder)
    read, kept, splits = 0, 0, set()
    for batch in sheet.batches(wanted):
        if not len(batch[0]):
            continue
        cells, columns = dict(zip(wanted, batch, strict=True)), {}
        for role, names in list(chosen.items()):
            places = [Place(name, None if column == BARE else listed([column]), read) for column in names]
            try:
                columns[role] = _convert(role, [cells[column] for column in names], places, alone)
            except InputError as error:
                if role != "source" or role in roles or options.source_column:
                    raise
                log.info("No sources are read. %s", error)
                del chosen[role]  # A column that is only called `source` need not hold texts.
                builders.pop(role, None)
        rows = None
        if (split := columns.pop("split", None)) is not None:
            splits.update(split.unique()[:20].to_pylist())
            rows = np.flatnonzero(mask_of(pc.equal(split, scalar_of(str(options.split)))))
        for role, column in columns.items():
            builders[role].append(arrays.take(column, rows))
        read, kept = read + len(batch[0]), kept + len(batch[0] if rows is None else rows)
    if not read:
        raise InputError(f"{name} has no rows. Give at least one.")
    if not kept:
        raise InputError(f"{name} has no split {options.split}. Give --split one of {listed(sorted(splits))}.")
    name += f" (split {options.split})" if kept < read else ""
    side = Side(name, {role: builder.finish() for role, builder in builders.items()}, chosen, sheet.names)
    side.metadata = sheet.metadata
    if side.ids is not None:
        try:
            check_ids(side.ids, name)
        except InputError:
            if not options.by_position:
                raise
            del side.columns["id"], chosen["id"]
    return side


def _convert(role: str, cells: list[Cells], places: list[Place], alone: bool) -> pa.Array:
    if role in ("id", "split", "extra"):
        return labels(cells[0], places[0])
    if len(cells) > 1 and kind_of(places[0].column or "") in SECTIONS and kind_of(places[1].column or "") in SECTIONS:
        cells = [arrays.joined(list(map(single_texts, cells, places)))]
    if role == "reference" and alone and len(places) == 1 and kind_of(places[0].column or "") not in SECTIONS:
        return arrays.without_blanks(texts(cells[0], places[0]), lambda row: is_one_string(cells[0][row]))
    if role == "reference":
        return arrays.side_by_side(list(map(arrays.without_blanks, map(texts, cells, places))))
    return single_texts(cells[0], places[0])
