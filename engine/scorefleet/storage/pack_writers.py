"""Writes packs so that what is committed survives a kill, in few files however many commits there are."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from io import BufferedWriter
from queue import SimpleQueue

from scorefleet.storage import packs
from scorefleet.storage.folder import Folder

_MOST_PIECES = 32

Records = list[packs.Record]


class Appender:
    """On a local disk, a commit appends to the open pack."""

    def __init__(self, folder: Folder, new_name: Callable[[], str]) -> None:
        self._folder = folder
        self._new_name = new_name
        self._file: BufferedWriter | None = None
        self._layout = packs.Layout()

    def commit(self, records: Records) -> None:
        try:
            for record in records:
                self._file = self._file or self._folder.create(self._new_name())
                self._file.write(self._layout.add(record))
                if self._layout.size >= packs.FULL_BYTES:
                    self.close()
            if self._file:
                self._file.flush()  # The checksums catch what a power cut leaves, so no task waits for the disk.
        except BaseException:
            self._abandon()  # It may end in part of a record, so the layout no longer describes it.
            raise

    def close(self) -> None:
        if not self._file:
            return
        try:
            self._file.write(self._layout.ending())
            self._file.flush()
            os.fsync(self._file.fileno())
        finally:
            self._abandon()

    def _abandon(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        self._file = None
        self._layout = packs.Layout()


class Uploader:
    """An object cannot be appended to. So a thread uploads whatever is committed as a small pack, a piece, and now
    and then puts one pack in place of the pieces. No object ever changes.
    """

    def __init__(self, folder: Folder, new_name: Callable[[], str]) -> None:
        self._folder = folder
        self._new_name = new_name
        self._thread = ThreadPoolExecutor(1)
        self._waiting: SimpleQueue[Records] = SimpleQueue()
        self._uploads: list[Future[None]] = []
        self._unawaited_bytes = 0
        self._pieces: dict[str, Records] = {}

    def commit(self, records: Records) -> None:
        self._waiting.put(records)
        self._uploads.append(self._thread.submit(self._upload_waiting))
        self._unawaited_bytes += _size(records)
        # A slow link must not fill the memory.
        if self._unawaited_bytes > packs.FULL_BYTES:
            self._wait()
        while self._uploads and self._uploads[0].done():
            self._uploads.pop(0).result()

    def close(self) -> None:
        self._wait()
        if len(self._pieces) > 1:
            self._join([])
        self._pieces = {}

    def _wait(self) -> None:
        self._unawaited_bytes = 0
        while self._uploads:
            self._uploads.pop(0).result()

    def _upload_waiting(self) -> None:
        records = [record for _ in range(self._waiting.qsize()) for record in self._waiting.get()]
        if not records:
            return
        is_full = _size(records) + sum(map(_size, self._pieces.values())) >= packs.FULL_BYTES
        if is_full or len(self._pieces) >= _MOST_PIECES:
            self._join(records)
        else:
            self._pieces[self._upload(records)] = records
        if is_full:
            self._pieces = {}

    def _join(self, more: Records) -> None:
        pieces = self._pieces
        records = [record for piece in [*pieces.values(), more] for record in piece]
        self._pieces = {self._upload(records): records}
        self._folder.delete(*pieces)

    def _upload(self, records: Records) -> str:
        name = self._new_name()
        layout = packs.Layout()
        with self._folder.writing(name) as file:
            for record in records:
                file.write(layout.add(record))
            file.write(layout.ending())
        return name


def _size(records: Records) -> int:
    return sum(len(record.body) for record in records)
