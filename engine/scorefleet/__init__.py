"""Batch scoring of generated text: the official packages' numbers, much sooner."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scorefleet.errors import InputError, ScorefleetError

if TYPE_CHECKING:
    from scorefleet.api import Scorer, score
    from scorefleet.labelling import label
    from scorefleet.stats.result import Result

__version__ = "0.3.0"
__all__ = ["InputError", "Result", "ScorefleetError", "Scorer", "label", "score"]

# Each is loaded on first use, so that `scorefleet --help` does not wait for Arrow and Numba.
_MODULES = {"Result": "stats.result", "Scorer": "api", "score": "api", "label": "labelling"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'scorefleet' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"scorefleet.{_MODULES[name]}"), name)
    return globals()[name]
