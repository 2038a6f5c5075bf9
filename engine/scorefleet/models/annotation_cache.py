"""Annotations in memory, by their annotator's identity and a hash of their text."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from scorefleet.columns import arrow_of, texts_of

_INDEX_BYTES_A_TEXT = 200


class Annotations(NamedTuple):
    """Those of some texts, as they travel between workers, the driver and the disk."""

    hashes: list[bytes]
    table: pa.Table


def text_hashes(texts: pa.Array) -> list[bytes]:
    """128 bits, since two texts that shared a hash would share their annotations."""
    data, offsets = texts_of(texts)
    view = data.data
    return [xxhash.xxh3_128_digest(view[start:end]) for start, end in pairwise(offsets.tolist())]


class AnnotationCache:
    """When it is full, the oldest annotations make room. Threads may share it."""

    def __init__(self, capacity: float) -> None:
        self._room = capacity
        self._lock = threading.Lock()
        self._places: dict[str, dict[bytes, tuple[Annotations, int]]] = defaultdict(dict)
        self._by_age: deque[tuple[str, Annotations]] = deque()

    def get(self, identity: str, hashes: Sequence[bytes]) -> Annotations | None:
        """Those that it has, in any order."""
        tables: dict[int, Annotations] = {}
        rows: dict[int, list[int]] = defaultdict(list)
        with self._lock:
            for stored, row in filter(None, map(self._places[identity].get, dict.fromkeys(hashes))):
                tables[id(stored)] = stored
                rows[id(stored)].append(row)
        return joined([_take(tables[key], rows[key]) for key in tables]) if tables else None

    def put(self, identity: str, annotations: Annotations) -> None:
        with self._lock:
            places = self._places[identity]
            new = {text: (annotations, row) for row, text in enumerate(annotations.hashes) if text not in places}
            if not new:
                return
            places.update(new)
            self._by_age.append((identity, annotations))
            self._room -= _size(annotations)
            while self._room < 0:
                self._drop_oldest()

    def annotate(
        self, identity: str, texts: pa.Array, to_keep: np.ndarray, annotate: Callable[[pa.Array], pa.Table]
    ) -> pa.Table:
        """A row for each of some distinct texts. `annotate` gets those that are not here, and `to_keep` is a mask."""
        hashes = text_hashes(texts)
        cached = self.get(identity, hashes)
        known = set(cached.hashes if cached else ())
        missing = [row for row, text in enumerate(hashes) if text not in known]
        parts = [cached] if cached else []
        if missing or not cached:
            table = annotate(texts.take(arrow_of(np.array(missing, np.int64))))
            fresh = Annotations([hashes[row] for row in missing], table)
            self.put(identity, _take(fresh, np.flatnonzero(to_keep[missing]).tolist()))
            if not cached:
                return table
            parts.append(fresh)
        found = joined(parts)
        row_of = {text: row for row, text in enumerate(found.hashes)}
        return _take(found, [row_of[text] for text in hashes]).table

    def _drop_oldest(self) -> None:
        identity, oldest = self._by_age.popleft()
        places = self._places[identity]
        for text in oldest.hashes:
            if text in places and places[text][0] is oldest:
                del places[text]
        self._room += _size(oldest)


def joined(parts: Sequence[Annotations]) -> Annotations:
    hashes = [text for part in parts for text in part.hashes]
    return Annotations(hashes, pa.concat_tables(part.table for part in parts).combine_chunks())


def _take(annotations: Annotations, rows: list[int]) -> Annotations:
    table = annotations.table.take(arrow_of(np.array(rows, np.int64)))
    return Annotations([annotations.hashes[row] for row in rows], table)


def _size(annotations: Annotations) -> int:
    return annotations.table.nbytes + _INDEX_BYTES_A_TEXT * len(annotations.hashes)
