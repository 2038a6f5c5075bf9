"""Chooses between threads and Ray."""

import os

from scorefleet.options import RunOptions
from scorefleet.runtime.executor import Executor
from scorefleet.runtime.threads import Threads


def make_executor(options: RunOptions, neural: bool, remember: bool) -> Executor:
    address = options.ray
    if address == "auto":  # A Ray job's driver has RAY_ADDRESS too.
        address = os.environ.get("RAY_ADDRESS") or ("local" if neural and _has_several_gpus(options) else "off")
    if address == "off":
        return Threads(options, remember)
    from scorefleet.runtime.ray.actors import Actors

    return Actors(address, options, remember)


def _has_several_gpus(options: RunOptions) -> bool:
    import torch

    return options.device in ("auto", "cuda") and options.gpus != 1 and torch.cuda.device_count() > 1
