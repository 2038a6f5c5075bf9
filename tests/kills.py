"""Stops a writer at each of its writes in turn, as a kill would."""

import os
import shutil
from itertools import count

import pytest

from scorefleet.storage.folder import Folder
from scorefleet.storage.pack_writers import Appender

_WRITES = [
    (os, "replace"),
    (os, "fsync"),
    (Appender, "commit"),
    (Appender, "close"),
    *((Folder, name) for name in ("create", "move", "delete", "delete_folder")),
]


def killed_at_each_write(run, write):
    """Yields a copy of the directory as it was before each write that `write(directory)` makes, and at the end.

    A copy, unlike an exception, leaves out all the tidying up that a killed process does not do.
    """
    live = shutil.copytree(run, run.with_name("live"))
    numbers = count()
    copies = []

    def copy():
        copies.append(shutil.copytree(live, run.with_name(f"killed-{next(numbers)}")))

    def after_copy(function):
        def call(*arguments, **options):
            copy()
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in _WRITES:
            patch.setattr(owner, name, after_copy(getattr(owner, name)))
        write(live)
    copy()
    assert len(copies) > 5
    return copies
