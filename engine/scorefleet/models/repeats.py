"""Sentences and entities recur far more often than reports do, so a worker remembers what its models made of them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from scorefleet.models.annotation_cache import AnnotationCache
from scorefleet.models.device import Device

_REMEMBERED_BYTES = 256 << 20


def once_each(
    device: Device, identity: str, parts: pa.Array, annotate: Callable[[pa.Array], pa.Table]
) -> tuple[pa.Table, np.ndarray]:
    """The annotations of the distinct parts, and each part's row among them. `annotate` gets only new ones."""
    encoded = parts.dictionary_encode()
    keep_all = np.ones(len(encoded.dictionary), np.bool_)
    table = device.loaded(_cache).annotate(identity, encoded.dictionary, keep_all, annotate)
    return table, np.from_dlpack(encoded.indices).astype(np.int64)


def _cache(device: Device) -> AnnotationCache:
    """Apart from that of whole texts, so that parts never crowd out the references."""
    return AnnotationCache(_REMEMBERED_BYTES)
