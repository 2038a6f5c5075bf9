"""The layouts of lists and dicts, from JSON or from the caller."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from scorefleet.errors import InputError
from scorefleet.inputs.formats.reader import Batch, Reader
from scorefleet.inputs.names import is_known, kind_of, listed, matching
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import UNNAMED, Layout

LAYOUT_KEY = "scorefleet.layout"
"""In a corpus's metadata, it is `coco` where the references are in COCO's caption layout."""

_MOST_COLUMNS = 1000
_USUAL_SPLITS = {"train", "val", "valid", "validate", "validation", "dev", "test"}


class _Columns(NamedTuple):
    names: list[str]
    cells: Callable[[str], Sequence[Any]]


class ObjectReader(Reader):
    """Its layout is a `shape`, which may lie `under` one key of the object: the only table, or a `split`."""

    def __init__(self, value: Any, name: str) -> None:
        super().__init__(name)
        self._value = value

    def find_layout(self, options: ReadOptions, roles: Sequence[str]) -> Layout:
        value = self._value
        if isinstance(value, list | tuple):
            return {"shape": _shape_of_list(value)}
        if not isinstance(value, Mapping):
            raise InputError(f"{self.name} holds a single value. Give a list of texts or records, or texts by id.")
        if _is_records(value.get("annotations")) and "caption" in value["annotations"][0]:
            return {"shape": "coco"}
        if _is_captions_by_id(value, options):
            return {"shape": "captions by id"}
        tables = _tables_in(value)
        if not tables:
            return {"shape": _shape_of_mapping(value, options)}
        chosen = matching(tables, options.split)
        if len(chosen) == 1:
            return {"shape": _shape_of_list(tables[chosen[0]]), "under": "split", "split": options.split}
        if len(tables) > 1:
            raise InputError(f"{self.name} has the splits {listed(tables)}. Choose one with --split.")
        return {"shape": _shape_of_list(*tables.values()), "under": "only table"}

    @cached_property
    def _columns(self) -> _Columns:
        value = self._value
        split = self.layout.get("split")
        if "under" in self.layout:
            tables = _tables_in(value)
            value = tables[matching(tables, split)[0] if split is not None else next(iter(tables))]
        columns = _SHAPES[self.layout["shape"]](value, self.name)
        if split is None:
            return columns
        rows = len(columns.cells(columns.names[0])) if columns.names else 0
        others = [name for name in columns.names if kind_of(name) != "split"]
        return _with_column(columns._replace(names=others), "split", [split] * rows)

    def names(self) -> list[str]:
        return self._columns.names

    def batches(self, wanted: list[str], start: int, stop: int) -> Iterator[Batch]:
        yield [self._columns.cells(name) for name in wanted]

    def metadata(self) -> dict[str, str]:
        return {LAYOUT_KEY: "coco"} if self.layout["shape"] == "coco" else {}


def keys_of(records: Sequence[Any], name: str, start: int = 0) -> list[str]:
    """`start` is the number of rows before these."""
    for row, record in enumerate(records, start + 1):
        if not isinstance(record, dict | Mapping):
            raise InputError(f"{name}, row {row}, is not a record as the others are. Correct or remove it.")
    return [key for key in dict.fromkeys(chain.from_iterable(records)) if isinstance(key, str)]


def _is_records(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)


def _tables_in(value: Mapping[Any, Any]) -> dict[str, Sequence[Any]]:
    return {str(key): rows for key, rows in value.items() if _is_records(rows)}


def _shape_of_list(rows: Sequence[Any]) -> str:
    if not _is_records(rows):
        return "texts"
    # A training loop may write a record a batch, with a list in each field.
    first = {key: cell for key, cell in rows[0].items() if isinstance(key, str)}
    lists = {kind_of(key) for key, cell in first.items() if isinstance(cell, list) and not _is_records(cell)}
    has_own_id = any(kind_of(key) == "id" for key, cell in first.items() if not isinstance(cell, list))
    is_lm_eval = "filtered_resps" in first
    return "batches" if {"prediction", "reference"} <= lists and not (has_own_id or is_lm_eval) else "records"


def _is_captions_by_id(value: Mapping[Any, Any], options: ReadOptions) -> bool:
    """pycocoevalcap's `{id: [{"caption": text}]}`, whose records may repeat the id."""
    if not all(_is_records(rows) and "caption" in rows[0] for rows in value.values()):
        return False
    if all(str(rows[0].get("image_id")) == str(key) for key, rows in value.items()):
        return True
    is_split = any(str(key).lower() in _USUAL_SPLITS or key == options.split for key in value)
    is_wrapper = len(value) == 1 and len(next(iter(value.values()))) > 1
    return not is_split and not is_wrapper and all(len(rows[0]) == 1 for rows in value.values())


