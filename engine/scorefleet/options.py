"""Options that the command line and the Python API share. Each field is a flag there and a keyword here."""

import re
from dataclasses import dataclass, field, fields
from typing import Any

from scorefleet.errors import InputError


def option(default: Any, help: str, metavar: str | None = None) -> Any:
    return field(default=default, metadata={"help": help, "metavar": metavar})


@dataclass(frozen=True)
class RunOptions:
    """Where the work runs. None of it changes a lexical score."""

    ray: str = option(
        "auto",
        "off: threads of this process. local: a private Ray on this machine. Or a cluster's address. "
        "auto is off unless there are several GPUs, RAY_ADDRESS is set, or this is a Ray job.",
        "auto|off|local|ADDRESS",
    )
    workers: int | None = option(None, "Use at most this many CPU cores for lexical metrics. By default, all.", "N")
    gpus: int | None = option(None, "Use at most this many of Ray's GPUs. By default, all.", "N")
    device: str = option("auto", "Where models run.", "auto|cpu|cuda|cuda:N|mps")
    wait: float = option(600.0, "Stop if Ray has no worker to offer for this long.", "SECONDS")

    def __post_init__(self) -> None:
        if self.ray.startswith(("http://", "https://")):
            raise InputError("--ray takes the head's own address, such as head:6379, and not that of its job server.")
        if not re.fullmatch(r"auto|off|local|\S+:\d+", self.ray):
            raise InputError(f"--ray takes auto, off, local or an address such as head:6379, not {self.ray!r}.")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise InputError(f"--device takes auto, cpu, cuda, cuda:N or mps, not {self.device!r}.")
        for name in ("workers", "gpus", "wait"):
            if (value := getattr(self, name)) is not None and value <= 0:
                raise InputError(f"--{name} must be above 0.")


def take_run_options(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the keywords that are fields of `RunOptions` out of `options`."""
    return {each.name: options.pop(each.name) for each in fields(RunOptions) if each.name in options}
