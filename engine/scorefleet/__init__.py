"""Batch scoring of generated text: the official packages' numbers, much sooner."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scorefleet.errors import InputError, ScorefleetError

if TYPE_CHECKING:
    from scorefleet.api.labelling import label
    from scorefleet.api.scoring import Scorer, score
    from scorefleet.api.selection import select
    from scorefleet.report.comparing import compare
    from scorefleet.stats.result import Result
    from scorefleet.training.accumulator import Accumulator
    from scorefleet.training.hugging_face import ComputeMetrics
    from scorefleet.training.rewards import reward

__version__ = "0.3.0"
__all__ = [
    "Accumulator",
    "ComputeMetrics",
    "InputError",
    "Result",
    "ScorefleetError",
    "Scorer",
    "compare",
    "label",
    "reward",
    "score",
    "select",
]

# Each is loaded on first use, so that `scorefleet --help` does not wait for Arrow and Numba.
_MODULES = {
    "Result": "stats.result",
    "Scorer": "api.scoring",
    "score": "api.scoring",
    "compare": "report.comparing",
    "label": "api.labelling",
    "select": "api.selection",
    "Accumulator": "training.accumulator",
    "ComputeMetrics": "training.hugging_face",
    "reward": "training.rewards",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'scorefleet' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"scorefleet.{_MODULES[name]}"), name)
    return globals()[name]
