"""Starts or joins Ray, privately. Only starting it takes Ray's private API, and all of that is in this file.

Left to its defaults, Ray listens on every interface, looks up a route to a public address, asks three clouds' metadata
services who it is, reports usage, and under `uv run` uploads the current directory.
"""

import inspect
import logging
import os
import re
import secrets
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from unittest import mock

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.runtime.cores import cores

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # The default of newer releases. Older ones warn until it is set.
}
_NEWEST_PRIVATE = "2.61.0"
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # It works on Linux too.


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


def _import_ray() -> ModuleType:
    """Ray reads some of its settings once, when it is first imported."""
    if "ray" not in sys.modules:
        _Connection.imported_ray = True
    with _environment(_QUIET):
        import ray
    return ray


@contextmanager
def private_settings() -> Iterator[None]:
    """While this lasts, any Ray node that this process starts keeps to loopback and has no dashboard process."""
    # Ray reads the token once for a process, so it outlasts the session.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET | {"RAY_AUTH_MODE": "token"}))
        ray = _import_ray()
        stack.enter_context(_environment(_LOOPBACK))  # Only now, or this process could never join a cluster.
        try:
            for constant in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
                stack.enter_context(mock.patch(f"ray._private.ray_constants.{constant}", False))
            # The dashboard process makes the metadata requests, even with the dashboard and usage reports off.
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
            if not _asks_for_token(ray):  # It was imported before, and older releases ask for none by default.
                ray._raylet.Config.initialize("")  # It reads the environment again.
            is_private = _asks_for_token(ray) and ray.util.get_node_ip_address() in ("127.0.0.1", "::1")
        except (ImportError, AttributeError):
            is_private = False
        if not is_private:
            raise ScorefleetError(
                f"Ray {ray.__version__} cannot be kept private on this machine, so it was not started. Pass "
                f"`--ray off` or a cluster's address, or run `pip install 'ray<={_NEWEST_PRIVATE}'`."
            )
        yield


def _asks_for_token(ray: ModuleType) -> bool:
    return ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN


@contextmanager
def _embedded() -> Iterator[None]:
    # Ray opens its folder to everyone, so that goes inside a private one. The paths of its sockets must stay short.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= 24 else "/tmp"
    with private_settings(), tempfile.TemporaryDirectory(prefix="sf", dir=parent, ignore_cleanup_errors=True) as folder:
        ray = _import_ray()
        try:
            # Declaring no TPU skips their detection, which can end in a metadata request.
            options = {"include_dashboard": False, "resources": {"TPU": 0}, "_temp_dir": f"{folder}/r"}
            options["num_cpus"] = cores()  # Ray would count the cores that Slurm has not given us.
            ray.init(address="local", logging_level=logging.ERROR, log_to_driver=False, **options)
            yield
        finally:
            can_wait = "wait_for_processes" in inspect.signature(ray.shutdown).parameters  # Older releases cannot.
            ray.shutdown(**({"wait_for_processes": True} if can_wait else {}))


@contextmanager
def _joined(address: str) -> Iterator[None]:
    ray = _import_ray()
    is_told = _Connection.imported_ray or os.environ.get("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "").lower() in ("0", "false")
    if "UV_RUN_RECURSION_DEPTH" in os.environ and not is_told:
        raise InputError(
            "Under `uv run`, Ray would upload the current directory to the cluster. "
            "Set RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 before the program imports Ray."
        )
    with _environment(_QUIET):
        try:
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
    imported_ray = False
    """Whether Ray was first imported here, with the settings that it reads then."""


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
