"""Parquet. All but the cells is known from a file's footer."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from scorefleet.inputs import arrays
from scorefleet.inputs.files import File
from scorefleet.inputs.formats.arrow import SchemaReader, decoded
from scorefleet.inputs.formats.reader import Batch, Counted, runs

_PAGE_BUFFER_BYTES = 4 << 20
_USUAL_FOOTER_BYTES = 16 << 10
_TRAILER_BYTES = 8
"""The footer's length and the format's mark, four bytes each."""


class ParquetReader(SchemaReader):
    def __init__(self, file: File) -> None:
        super().__init__(file.name)
        self._file = file
        self.fingerprint, parquet = self._open()
        self.schema = parquet.schema_arrow
        metadata = parquet.metadata
        self._group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._pairs = metadata.metadata

    def _open(self) -> tuple[str, pq.ParquetFile]:
        """The fingerprint is of the very bytes by which the cells are then found."""
        source = self._file.random_access()
        footer = _footer(source)
        metadata = pq.read_metadata(pa.BufferReader(footer))
        # With a buffer, a row group is read a page at a time, however large it is.
        self._parquet: pq.ParquetFile | None = pq.ParquetFile(
            source, metadata=metadata, buffer_size=_PAGE_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        return f"{self._file.stamp(source)} {xxhash.xxh3_64_hexdigest(footer)}", self._parquet

    def close(self) -> None:
        self._parquet = None

    def _opened(self) -> pq.ParquetFile:
        if self._parquet is None and self._open()[0] != self.fingerprint:
            self.close()
            raise self._file.changed()
        return self._parquet

    def partitions(self) -> list[tuple[int, int]]:
        """Runs of row groups that fill a batch."""
        return [(start, stop) for start, stop, _ in runs(self._group_rows, arrays.BATCH_ROWS)]

    def counted(self) -> list[Counted]:
        return [Counted(*run, self.fingerprint) for run in runs(self._group_rows, arrays.BATCH_ROWS // 16)]

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        return self._opened().iter_batches(arrays.BATCH_ROWS, range(start, stop), wanted)

    def small_batches(self, wanted: list[str], start: int, stop: int, size: int) -> Iterator[Batch]:
        batches = self._opened().iter_batches(size, range(start, stop), self._present(wanted), use_threads=False)
        return self._columns(batches, wanted)

    def metadata(self) -> dict[str, str]:
        pairs = decoded(self._pairs)
        pairs.pop("ARROW:schema", None)
        return pairs


def _footer(source: pa.NativeFile) -> bytes:
    """With its trailer. Arrow refuses what this gives for a file that is not Parquet."""
    size = source.size()
    tail = source.read_at(min(size, _USUAL_FOOTER_BYTES), max(size - _USUAL_FOOTER_BYTES, 0))
    length = int.from_bytes(tail[-_TRAILER_BYTES:-4], "little") + _TRAILER_BYTES
    if len(tail) < length <= size and tail.endswith(b"PAR1"):
        return source.read_at(length, size - length)
    return tail[-length:]
