"""The cluster of separate hosts. All the test files that import these fixtures share one."""

from contextlib import ExitStack
from functools import cache

import pytest

from fixtures.hosts import Hosts, why_no_hosts


def skip_without_hosts():
    if reason := why_no_hosts():
        pytest.skip(reason)


@cache
def _start(config):
    stack = ExitStack()
    config.add_cleanup(stack.close)
    return stack.enter_context(Hosts(workers=2, spare=1))


@pytest.fixture(scope="session")
def started_hosts(pytestconfig):
    skip_without_hosts()
    return _start(pytestconfig)


@pytest.fixture
def hosts(started_hosts):
    """Two workers, and a third that may join. What an earlier test broke is mended."""
    started_hosts.mend()
    return started_hosts
