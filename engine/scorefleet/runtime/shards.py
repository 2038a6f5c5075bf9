"""Puts shards together from the tasks that had parts of them, and keeps both in the store."""

from dataclasses import dataclass

import numpy as np

from scorefleet.errors import ScorefleetError
from scorefleet.storage.store import Results, part_key


@dataclass
class PartialShard:
    """One job's statistics for one system on one shard, as far as they are known.

    In the store, the parts are numbered from 0 under the shard's key. Each has its rows' places as a first column.
    """

    size: int
    store: Results | None
    key: str
    statistics: np.ndarray | None = None
    _stored_parts: int = 0

    def load(self) -> None:
        """Takes the parts that an earlier run left."""
        while self.store and (part := self.store.get(self._next_key())) is not None:
            self._fill(part[:, 0].astype(np.int64), part[:, 1:])
            self._stored_parts += 1

    def add(self, places: np.ndarray, statistics: np.ndarray) -> None:
        self._fill(places, statistics)
        if self.store and self.missing():
            self.store.put(self._next_key(), np.column_stack([places, statistics]))
            self._stored_parts += 1

    def missing(self) -> list[slice]:
        """The runs of rows that are not known."""
        if self.statistics is None:
            return [slice(0, self.size)]
        unknown = np.isnan(self.statistics[:, 0])
        edges = np.flatnonzero(np.diff(unknown, prepend=False, append=False))
        return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]

    def _fill(self, places: np.ndarray, statistics: np.ndarray) -> None:
        if self.statistics is None:
            self.statistics = np.full((self.size, statistics.shape[1]), np.nan)
        if statistics.shape[1] != self.statistics.shape[1]:
            raise ScorefleetError("A metric gave more numbers for some rows than for others. Give all rows as many.")
        self.statistics[places] = statistics

    def _next_key(self) -> str:
        return part_key(self.key, self._stored_parts)
