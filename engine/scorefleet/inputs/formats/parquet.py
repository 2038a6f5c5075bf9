"""Parquet. All but the cells is known from a file's footer."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from scorefleet.inputs import arrays
from scorefleet.inputs.files import File, Handle
from scorefleet.inputs.formats.arrow import SchemaReader, decoded
from scorefleet.inputs.formats.reader import Counted, runs

_PAGE_BUFFER_BYTES = 4 << 20
_USUAL_FOOTER_BYTES = 16 << 10
_TRAILER_BYTES = 8
"""The footer's length and the format's mark, four bytes each."""


class ParquetReader(SchemaReader):
    handle: Handle

    def __init__(self, file: File) -> None:
        super().__init__(file.name)
        self.handle = Handle(file)
        self._footer = _footer(self.handle)
        self._parquet: pq.ParquetFile | None = None
        parquet = self._opened()
        self.schema = parquet.schema_arrow
        metadata = parquet.metadata
        self._group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._pairs = metadata.metadata

    def _opened(self) -> pq.ParquetFile:
        if self._parquet is None:
            # With a buffer, a row group is read a page at a time, however large it is.
            self._parquet = pq.ParquetFile(
                self.handle.source,
                metadata=pq.read_metadata(pa.BufferReader(self._footer)),
                buffer_size=_PAGE_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
        return self._parquet

    @property
    def fingerprint(self) -> str:
        return self.handle.stamp and f"{self.handle.stamp} {xxhash.xxh3_64_hexdigest(self._footer)}"

    def close(self) -> None:
        super().close()
        self._parquet = None

    def partitions(self) -> list[tuple[int, int]]:
        """Runs of row groups that fill a batch."""
        return [(start, stop) for start, stop, _ in runs(self._group_rows, arrays.BATCH_ROWS)]

    def counted(self) -> list[Counted]:
        return list(runs(self._group_rows, arrays.BATCH_ROWS // 16))

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterator[pa.RecordBatch]:
        size = self.batch_rows or arrays.BATCH_ROWS
        return self._opened().iter_batches(size, range(start, stop), wanted, self.use_threads)

    def metadata(self) -> dict[str, str]:
        pairs = decoded(self._pairs)
        pairs.pop("ARROW:schema", None)
        return pairs


def _footer(handle: Handle) -> bytes:
    """With its trailer. Arrow refuses what this gives for a file that is not Parquet."""
    size = handle.size
    tail = handle.read(max(size - _USUAL_FOOTER_BYTES, 0), size)
    length = int.from_bytes(tail[-_TRAILER_BYTES:-4], "little") + _TRAILER_BYTES
    if len(tail) < length <= size and tail.endswith(b"PAR1"):
        return handle.read(size - length, size)
    return tail[-length:]
