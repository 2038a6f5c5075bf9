"""Files that are just long enough to be scored by ranges."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scorefleet.hashing import MOST_ROWS_HASHED_WHOLE

ROWS = MOST_ROWS_HASHED_WHOLE + 8192 + 77
_WORDS = pa.array("no the heart lungs Clear is are normal. effusion size".split())


def texts(seed, rows=ROWS, words=5):
    rng = np.random.default_rng(seed)
    return pc.binary_join_element_wise(*(_WORDS.take(rng.integers(len(_WORDS), size=rows)) for _ in range(words)), " ")


def ids(rows=ROWS):
    return pc.binary_join_element_wise("s", pa.array(np.arange(rows)).cast(pa.string()), "")


def changed(column, row, value):
    return pa.concat_arrays([column[:row], pa.array([value], column.type), column[row + 1 :]])


def write(path, part_rows=None, **columns):
    """A file, or with `part_rows` a folder of parts. Neither parts nor row groups end where blocks do."""
    table = pa.table(columns)
    if part_rows is None:
        pq.write_table(table, path, row_group_size=50_000)
        return path
    path.mkdir()
    for number, start in enumerate(range(0, len(table), part_rows)):
        pq.write_table(table[start : start + part_rows], path / f"part-{number}.parquet")
    return path
