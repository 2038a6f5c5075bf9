"""The plans that an origin of version 0.2.0 could have had. It recorded none, so its hash tells which is right."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from scorefleet.errors import InputError
from scorefleet.inputs.decide import plan_of
from scorefleet.inputs.formats.csv import csv_layout
from scorefleet.inputs.names import SECTIONS, kind_of, matching
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.inputs.paths import parse_name
from scorefleet.inputs.plan import UNNAMED, Column, Layout, Plan
from scorefleet.inputs.table import Table


def possible_plans(path: str, roles: Sequence[str], options: ReadOptions, alone: bool) -> Iterator[tuple[Table, Plan]]:
    """The likeliest first."""
    for table in _tables(path, roles, options):
        with suppress(InputError):
            choices = {role: _texts(table.names, role, options) for role in roles}
            choices.setdefault("source", [*_texts(table.names, "source", options, general=False), []])
            ids = matching(table.names, options.id_column) + _of(table.names, "id")
            choices["id"] = [*([name] for name in ids), []]
            choices["split"] = [_of(table.names, "split")[:1] if options.split is not None else []]
            for choice in product(*choices.values()):
                pairs = zip(choices, choice, strict=True)
                columns: dict[str, list[Column]] = {role: [(name,) for name in names] for role, names in pairs if names}
                yield table, plan_of(table, columns, options, alone)


def _tables(path: str, roles: Sequence[str], options: ReadOptions) -> Iterator[Table]:
    """The file as it is laid out today, and then as its suffix alone says, with any first line for a header or none."""
    with suppress(InputError):
        yield Table.find(Location(path), "an input", replace(options, plain_lines=True), roles)
    form = parse_name(path).format or options.input_format or "text"
    delimiter = options.delimiter or {"csv": ",", "tsv": "\t"}.get(form, "")
    layouts: dict[str, list[Layout]] = {
        "csv": [csv_layout(delimiter, line, options) for line in (0, 1)],
        "tsv": [csv_layout(delimiter, line, options) for line in (0, 1)],
        "jsonl": [{"shape": "texts"}],
        "json": [{"shape": "texts by id"}, {"shape": "fields by id"}, {"shape": "records"}],
    }
    for layout in layouts.get(form, []):
        table = Table.of(Plan(path, form, options.encoding, layout, {}))
        with suppress(InputError, LookupError, TypeError, AttributeError):
            if table.names:
                yield table


def _of(names: list[str], *kinds: str) -> list[str]:
    return [name for kind in kinds for name in names if kind_of(name) == kind]


def _texts(names: list[str], role: str, options: ReadOptions, general: bool = True) -> list[list[str]]:
    if UNNAMED in names:
        return [[UNNAMED]] if general else []
    wanted = getattr(options, f"{role}_column")
    if wanted is not None:
        return [matching(names, wanted)]
    choices = [[name] for name in _of(names, role)]
    if role == "reference":
        # Only the first rows of JSON Lines were searched for names, so the last references may not have been read.
        numbered = _of(names, "numbered reference")
        counts = range(len(numbered), -1, -1)
        choices = [own + numbered[:count] for own in [*choices, []] for count in counts if own or count]
    if general:
        choices += [[name] for name in _of(names, "text")]
        choices += map(list, product(*(_of(names, section) for section in SECTIONS)))
        choices += [[name] for name in _of(names, *SECTIONS)]
    return choices
