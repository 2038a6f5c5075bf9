"""Notes go to the logger `scorefleet`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reading_quietly() -> Iterator[None]:
    """For reading a file again, when what there is to note has been said."""
    log = logging.getLogger("scorefleet.inputs")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
