"""A run directory as a worker uses it for one task. It lists nothing: the driver says where stored results are."""

import secrets
import time
from typing import NamedTuple

import numpy as np

from scorefleet.storage import codec, packs, sessions
from scorefleet.storage.folder import Folder
from scorefleet.storage.pack_reader import PackReader
from scorefleet.storage.pack_writers import Appender, Records, Uploader

# Each commit to an object store costs requests, and a quick metric's whole task takes less than this.
_SECONDS_BETWEEN_UPLOADS = 5.0


class Grant(NamedTuple):
    address: str
    """Of the run directory."""
    session: str
    """The driver's, whose marker proves that the directory is the same, and keeps `prune` from the packs."""
    indexes: dict[str, np.ndarray]


class TaskStore:
    def __init__(self, grant: Grant) -> None:
        self.folder = Folder(grant.address)
        self._session = grant.session
        self._reader = PackReader(self.folder)
        self._reader.use(grant.indexes)
        self._writer = (Appender if self.folder.local else Uploader)(self.folder, self._new_pack_name)
        self._uncommitted: Records = []
        self._committed_at = time.monotonic()

    def is_the_drivers(self) -> bool:
        return self.folder.has(sessions.marker_of(self._session))

    def get(self, key: str) -> np.ndarray | None:
        try:
            body = self._reader.read(bytes.fromhex(key))
        except FileNotFoundError:  # Another command has joined its pack with others.
            return None
        return None if body is None else codec.decode(body)

    def put(self, key: str, statistics: np.ndarray) -> None:
        generation = self._reader.generation(bytes.fromhex(key)) + 1
        self._uncommitted.append(packs.Record(bytes.fromhex(key), generation, codec.encode(statistics)))

    def commit(self) -> None:
        if self.folder.local or time.monotonic() - self._committed_at > _SECONDS_BETWEEN_UPLOADS:
            self._commit_now()

    def close(self) -> None:
        self._commit_now()
        self._writer.close()

    def _commit_now(self) -> None:
        records = self._uncommitted
        self._uncommitted = []
        self._committed_at = time.monotonic()
        if records:
            self._writer.commit(records)

    def _new_pack_name(self) -> str:
        return sessions.pack_name(self._session, secrets.token_hex(8))
