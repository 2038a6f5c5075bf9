"""Parquet and Arrow files, and Arrow tables in memory."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import pyarrow as pa

from scorefleet.inputs import arrays
from scorefleet.inputs.files import File
from scorefleet.inputs.formats.reader import Batch, Reader

_PAGE_BUFFER_BYTES = 4 << 20


def _has_strings(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _has_strings(kind.value_type)
    if kind.num_fields:
        return any(_has_strings(kind.field(place).type) for place in range(kind.num_fields))
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _decoded(pairs: dict[bytes, bytes] | None) -> dict[str, str]:
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in (pairs or {}).items()}


class _SchemaReader(Reader):
    schema: pa.Schema

    @abstractmethod
    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]: ...

    def names(self) -> list[str]:
        return self.schema.names

    def may_hold_text(self, column: str) -> bool:
        return any(_has_strings(field.type) for field in self.schema if field.name == column)

    def batches(self, wanted: list[str], start: int, stop: int) -> Iterator[Batch]:
        present = [name for name in wanted if name in self.schema.names]
        for batch in self._record_batches(present, start, stop):
            columns = [
                batch.column(batch.schema.names.index(name)) if name in present else pa.nulls(len(batch))
                for name in wanted
            ]
            for span in arrays.spans(len(batch)):
                yield [column[span] for column in columns]


class ParquetReader(_SchemaReader):
    def __init__(self, file: File) -> None:
        import pyarrow.parquet as pq

        super().__init__(file.name)
        # With a buffer, a row group is read a page at a time, however large it is.
        self._file = pq.ParquetFile(
            file.random_access(), buffer_size=_PAGE_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        self.schema = self._file.schema_arrow

    def partitions(self) -> list[tuple[int, int]]:
        """Runs of row groups that fill a batch."""
        found = []
        start = rows = 0
        groups = self._file.num_row_groups
        for stop in range(1, groups + 1):
            rows += self._file.metadata.row_group(stop - 1).num_rows
            if rows >= arrays.BATCH_ROWS or stop == groups:
                found.append((start, stop))
                start = stop
                rows = 0
        return found

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        return self._file.iter_batches(arrays.BATCH_ROWS, row_groups=range(start, stop), columns=wanted)

    def metadata(self) -> dict[str, str]:
        pairs = _decoded(self._file.metadata.metadata)
        pairs.pop("ARROW:schema", None)
        return pairs


class ArrowReader(_SchemaReader):
    def __init__(self, file: File) -> None:
        super().__init__(file.name)
        self._content = pa.py_buffer(file.content())
        self._is_stream = self._content[:6].to_pybytes() != b"ARROW1"
        self.schema = (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(self._content).schema

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        if self._is_stream:
            return pa.ipc.open_stream(self._content)
        file = pa.ipc.open_file(self._content)
        return map(file.get_batch, range(file.num_record_batches))

    def metadata(self) -> dict[str, str]:
        return _decoded(self.schema.metadata)


class ArrowTableReader(_SchemaReader):
    def __init__(self, table: pa.Table, name: str) -> None:
        super().__init__(name)
        self._table = table
        self.schema = table.schema

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        return self._table.select([self.schema.names.index(name) for name in wanted]).to_batches()
