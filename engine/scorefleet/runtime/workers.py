"""An executor that starts on first use, and belongs to the process that started it."""

import os
import threading
import weakref
from dataclasses import replace
from typing import Any

from scorefleet.options import RunOptions
from scorefleet.runtime.choice import cluster_of, make_executor
from scorefleet.runtime.executor import Executor


class Workers:
    """A copy, or the object in a forked child, starts workers of its own. Threads do not survive a fork."""

    def __init__(self, options: RunOptions, has_models: bool, remember: bool) -> None:
        self._options = options
        self._has_models = has_models
        self._remember = remember
        self._executor: Executor | None = None
        self.lock = threading.RLock()
        """They serve one call at a time."""
        _IN_THIS_PROCESS.add(self)

    @property
    def are_a_cluster(self) -> bool:
        return cluster_of(self._options) is not None

    def executor(self) -> Executor:
        with self.lock:
            if self._executor is None:
                self._executor = make_executor(self._options, self._has_models, self._remember)
                self._finalizer = weakref.finalize(self, self._executor.close)
            return self._executor

    def close(self) -> None:
        if self._executor:
            self._finalizer()
            self._executor = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, (self._options, self._has_models, self._remember)

    def _leave_to_parent(self) -> None:
        self.lock = threading.RLock()
        if self._executor:
            self._finalizer.detach()
            _OF_THE_PARENT.append(self._executor)  # Collecting its actors' handles would reach the parent's Ray.
            self._executor = None
            self._options = replace(self._options, ray="off")  # A connection to Ray does not survive either.


_IN_THIS_PROCESS: "weakref.WeakSet[Workers]" = weakref.WeakSet()
_OF_THE_PARENT: list[Executor] = []


def _after_fork() -> None:
    for workers in _IN_THIS_PROCESS:
        workers._leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
