"""Numba's cache of compiled kernels, made safe: whatever is wrong with it, the kernel is compiled again.

Numba itself raises on a file that is cut short, runs the code in one that is damaged, and fails on a full disk.
"""

import logging
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching, serialize
from numba.core.runtime import rtsys

log = logging.getLogger("scorefleet.kernels")

_IMPORTED_KERNELS = re.compile(rb"^from scorefleet_kernels\.lexical\.(\w+) import", re.MULTILINE)


@cache
def _source_stamp(file: Path) -> tuple[Any, ...]:
    """Covers the files that it imports, since their functions and constants are compiled into its kernels."""
    source = file.read_bytes()
    imported = (Path(__file__).with_name(f"{name.decode()}.py") for name in _IMPORTED_KERNELS.findall(source))
    return zlib.crc32(source), *map(_source_stamp, imported)


@cache
def _say_not_kept(folder: str, reason: str | None) -> None:
    log.warning(
        "Compiled kernels cannot be kept in %s (%s), so every run compiles them again. Set NUMBA_CACHE_DIR to a folder "
        "that can be written and has room.",
        folder,
        reason,
    )


class _CheckedFiles(caching.IndexDataCacheFile):
    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            return super()._load_index()
        return {}

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps((key, data))
        super().save(key, (zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            checksum, payload = super().load(key)
            if zlib.crc32(payload) == checksum:
                # Two processes that compile for different types at once can be given one file name.
                saved_key, data = pickle.loads(payload)
                return data if saved_key == key else None
        return None


class _CheckedCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_stamp(Path(function.__code__.co_filename))
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that it can compile, which is a fifth of a small job. Loading needs none."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            _say_not_kept(self.cache_path, error.strerror)


class _NoCache(caching.NullCache):
    def save_overload(self, sig: Any, cres: Any) -> None:
        _say_not_kept(f"{Path(__file__).with_name('__pycache__')} or under HOME", "neither can be written")


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _CheckedCache(function)
    except RuntimeError:  # Numba found no folder that it can write in.
        return _NoCache()
