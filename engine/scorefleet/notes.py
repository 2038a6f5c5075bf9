"""Notes go to the logger `scorefleet`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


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


class Note(NamedTuple):
    topic: str
    """The same wherever one check says the same of one thing, whatever its counts."""
    text: str


_held: ContextVar[list[Note] | None] = ContextVar("held", default=None)


@contextmanager
def holding_notes() -> Iterator[list[Note]]:
    """For work on some of the rows. This thread's notes go to the list, so that each can be said once for all."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if name.startswith("scorefleet.") and isinstance(logger, logging.Logger):
            logger.addFilter(_is_not_held)
    notes: list[Note] = []
    token = _held.set(notes)
    try:
        yield notes
    finally:
        _held.reset(token)


def _is_not_held(record: logging.LogRecord) -> bool:
    notes = _held.get()
    if notes is None:
        return True
    subject = record.args[0] if isinstance(record.args, tuple) and record.args else ""
    notes.append(Note(f"{record.msg} {subject}", record.getMessage()))
    return False
