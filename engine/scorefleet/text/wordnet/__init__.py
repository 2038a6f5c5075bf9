"""WordNet 3.0's synonyms as nltk gives them, from the table in this folder. Its terms are in NOTICE."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scorefleet.columns import arrow_of, scalar_of
from scorefleet.inputs.arrays import hashes_of

TABLE = Path(__file__).with_name("synonyms.parquet")


@cache
def _table() -> tuple[np.ndarray, np.ndarray, pa.Table]:
    """The forms' hashes in sorted order, the row of each, and the table."""
    with pq.ParquetFile(TABLE) as file:
        table = file.read(use_threads=False).combine_chunks()
    hashes = hashes_of(table["form"].chunk(0))
    rows = hashes.argsort()
    return hashes[rows], rows, table


def synonyms(words: pa.Array) -> pa.Array:
    """For each lower-case word, the other lower-case, one-word lemmas of nltk's synsets for it, joined by spaces."""
    hashes, rows, table = _table()
    nearest = table.take(arrow_of(rows[hashes[:-1].searchsorted(hashes_of(words))]))
    return pc.if_else(pc.equal(nearest["form"], words), nearest["synonyms"], scalar_of("")).combine_chunks()
