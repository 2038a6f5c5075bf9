"""The one path to all trackers."""

import logging
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Protocol

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.report.formats import printable
from scorefleet.storage.folder import Folder
from scorefleet.storage.manifest import TestSet
from scorefleet.sweep.trackers.mlflow import MLflow
from scorefleet.sweep.trackers.options import TrackerOptions
from scorefleet.sweep.trackers.points import Curves, curves_of, without_steps
from scorefleet.sweep.trackers.tensorboard import TensorBoard
from scorefleet.sweep.trackers.weights_and_biases import WeightsAndBiases

log = logging.getLogger(__name__)


class Tracker(Protocol):
    name: str

    def update(self, curves: Curves) -> None:
        """Adds what it lacks. If that is nothing, it imports no client."""


class Trackers:
    def __init__(self, options: TrackerOptions, run_folder: Folder) -> None:
        self._trackers: list[Tracker] = []
        self._said: list[str] = []
        if options.tensorboard:
            _check_installed("tensorboard", "tensorboardX")
            self._trackers.append(TensorBoard(options.tensorboard, run_folder))
        if options.wandb:
            _check_installed("wandb", "wandb")
            self._trackers.append(WeightsAndBiases(options.wandb, run_folder))
        if options.mlflow:
            _check_installed("mlflow", "mlflow")
            self._trackers.append(MLflow(options.mlflow, options.mlflow_experiment, run_folder))

    def update(self, test_sets: Mapping[str, TestSet]) -> list[ScorefleetError]:
        """`test_sets` are by what their tags start with. Returns the failures: one does not hold up the others."""
        if not self._trackers:
            return []
        left_out = without_steps(test_sets)
        if left_out and left_out != self._said:
            log.info("Not sent to trackers, for having no step in their names: %s.", printable(", ".join(left_out)))
            self._said = left_out
        curves = curves_of(test_sets)
        failures = []
        for tracker in self._trackers:
            try:
                tracker.update(curves)
            except (ScorefleetError, OSError) as error:
                reason = printable(str(error).rstrip("."))
                fix = "The scores are kept, and the next pass sends them."
                failures.append(ScorefleetError(f"Cannot log to {tracker.name}: {reason}. {fix}"))
        return failures


def _check_installed(extra: str, module: str) -> None:
    found = find_spec(module)
    if not (found and found.origin):  # A folder of logs called `wandb` passes for a package, but has no origin.
        raise InputError(f"--{extra} needs {module}. Install scorefleet's `{extra}` extra.")
