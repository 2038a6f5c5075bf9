"""Batch scoring of generated text: the official packages' numbers, much sooner."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scorefleet.errors import InputError, ScorefleetError

if TYPE_CHECKING:
    from scorefleet.api import Result, Scorer, score

__version__ = "0.2.0"
__all__ = ["InputError", "Result", "ScorefleetError", "Scorer", "score"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `scorefleet --help` does not wait for Arrow and Numba.
    if name in __all__:
        return getattr(import_module("scorefleet.api"), name)
    raise AttributeError(f"module 'scorefleet' has no attribute {name!r}")
