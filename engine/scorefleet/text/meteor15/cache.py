"""The compiled tables as one file, which the first process to need it builds and every process maps."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock

from scorefleet.errors import InputError
from scorefleet.files import cache_folder, replacing
from scorefleet.hashing import digest, file_digest
from scorefleet.text.meteor15.tables import Arrays, Sources, compiled

FORMAT = 1
"""Raise it when `compiled` changes."""

log = logging.getLogger(__name__)


def sources_digest(sources: Sources) -> str:
    return digest(*map(file_digest, sources))[:16]


def cache_path(sources: Sources) -> Path:
    return cache_folder() / f"meteor15-v{FORMAT}-{sources_digest(sources)}.arrow"


def _checksum_path(path: Path) -> Path:
    return path.with_suffix(".xxh3")


def _mapped(path: Path) -> Arrays:
    """Kernels index with these arrays unchecked, so a damaged file would give a wrong score or a crash."""
    if _checksum_path(path).read_bytes() != file_digest(path).encode():
        raise OSError("the file does not match its checksum")
    row = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
    return {name: np.from_dlpack(row[name].values) for name in row.schema.names}


def _write(arrays: Arrays, path: Path) -> None:
    row = pa.record_batch({name: pa.ListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()})
    with replacing(path) as draft, pa.ipc.new_file(str(draft), row.schema) as file:
        file.write(row)
    with replacing(_checksum_path(path)) as draft:
        draft.write_text(file_digest(path))


def cached(sources: Sources) -> Arrays:
    """Builds the file if it is missing or damaged."""
    path = cache_path(sources)
    with suppress(OSError):
        return _mapped(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            with suppress(OSError):
                return _mapped(path)
            log.warning("Compiling METEOR 1.5's tables into %s. This happens once for a machine.", path.parent)
            _write(compiled(sources), path)
            pa.default_memory_pool().release_unused()
            return _mapped(path)
    except OSError as error:
        raise InputError(
            f"coco-meteor cannot build its cache in {path.parent}: {error}. XDG_CACHE_HOME chooses another folder."
        ) from None
