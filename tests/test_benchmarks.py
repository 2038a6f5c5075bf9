"""What the benchmark command does with its records. Nothing here is timed."""

import json
import sys

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks.measure import Record


@pytest.mark.parametrize(
    ("rate", "seconds", "finished", "code"),
    [(86, 1.1, True, 0), (84, 1, True, 1), (100, 1.2, True, 1), (100, 1, False, 1)],
)
def test_a_drop_in_any_ratio_or_a_broken_suite_exits_1(rate, seconds, finished, code, tmp_path, monkeypatch):
    def run(rate, seconds, finished, *flags):
        records = [Record("a", rate, peer="b", peer_value=10), Record("c", seconds, "s", "d", 2), Record("e", 1 / rate)]
        monkeypatch.setattr(benchmarks, "run_apart", lambda suite: (records, finished))
        monkeypatch.setattr(sys, "argv", ["benchmarks", "lexical", *flags, str(tmp_path / "earlier.json")])
        return benchmarks.main()

    assert run(100, 1, True, "--json") == 0
    written = json.loads((tmp_path / "earlier.json").read_text())
    assert {"commit", "hardware"} < set(written)
    assert [record["ratio"] for record in written["records"]] == [10, 2, None]
    assert (tmp_path / "earlier.png").read_bytes().startswith(b"\x89PNG")
    assert run(rate, seconds, finished, "--against") == code