def _shape_of_mapping(value: Mapping[Any, Any], options: ReadOptions) -> str:
    known = [key for key in islice(value, _MOST_COLUMNS) if isinstance(key, str) and is_known(key, options)]
    if not known:
        return "fields by id" if _is_records(list(islice(value.values(), 1))) else "texts by id"
    if all(isinstance(value[key], list | tuple) for key in known):
        return "columns"
    return "columns by index" if all(isinstance(cells, Mapping) for cells in value.values()) else "one record"


def _records(records: Sequence[Any], name: str) -> _Columns:
    return _Columns(keys_of(records, name), lambda key: [record.get(key) for record in records])


def _columns(columns: Mapping[Any, Any], name: str) -> _Columns:
    lists = {str(key): cells for key, cells in columns.items() if isinstance(cells, list | tuple)}
    lengths = set(map(len, lists.values()))
    if len(lengths) > 1:
        raise InputError(f"{name} has columns of unequal lengths ({listed(lists)}). Give each one item a row.")
    return _Columns(list(lists), lambda key: lists[key] if key in lists else [None] * max(lengths))


def _batches(batches: Sequence[Any], name: str) -> _Columns:
    keys_of(batches, name)
    first = {key: cells for key, cells in batches[0].items() if isinstance(key, str) and isinstance(cells, list)}
    size = next(len(cells) for key, cells in first.items() if kind_of(key) == "prediction")
    columns: dict[str, list[Any]] = {key: [] for key, cells in first.items() if kind_of(key) or len(cells) == size}
    for number, batch in enumerate(batches, 1):
        lists = [batch.get(key) for key in columns]
        if not all(isinstance(cells, list) and len(cells) == len(lists[0]) for cells in lists):
            raise InputError(
                f"{name}, record {number}, has lists of unequal lengths. If a record is a batch, give each field one "
                "item a row. If it is one row, in sentences or words, give it an id."
            )
        for column, cells in zip(columns.values(), lists, strict=True):
            column += cells
    return _columns(columns, name)


def _coco(value: Mapping[Any, Any], name: str) -> _Columns:
    annotations = _records(value["annotations"], name)
    captions: dict[str, list[Any]] = {}
    for image, caption in zip(annotations.cells("image_id"), annotations.cells("caption"), strict=True):
        captions.setdefault("" if image is None else str(image), []).append(caption)
    return _columns({"image_id": list(captions), "caption": list(captions.values())}, name)


def _captions_by_id(value: Mapping[Any, Any], name: str) -> _Columns:
    captions = [_records(rows, name).cells("caption") for rows in value.values()]
    return _columns({"id": list(value), "caption": captions}, name)


def _columns_by_index(value: Mapping[Any, Any], name: str) -> _Columns:
    """pandas' `{column: {index: cell}}`."""
    index = list(dict.fromkeys(chain.from_iterable(value.values())))
    columns = {key: [cells.get(row) for row in index] for key, cells in value.items()}
    return _keyed(index, _columns(columns, name))


def _keyed(keys: list[Any], fields: _Columns) -> _Columns:
    """The keys are the column `id`, or `key` where the records have their own ids and the keys only count them."""
    own = [name for name in fields.names if kind_of(name) == "id"]
    counting = list(map(str, keys)) == list(map(str, range(len(keys))))
    return _with_column(fields, "key" if matching(own, "id") or (own and counting) else "id", keys)


def _with_column(columns: _Columns, name: str, cells: Sequence[Any]) -> _Columns:
    names = list(dict.fromkeys([*columns.names, name] if name == "split" else [name, *columns.names]))
    return _Columns(names, lambda key: cells if key == name else columns.cells(key))


_SHAPES: dict[str, Callable[[Any, str], _Columns]] = {
    "texts": lambda texts, name: _columns({UNNAMED: texts}, name),
    "records": _records,
    "one record": lambda record, name: _records([record], name),
    "batches": _batches,
    "columns": _columns,
    "columns by index": _columns_by_index,
    "coco": _coco,
    "captions by id": _captions_by_id,
    "texts by id": lambda texts, name: _columns({"id": list(texts), UNNAMED: list(texts.values())}, name),
    "fields by id": lambda records, name: _keyed(list(records), _records(list(records.values()), name)),
}
