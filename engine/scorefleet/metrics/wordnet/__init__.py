"""WordNet 3.0's synonyms as nltk gives them, from the table in this folder. Its terms are in NOTICE."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scorefleet.columns import arrow_of, texts_of
from scorefleet_kernels.lexical.texts import Texts, hash_texts

TABLE = Path(__file__).with_name("synonyms.parquet")


@cache
def _table() -> tuple[np.ndarray, np.ndarray, pa.Table]:
    """The forms' hashes in sorted order, the row of each, and the table."""
    with pq.ParquetFile(TABLE) as file:
        table = file.read(use_threads=False).combine_chunks()
    hashes = hash_texts(texts_of(table["form"].chunk(0)))
    return hashes[rows := hashes.argsort()], rows, table


def synonyms(words: list[str]) -> list[list[str]]:
    """For each lower-case word, the other lower-case, one-word lemmas of the synsets that nltk finds for it."""
    hashes, rows, table = _table()
    nearest = table.take(arrow_of(rows[hashes[:-1].searchsorted(hash_texts(Texts.of_strings(words)))]))
    found = zip(words, nearest["form"].to_pylist(), nearest["synonyms"].to_pylist(), strict=True)
    return [joined.split() if form == word else [] for word, form, joined in found]
