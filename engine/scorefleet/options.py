"""Options that the command line and the Python API share. Each field is a flag there and a keyword here."""

from dataclasses import dataclass, field
from typing import Any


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
