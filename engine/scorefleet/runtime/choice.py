"""Chooses between threads and Ray."""

import os
import sys
from dataclasses import replace

from scorefleet.options import RunOptions
from scorefleet.runtime.executor import Executor
from scorefleet.runtime.threads import Threads


def make_executor(options: RunOptions, has_models: bool, remember: bool) -> Executor:
    address = cluster_of(options) or options.ray
    if address == "auto":
        address = "local" if has_models and not _is_training_rank() and _has_several_gpus(options) else "off"
    if address != "off":
        from scorefleet.runtime.ray.actors import Actors

        return Actors(address, options, remember)
    if has_models and options.device in ("auto", "cuda") and _is_training_rank():
        options = replace(options, device=_device_of_rank() or options.device)
    return Threads(options, remember)


def cluster_of(options: RunOptions) -> str | None:
    """The address of the cluster to join, if there is one."""
    if options.ray != "auto":
        return None if options.ray in ("off", "local") else options.ray
    # A Ray job's driver has its cluster here. An http address is that of the server that takes jobs, and no driver's.
    address = os.environ.get("RAY_ADDRESS", "")
    return address if address and not address.startswith(("http://", "https://")) and not _is_training_rank() else None


def _has_several_gpus(options: RunOptions) -> bool:
    import torch

    return options.device in ("auto", "cuda") and options.gpus != 1 and torch.cuda.device_count() > 1


def _is_training_rank() -> bool:
    """The other GPUs are then the other ranks'."""
    distributed = sys.modules.get("torch.distributed")
    has_group = bool(distributed and distributed.is_available() and distributed.is_initialized())
    return has_group or "LOCAL_RANK" in os.environ


def _device_of_rank() -> str | None:
    import torch

    if not (gpus := torch.cuda.device_count()):
        return None
    # A rank that sees all GPUs has its number's, and one that was given its own sees that alone.
    rank = os.environ.get("LOCAL_RANK", "")
    return f"cuda:{int(rank) % gpus if rank.isdigit() else torch.cuda.current_device()}"
