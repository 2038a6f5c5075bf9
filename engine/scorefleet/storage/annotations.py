"""The references' annotations that a sweep keeps on disk, so that a pass in a new process need not make them again.

Vectors say much of their texts. So only their owner can read them, and they never go to an object store: a run
directory that is not on this machine has them in the user's cache.
"""

import math
import secrets
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from scorefleet.files import cache_folder, replacing
from scorefleet.hashing import digest
from scorefleet.models.annotation_cache import AnnotationCache, Annotations, joined
from scorefleet.storage.folder import Folder

_FILE_BYTES = 64 << 20
_HASH_COLUMN = "text_hash"
_CHECKSUM_BYTES = 32


class KeptAnnotations:
    """A folder for each annotator's identity. A file is an Arrow stream, and then a hash of it."""

    def __init__(self, run: Folder) -> None:
        self._root = run.local / "annotations" if run.local else cache_folder() / "annotations" / digest(run.name)
        self._mapped = AnnotationCache(math.inf)
        self._opened: set[str] = set()
        self._unwritten: dict[str, dict[bytes, Annotations]] = defaultdict(dict)

    def get(self, identity: str, hashes: Sequence[bytes]) -> Annotations | None:
        if identity not in self._opened:
            self._opened.add(identity)
            for file in sorted((self._root / identity).glob("*.arrow")):
                self._open(identity, file)
        return self._mapped.get(identity, hashes)

    def put(self, identity: str, annotations: Annotations) -> None:
        unwritten = self._unwritten[identity]
        unwritten[b"".join(sorted(annotations.hashes))] = annotations  # Neighbouring tasks may send the same ones.
        if sum(part.table.nbytes for part in unwritten.values()) > _FILE_BYTES:
            self._write(identity)

    def flush(self) -> None:
        for identity in list(self._unwritten):
            self._write(identity)

    def remove(self) -> int:
        """Deletes them all, and returns their size in bytes. A sweep that has them open goes on."""
        size = sum(file.stat().st_size for file in self._root.glob("*/*.arrow"))
        shutil.rmtree(self._root, ignore_errors=True)
        return size

    def _write(self, identity: str) -> None:
        hashes, table = joined(list(self._unwritten.pop(identity).values()))
        column = pa.Array.from_buffers(pa.binary(len(hashes[0])), len(hashes), [None, pa.py_buffer(b"".join(hashes))])
        table = table.append_column(_HASH_COLUMN, column)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        stream = sink.getvalue()
        file = self._root / identity / f"{secrets.token_hex(8)}.arrow"
        try:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            file.parent.mkdir(0o700, exist_ok=True)
            with replacing(file, durable=False) as draft:
                draft.touch(0o600)
                with draft.open("wb") as out:
                    out.writelines([stream, _checksum(identity, stream)])
        except FileNotFoundError:  # `prune` has just removed the folder.
            return
        self._open(identity, file)

    def _open(self, identity: str, file: Path) -> None:
        """One that is gone or damaged is passed over, and its texts are annotated again."""
        try:
            with pa.memory_map(str(file)) as source:
                data = source.read_buffer()
        except OSError:
            return
        stream = data[:-_CHECKSUM_BYTES]
        if data.size <= _CHECKSUM_BYTES or data[-_CHECKSUM_BYTES:].to_pybytes() != _checksum(identity, stream):
            file.unlink(missing_ok=True)
            return
        table = pa.ipc.open_stream(stream).read_all()
        self._mapped.put(identity, Annotations(table[_HASH_COLUMN].to_pylist(), table.drop_columns(_HASH_COLUMN)))


def _checksum(identity: str, stream: pa.Buffer) -> bytes:
    return digest(identity, np.frombuffer(stream, np.uint8)).encode()
