"""Starts or joins Ray, privately. All of Ray's private API that the project touches is in this file.

Left to its defaults, Ray listens on every interface, looks up a route to a public address, asks three clouds' metadata
services who it is, reports usage, and under `uv run` uploads the current directory.
"""

import logging
import os
import re
import secrets
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.runtime.cores import cores

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}  # The first works on Linux too.


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def private_settings() -> Iterator[None]:
    """While this lasts, any Ray node that this process starts keeps to loopback and has no dashboard process."""
    # Ray reads the token once for a process, so it outlasts the session.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with _environment(_QUIET | _LOOPBACK):
        from ray._private import node, ray_constants

        with (
            # The caller may have imported Ray already, and with that fixed these two from the environment.
            mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
            # The dashboard process makes the metadata requests, even with the dashboard and usage reports off.
            mock.patch.object(node.Node, "start_api_server"),
        ):
            yield


@contextmanager
def _embedded() -> Iterator[None]:
    # Ray opens its folder to everyone, so that goes inside a private one. The paths of its sockets must stay short.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= 24 else "/tmp"
    with private_settings(), tempfile.TemporaryDirectory(prefix="sf", dir=parent, ignore_cleanup_errors=True) as folder:
        import ray

        try:
            # Declaring no TPU skips their detection, which can end in a metadata request.
            options = {"include_dashboard": False, "resources": {"TPU": 0}, "_temp_dir": f"{folder}/r"}
            options["num_cpus"] = cores()  # Ray would count the cores that Slurm has not given us.
            ray.init(address="local", logging_level=logging.ERROR, log_to_driver=False, **options)
            yield
        finally:
            ray.shutdown(wait_for_processes=True)


@contextmanager
def _joined(address: str) -> Iterator[None]:
    with _environment(_QUIET):
        import ray
        from ray._private import ray_constants

        try:
            with mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
                ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, ImportError, RuntimeError, ray.exceptions.RayError) as error:
            ray.shutdown()
            raise ScorefleetError(f"Cannot join the Ray cluster at {address}: {_why_not(error)}") from None
        try:
            yield
        finally:
            ray.shutdown()


def _why_not(error: Exception) -> str:
    message = " ".join(str(error).split())
    # Ray gives the cluster's two versions, and then ours.
    if len(versions := re.findall(r"Ray: (\S+) Python: (\S+)", message)) == 2:
        theirs, ours = (f"Ray {ray} on Python {python}" for ray, python in versions)
        return f"it runs {theirs}, and this process {ours}. Install the cluster's versions here, or these there."
    if "ray[client]" in message or isinstance(error, ImportError):
        return "a ray:// address needs Ray's client. Run `pip install 'ray[client]'`, or give the head's HOST:PORT."
    return f"{message} Check the address, and that RAY_AUTH_TOKEN holds the cluster's token."


class _Connection:
    """A process has one connection to Ray, which its scorers share."""

    lock = threading.Lock()
    stack = ExitStack()
    address = ""
    users = 0


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    with _Connection.lock:
        is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        if not _Connection.users and not is_connected:
            _Connection.stack.enter_context(_embedded() if address == "local" else _joined(address))
            _Connection.address = address
        elif address not in (_Connection.address, "auto", sys.modules["ray"].get_runtime_context().gcs_address):
            # Texts go only to a cluster that the user named.
            current = sys.modules["ray"].get_runtime_context().gcs_address
            raise InputError(f"This process is connected to Ray at {current}. Pass that address as `ray`, or 'off'.")
        _Connection.users += 1
    try:
        yield
    finally:
        with _Connection.lock:
            _Connection.users -= 1
            if not _Connection.users:
                _Connection.address = ""
                _Connection.stack.close()
