"""Parquet and Arrow files."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from scorefleet.inputs.arrays import BATCH_ROWS, spans
from scorefleet.inputs.files import File
from scorefleet.inputs.sheet import Sheet


def _from_batches(schema: pa.Schema, read: Callable[[list[str]], Iterable[pa.RecordBatch]]) -> Sheet:
    def batches(wanted: list[str]) -> Iterator[list[pa.Array]]:
        for batch in read(wanted):
            for span in spans(len(batch)):
                yield [batch[name][span] for name in wanted]

    pairs = (schema.metadata or {}).items()
    metadata = {key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs}
    return Sheet(schema.names, batches, metadata)


def read_parquet(file: File) -> Sheet:
    import pyarrow.parquet as pq

    # With a buffer, a row group is read a page at a time, however large it is.
    parquet = pq.ParquetFile(
        file.random_access(), buffer_size=4 << 20, pre_buffer=False, page_checksum_verification=True
    )
    pairs = {key: value for key, value in (parquet.metadata.metadata or {}).items() if key != b"ARROW:schema"}
    schema = parquet.schema_arrow.with_metadata(pairs)
    return _from_batches(schema, lambda wanted: parquet.iter_batches(BATCH_ROWS, columns=wanted))


def read_arrow(file: File) -> Sheet:
    content = pa.py_buffer(file.content())
    if content[:6].to_pybytes() == b"ARROW1":
        reader = pa.ipc.open_file(content)
        return _from_batches(reader.schema, lambda _: map(reader.get_batch, range(reader.num_record_batches)))
    stream = pa.ipc.open_stream(content)
    return _from_batches(stream.schema, lambda _: stream)
