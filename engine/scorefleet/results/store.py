"""Results addressed by content: one file is one system's statistics for one metric on one shard."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from scorefleet.columns import digest, matrix_column, matrix_of
from scorefleet.files import replacing


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key[2:]}.arrow"

    def get(self, key: str) -> np.ndarray | None:
        """None if the result is missing or damaged. Either way it is worked out again."""
        try:
            table = pa.ipc.open_file(self._path(key).read_bytes()).read_all()
            table.validate(full=True)
            statistics = matrix_of(table["statistics"])
            return statistics if table.schema.metadata == {b"digest": digest(key, statistics).encode()} else None
        except (OSError, KeyError, pa.ArrowException):
            return None

    def put(self, key: str, statistics: np.ndarray) -> None:
        table = pa.table({"statistics": matrix_column(statistics)}, metadata={"digest": digest(key, statistics)})
        # The digest catches what a power cut leaves behind, so no shard waits for the disk.
        with replacing(self._path(key), durable=False) as draft, pa.ipc.new_file(str(draft), table.schema) as file:
            file.write_table(table)
