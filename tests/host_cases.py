"""The cluster of separate hosts, for the test files that import both fixtures."""

import pytest

from fixtures.hosts import Hosts, why_no_hosts


@pytest.fixture(scope="module")
def started_hosts():
    if reason := why_no_hosts():
        pytest.skip(reason)
    with Hosts(workers=2, spare=1) as started:
        yield started


@pytest.fixture
def hosts(started_hosts):
    """Two workers, and a third that may join. What an earlier test broke is mended."""
    started_hosts.mend()
    return started_hosts
