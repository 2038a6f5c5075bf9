"""WordNet 3.0's synonyms as nltk gives them, from the table in this folder. Its terms are in NOTICE."""

from bisect import bisect_left
from functools import cache, lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.columns import texts_of

TABLE = Path(__file__).with_name("synonyms.parquet")


class _Strings:
    """A text column as a sequence of bytes, with no object a row."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        data, offsets = texts_of(column.combine_chunks())
        self._data, self._offsets = data.tobytes(), offsets.data

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> bytes:
        return self._data[self._offsets[row] : self._offsets[row + 1]]


@cache
def _table() -> tuple[_Strings, _Strings]:
    """The forms in sorted order, and the synonyms of each, joined by spaces."""
    with pq.ParquetFile(TABLE) as file:
        table = file.read(use_threads=False)
    return _Strings(table["form"]), _Strings(table["synonyms"])


@lru_cache(1 << 18)
def synonyms(word: str) -> tuple[str, ...]:
    """The other lower-case, one-word lemmas of the synsets that nltk finds for a lower-case word."""
    (forms, lists), wanted = _table(), word.encode()
    row = bisect_left(forms, wanted)
    return tuple(lists[row].decode().split()) if row < len(forms) and forms[row] == wanted else ()
