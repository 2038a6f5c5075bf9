"""Arrow files, and Arrow tables in memory."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import pyarrow as pa

from scorefleet.inputs import arrays
from scorefleet.inputs.files import File
from scorefleet.inputs.formats.reader import Batch, Reader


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
        return self._columns(self._record_batches(self._present(wanted), start, stop), wanted)

    def _present(self, wanted: list[str]) -> list[str]:
        return [name for name in wanted if name in self.schema.names]

    def _columns(self, batches: Iterable[pa.RecordBatch], wanted: list[str]) -> Iterator[Batch]:
        present = self._present(wanted)
        for batch in batches:
            columns = [
                batch.column(batch.schema.names.index(name)) if name in present else pa.nulls(len(batch))
                for name in wanted
            ]
            for span in arrays.spans(len(batch)):
                yield [column[span] for column in columns]


class ArrowReader(SchemaReader):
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
        return decoded(self.schema.metadata)


class ArrowTableReader(SchemaReader):
    def __init__(self, table: pa.Table, name: str) -> None:
        super().__init__(name)
        self._table = table
        self.schema = table.schema

    def _record_batches(self, wanted: list[str], start: int, stop: int) -> Iterable[pa.RecordBatch]:
        return self._table.select([self.schema.names.index(name) for name in wanted]).to_batches()
