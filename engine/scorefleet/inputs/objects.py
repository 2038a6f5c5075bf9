"""The layouts of lists and dicts, from JSON or from the caller."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any

from scorefleet.errors import InputError
from scorefleet.inputs.names import is_known, kind_of, listed, matching
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.sheet import BARE, Cells, Sheet, bare

_MOST_COLUMNS = 1000


def from_object(value: Any, name: str, options: ReadOptions) -> Sheet:
    if isinstance(value, Mapping):
        return _from_mapping(value, name, options)
    if not isinstance(value, list | tuple):
        raise InputError(f"{name} holds a single value. Give a list of texts or records, or texts by id.")
    if not _is_records(value):
        return bare([value])
    records = _unbatched(value, name)
    return Sheet(keys_of(records, name), lambda wanted: [fields_of(records, wanted, name)])


def keys_of(records: Sequence[Any], name: str) -> list[str]:
    _check_records(records, name, 0)
    return [key for key in dict.fromkeys(chain.from_iterable(records)) if isinstance(key, str)]


def fields_of(records: Sequence[Any], wanted: list[str], name: str, start: int = 0) -> list[Cells]:
    """`start` is the number of rows before these."""
    if wanted == [BARE]:
        return [records]
    _check_records(records, name, start)
    for key in wanted:
        # A row that spells a field another way would otherwise be read as empty.
        for row, record in enumerate(records):
            if key not in record and any(kind_of(other) == kind_of(key) is not None for other in map(str, record)):
                raise InputError(f"{name}, row {start + row + 1}, has another name for {listed([key])}. Use one name.")
    return [[record.get(key) for record in records] for key in wanted]


def _check_records(records: Sequence[Any], name: str, start: int) -> None:
    for row, record in enumerate(records):
        if not isinstance(record, dict | Mapping):
            raise InputError(f"{name}, row {start + row + 1}, is not a record as the others are. Correct or remove it.")


def _is_records(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)


def _unbatched(records: Sequence[Any], name: str) -> Sequence[Any]:
    """A training loop may write a record a batch, with a list in each field."""
    keys = keys_of(records[:1], name)
    lists = [key for key in keys if isinstance(records[0][key], list)]
    kinds = set(map(kind_of, lists))
    if not {"prediction", "reference"} <= kinds or any(kind_of(key) == "id" for key in keys if key not in lists):
        return records
    _check_records(records, name, 0)
    lists = [key for key in lists if kind_of(key) or len(records[0][key]) == len(records[0][lists[0]])]
    rows = []
    for number, batch in enumerate(records, 1):
        columns = [batch.get(key) for key in lists]
        if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
            raise InputError(f"{name}, batch {number}, has lists of unequal lengths. Give each field one item a row.")
        rows += [dict(zip(lists, row, strict=True)) for row in zip(*columns, strict=True)]
    return rows


def _columns(columns: Mapping[str, Sequence[Any]], name: str) -> Sheet:
    if len(set(map(len, columns.values()))) > 1:
        raise InputError(f"{name} has columns of unequal lengths ({listed(columns)}). Give each one item a row.")
    return Sheet(list(columns), lambda wanted: [[columns[key] for key in wanted]])


def _from_mapping(value: Mapping[Any, Any], name: str, options: ReadOptions) -> Sheet:
    if _is_records(value.get("annotations")) and "caption" in value["annotations"][0]:
        captions: dict[str, list[Any]] = {}
        for image, caption in zip(*fields_of(value["annotations"], ["image_id", "caption"], name), strict=True):
            captions.setdefault("" if image is None else str(image), []).append(caption)
        sheet = _columns({"image_id": list(captions), "caption": list(captions.values())}, name)
        return Sheet(sheet.names, sheet.batches, {"scorefleet.layout": "coco"})
    tables = {str(key): rows for key, rows in value.items() if _is_records(rows)}
    by_image = all("caption" in rows[0] and str(rows[0].get("image_id")) == key for key, rows in tables.items())
    if by_image and len(tables) == len(value):  # pycocoevalcap's {id: [{image_id, caption}]}
        texts = [fields_of(rows, ["caption"], name)[0] for rows in tables.values()]
        return _columns({"id": list(value), "caption": texts}, name)
    if tables:
        return _split(tables, name, options)
    known = [key for key in islice(value, _MOST_COLUMNS) if isinstance(key, str) and is_known(key, options)]
    if known and all(isinstance(value[key], list | tuple) for key in known):
        return _columns({str(key): cells for key, cells in value.items() if isinstance(cells, list | tuple)}, name)
    if known and all(isinstance(cells, Mapping) for cells in value.values()):  # pandas' {column: {index: cell}}
        index = list(value[known[0]])
        columns = {str(key): [cells.get(row) for row in index] for key, cells in value.items()}
        return _keyed(index, _columns(columns, name))
    if known:
        return from_object([value], name, options)
    rows = list(value.values())
    if _is_records(rows):
        return _keyed(list(value), Sheet(keys_of(rows, name), lambda keys: [fields_of(rows, keys, name)]))
    return _columns({"id": list(value), BARE: rows}, name)


def _split(tables: dict[str, list[Any]], name: str, options: ReadOptions) -> Sheet:
    chosen = matching(tables, options.split)
    if len(tables) > 1 and len(chosen) != 1:
        raise InputError(f"{name} has the splits {listed(tables)}. Choose one with --split.")
    if not chosen:
        return from_object(next(iter(tables.values())), name, options)
    _check_records(tables[chosen[0]], name, 0)
    return from_object([{**record, "split": options.split} for record in tables[chosen[0]]], name, options)


def _keyed(keys: list[Any], fields: Sheet) -> Sheet:
    """The keys are the column `id`, or `key` where the records have their own ids and the keys only count them."""
    own = [name for name in fields.names if kind_of(name) == "id"]
    counting = list(map(str, keys)) == list(map(str, range(len(keys))))
    column = "key" if matching(own, "id") or (own and counting) else "id"

    def batches(wanted: list[str]) -> list[list[Cells]]:
        others = [name for name in wanted if name != column]
        (cells,) = fields.batches(others)
        columns = dict(zip(others, cells, strict=True)) | {column: keys}
        return [[columns[name] for name in wanted]]

    return Sheet(list(dict.fromkeys([column, *fields.names])), batches)
