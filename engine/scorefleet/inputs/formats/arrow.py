"""Arrow files, and Arrow tables in memory."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import pyarrow as pa

from scorefleet.inputs import arrays
from scorefleet.inputs.files import File, Handle
from scorefleet.inputs.formats.reader import Batch, Counted, Reader, runs

_FILE_MARK = b"ARROW1"
_LARGEST_BATCH_BYTES = 256 << 20


def _has_strings(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _has_strings(kind.value_type)
    if kind.num_fields:
        return any(_has_strings(kind.field(place).type) for place in range(kind.num_fields))
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(pairs: dict[bytes, bytes] | None) -> dict[str, str]:
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in (pairs or {}).items()}


class SchemaReader(Reader):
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


def arrow_reader(file: File) -> Reader:
    if file.is_read_in_place:
        handle = Handle(file)
        if handle.read(0, len(_FILE_MARK)) == _FILE_MARK:
            reader = ArrowFileReader(handle, file.name)
            if handle.size <= _LARGEST_BATCH_BYTES * reader.batch_count:
                return reader
    return ArrowCopyReader(file)


class ArrowFileReader(SchemaReader):
    """The file format has an index of its batches, so each is read in place."""

    handle: Handle

    def __init__(self, handle: Handle, name: str) -> None:
        super().__init__(name)
        self.handle = handle
        file = pa.ipc.open_file(handle.source)
        self.schema = file.schema
        self.batch_count: int = file.num_record_batches

    def partitions(self) -> list[tuple[int, int]]:
        return [(0, self.batch_count)]

    def counted(self) -> list[Counted]:
        """The index has no counts, so one column is read: one that is not text, if there is any."""
        column = min(self.schema.names, key=self.may_hold_text)
        sizes = list(map(len, self._record_batches([column], 0, self.batch_count)))
        return list(runs(sizes, arrays.BATCH_ROWS // 16))

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        fields = sorted(map(self.schema.names.index, wanted))
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=self.use_threads)
        file = pa.ipc.open_file(self.handle.source, options=options)
        return map(file.get_batch, range(start, stop))

    def metadata(self) -> dict[str, str]:
        return decoded(self.schema.metadata)


class ArrowCopyReader(SchemaReader):
    """For the stream format, a packed file or a huge batch. The copy is mapped, so its batches take no memory."""

    def __init__(self, file: File) -> None:
        super().__init__(file.name)
        self._content = pa.py_buffer(file.content())
        self._is_stream = self._content[:6].to_pybytes() != _FILE_MARK
        self.schema = (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(self._content).schema

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        if self._is_stream:
            return pa.ipc.open_stream(self._content)
        file = pa.ipc.open_file(self._content)
        return map(file.get_batch, range(file.num_record_batches))

    def metadata(self) -> dict[str, str]:
        return decoded(self.schema.metadata)


class ArrowTableReader(SchemaReader):
    def __init__(self, table: pa.Table, name: str) -> None:
        super().__init__(name)
        self._table = table
        self.schema = table.schema

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        return self._table.select([self.schema.names.index(name) for name in wanted]).to_batches()
