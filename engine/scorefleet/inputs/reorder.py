"""Puts a column in another input's order, however large it is."""

import tempfile
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of
from scorefleet.errors import ScorefleetError
from scorefleet.inputs.arrays import BATCH_ROWS, build, take

MOST_BYTES_FETCHED = 4 << 30
"""Fetching rows from a mapped file takes a fifth of the time of sorting them, but only while memory can hold it."""

_SETTINGS: dict[str, Any] = {
    "memory_limit": "1GB",
    "threads": 2,  # Each needs its own share of that memory.
    "arrow_large_buffer_size": True,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def reordered(column: pa.Array, rows: np.ndarray | None) -> pa.Array:
    """As `take`, for rows of which none comes twice."""
    if rows is None or column.nbytes <= MOST_BYTES_FETCHED:
        return take(column, rows)
    is_there = rows >= 0
    wanted = rows[is_there]
    if (wanted[1:] > wanted[:-1]).all():
        return take(column, rows)
    places = np.full(len(column), -1)
    places[wanted] = np.arange(len(wanted))
    found = _sorted(pa.table({"place": arrow_of(places), "cell": column}))
    return found if is_there.all() else take(found, np.where(is_there, is_there.cumsum() - 1, -1))


def _sorted(table: pa.Table) -> pa.Array:
    """By DuckDB, whose sort spills."""
    import duckdb

    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            duckdb.connect(config=_SETTINGS | {"temp_directory": folder}) as db,
        ):
            db.execute("SET enable_progress_bar = false")
            db.register("cells", table.to_reader(BATCH_ROWS))
            batches = db.sql("SELECT cell FROM cells WHERE place >= 0 ORDER BY place").to_arrow_reader(BATCH_ROWS)
            return build(batch["cell"].cast(table["cell"].type) for batch in batches)
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        fix = "Set TMPDIR to a disk with room, or sort the files alike."
        raise ScorefleetError(f"Cannot sort the rows by id in {tempfile.gettempdir()}. {fix}") from error
