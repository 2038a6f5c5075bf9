"""Standard output holds results alone, whatever a library prints."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import wraps
from typing import Any, TextIO

_STDOUT = 1
_STDERR = 2

_results: list[TextIO] = []


def write(text: str) -> None:
    """Gives the user a result. During a command, `print` goes to stderr."""
    stream = _results[-1] if _results else sys.stdout
    stream.write(text)
    stream.flush()


def with_results_apart(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        with _results_apart():
            command(**arguments)

    return run


def open_closed_streams() -> None:
    """Python prints to stdout in place of a closed stderr, and the next file that is opened would take its number."""
    for name in ("stdin", "stdout", "stderr"):  # In the order of their numbers, since a file gets the lowest.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: PTH123, SIM115


@contextmanager
def _results_apart() -> Iterator[None]:
    with ExitStack() as stack:
        original = results = sys.stdout
        if sys.stdout is sys.__stdout__:  # Compiled libraries and child processes write to the descriptor itself.
            results.flush()
            results = stack.enter_context(
                os.fdopen(os.dup(_STDOUT), "w", encoding=results.encoding, errors=results.errors)
            )
            os.dup2(_STDERR, _STDOUT)
            stack.callback(os.dup2, results.fileno(), _STDOUT)
            stack.callback(original.flush)
        stack.enter_context(redirect_stdout(sys.stderr))
        _results.append(results)
        stack.callback(_results.pop)
        yield
