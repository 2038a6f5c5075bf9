"""Finds a record among all the packs of a store."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from scorefleet.storage import packs
from scorefleet.storage.folder import Folder

# An object store takes as long to send a megabyte as one record, and neighbouring records are wanted together.
_READ_AHEAD_BYTES = 1 << 20
_MOST_WINDOWS = 128


class PackReader:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.indexes: dict[str, np.ndarray] = {}
        """By the pack's path in the run directory."""
        self.sizes: dict[str, int] = {}
        self._windows: dict[str, tuple[int, bytes]] = {}
        self._sort()

    def load(self, sizes: dict[str, int]) -> None:
        """`sizes` has the packs that there are now. Raises FileNotFoundError if one has gone since."""
        if sizes == self.sizes:
            return
        new = [name for name, size in sizes.items() if self.sizes.get(name) != size]
        read = self._folder.map(lambda name: packs.read_index(self._folder, name), new)
        indexes = self.indexes | dict(zip(new, read, strict=True))
        self.indexes = {name: indexes[name] for name in sizes}
        self.sizes = sizes
        self._sort()

    def use(self, indexes: dict[str, np.ndarray]) -> None:
        """In place of `load`, for a worker that is told where its records are."""
        self.indexes = indexes
        self._sort()

    def indexes_of(self, keys: Iterable[bytes]) -> dict[str, np.ndarray]:
        places = defaultdict(list)
        for key in keys:
            for name, place in self._places_of(key):
                places[name].append(place)
        return {name: np.array(found, packs.INDEX) for name, found in places.items()}

    def generation(self, key: bytes) -> int:
        """That of its latest record, or 0 if it has none."""
        return max((place.generation for _, place in self._places_of(key)), default=0)

    def read(self, key: bytes) -> bytes | None:
        """The latest record that is sound. Raises FileNotFoundError if its pack has gone."""
        for name, place in sorted(self._places_of(key), key=lambda found: -found[1].generation):
            body = packs.body_of(self._read_range(name, place.offset, place.size), key, place.generation)
            if body is not None:
                return body
        return None

    def _sort(self) -> None:
        """Arrays hold a million keys in a tenth of the memory that a dict would take."""
        places = np.concatenate([np.empty(0, packs.INDEX), *self.indexes.values()])
        prefixes = np.ascontiguousarray(places["key"]).view("<u8")[::2]
        order = np.argsort(prefixes)
        self._names = list(self.indexes)
        self._prefixes = prefixes[order]
        self._places = places[order]
        self._packs = np.repeat(np.arange(len(self._names)), [len(index) for index in self.indexes.values()])[order]

    def _places_of(self, key: bytes) -> list[tuple[str, packs.Place]]:
        prefix = np.uint64(int.from_bytes(key[:8], "little"))
        span = slice(self._prefixes.searchsorted(prefix), self._prefixes.searchsorted(prefix, "right"))
        if span.start == span.stop:
            return []
        found = zip(self._packs[span].tolist(), map(packs.Place._make, self._places[span].tolist()), strict=True)
        return [(self._names[pack], place) for pack, place in found if place.key == key]

    def _read_range(self, name: str, offset: int, size: int) -> bytes:
        if self._folder.local:
            return self._read(name, offset, size)
        start, data = self._windows.pop(name, (0, b""))
        if not start <= offset <= start + len(data) - size:
            start = offset
            data = self._read(name, offset, max(size, _READ_AHEAD_BYTES))
        self._windows[name] = start, data
        if len(self._windows) > _MOST_WINDOWS:
            del self._windows[next(iter(self._windows))]
        return data[offset - start : offset - start + size]

    def _read(self, name: str, offset: int, size: int) -> bytes:
        with self._folder.open(name) as file:
            return file.read_at(size, offset) if offset < file.size() else b""
