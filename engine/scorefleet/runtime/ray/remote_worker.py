"""What a worker needs when it is on another machine: to say what it is, and to be given the models' files."""

import shutil
import socket
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from scorefleet.errors import ScorefleetError
from scorefleet.files import cache_folder
from scorefleet.hashing import digest, file_digest
from scorefleet.metrics.base import Fitted, Metric
from scorefleet.metrics.job import definition
from scorefleet.metrics.neural.base import NeuralMetric
from scorefleet.models.files import ModelFiles
from scorefleet.runtime.cores import cores
from scorefleet.runtime.worker import Worker, ignore_progress


@cache
def build() -> str:
    """The version, and a hash of the code: two checkouts of one version need not give the same numbers."""
    from scorefleet import __version__

    roots = (Path(str(package_files(package))) for package in ("scorefleet", "scorefleet_kernels"))
    return f"{__version__}+{digest(*(file_digest(file) for root in roots for file in sorted(root.rglob('*.py'))))[:8]}"


class Greeting(NamedTuple):
    host: str
    build: str
    device_type: str


class MissingFiles(Exception):
    """The worker has no copy of a model's files. The argument is the ModelFiles."""


class RemoteWorker(Worker):
    def __init__(self, device: str | None, remember: bool) -> None:
        super().__init__(device, remember)
        if device == "cpu":
            import torch

            # Ray gives an actor one thread, and this one has the node's cores to itself once lexical work is done.
            torch.set_num_threads(cores())

    def greet(self) -> Greeting:
        return Greeting(socket.gethostname(), build(), self.device_type())

    def call(
        self, function: Callable[..., Any], work: list[tuple[Metric, Fitted, str]], table: pa.Table, **options: Any
    ) -> Any:
        """Each metric comes with its definition on the driver. Its code and its tables are this machine's own."""
        for metric, _, expected in work:
            if (found := definition(metric)) != expected:
                both = f"{socket.gethostname()} has {found}, and the driver {expected}"
                raise ScorefleetError(f"{both}. Give every node the same code and files for {metric.name}.")
        here = [(_with_files_here(metric), fitted) for metric, fitted, _ in work]
        return function(self, here, table, ignore_progress, **options)

    def lacks(self, files: ModelFiles) -> bool:
        return not files.is_here() and not _copy_of(files).is_here()

    def receive(self, files: ModelFiles, sender: str, name: str, block: bytes) -> None:
        file = _inbox(files, sender) / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as out:
            out.write(block)

    def keep(self, files: ModelFiles, sender: str) -> None:
        """Moves what has been received into this machine's cache, if it is what the driver signed."""
        inbox = _inbox(files, sender)
        copy = _copy_of(files)
        try:
            if not replace(files, folder=inbox).is_here():
                raise ScorefleetError(
                    f"{files.name} reached {socket.gethostname()} with another hash. Did it change during the run?"
                )
            for name in files.names:
                (copy.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (inbox / name).replace(copy.folder / name)
        finally:
            shutil.rmtree(inbox, ignore_errors=True)


def _copy_of(files: ModelFiles) -> ModelFiles:
    return replace(files, folder=cache_folder() / "models" / digest(files.digest, *files.names))


def _inbox(files: ModelFiles, sender: str) -> Path:
    return _copy_of(files).folder.with_suffix(f".{sender}")


def _with_files_here(metric: Metric) -> Metric:
    if not isinstance(metric, NeuralMetric):
        return metric
    return metric.with_files({files: _here(files) for files in metric.files})


def _here(files: ModelFiles) -> ModelFiles:
    """Files at the driver's path count only if they have the driver's hash."""
    for candidate in (files, _copy_of(files)):
        if candidate.is_here():
            return candidate
    raise MissingFiles(files)
