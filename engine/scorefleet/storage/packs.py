"""A pack is a file of records, each with its key and a checksum. This is part of the run directory's format.

A closed pack ends with an index: one more record, and then that record's offset. A pack whose writer was killed has
none, and is read through.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from scorefleet.storage.folder import Folder

SUFFIX = ".pack"
FULL_BYTES = 64 << 20
INDEX = np.dtype([("key", "V16"), ("generation", "<u4"), ("offset", "<u8"), ("size", "<u8")])

_MAGIC = b"sfp2"
_HEADER = struct.Struct("<4s16sIQ16s")  # The magic, the key, the generation, the body's size, and a checksum.
_OFFSET = struct.Struct("<Q")
_INDEX_KEY = bytes(16)


class Record(NamedTuple):
    key: bytes
    generation: int
    """Of records with one key, the highest counts. Packs have no order, since any may be joined."""
    body: bytes


class Place(NamedTuple):
    """A line of an index."""

    key: bytes
    generation: int
    offset: int
    size: int


class Layout:
    """Where the records of a pack that is being written lie."""

    def __init__(self) -> None:
        self.size = 0
        self._places: list[Place] = []

    def add(self, record: Record) -> bytes:
        """Returns what is to be written next."""
        data = _header(record) + record.body
        self._places.append(Place(record.key, record.generation, self.size, len(data)))
        self.size += len(data)
        return data

    def ending(self) -> bytes:
        index = Record(_INDEX_KEY, 0, np.array(self._places, INDEX).tobytes())
        return _header(index) + index.body + _OFFSET.pack(self.size)


def body_of(data: bytes, key: bytes, generation: int) -> bytes | None:
    """None if the record is damaged, or is another."""
    body = data[_HEADER.size :]
    return body if data[: _HEADER.size] == _header(Record(key, generation, body)) else None


def read_index(folder: Folder, name: str) -> np.ndarray:
    with folder.open(name) as file:
        end = file.size() - _OFFSET.size
        if end > 0:
            (start,) = _OFFSET.unpack(file.read_at(_OFFSET.size, end))
            body = body_of(file.read_at(end - start, start), _INDEX_KEY, 0) if start < end else None
            if body is not None:
                return np.frombuffer(body, INDEX)
        data = file.read_at(file.size(), 0)
    places = [
        Place(record.key, record.generation, offset, _HEADER.size + len(record.body)) for offset, record in scan(data)
    ]
    return np.array(places, INDEX)


def scan(data: bytes) -> Iterator[tuple[int, Record]]:
    """Each sound record, after its offset. Damage costs only the records that it touches."""
    offset = data.find(_MAGIC)
    while 0 <= offset <= len(data) - _HEADER.size:
        _, key, generation, size, _ = _HEADER.unpack_from(data, offset)
        end = offset + _HEADER.size + size
        body = body_of(data[offset:end], key, generation) if end <= len(data) else None
        if body is not None and key != _INDEX_KEY:
            yield offset, Record(key, generation, body)
        offset = data.find(_MAGIC, offset + 1 if body is None else end)


def _header(record: Record) -> bytes:
    checksum = xxhash.xxh3_128(record.key, seed=record.generation)
    checksum.update(record.body)
    return _HEADER.pack(_MAGIC, record.key, record.generation, len(record.body), checksum.digest())
