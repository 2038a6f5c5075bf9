"""How `make gpu-check` saves, resumes and reports, with parts that need no GPU."""

import json
import sys
from pathlib import Path

import pytest

from benchmarks import gpu_check
from benchmarks.__main__ import SUITES, read_records

RECORD = json.dumps({"case": "a case", "value": 3})


class Script(gpu_check.Cases):
    """Its `suite` is a module beside the results, which is given the file for its records."""

    def line(self, stem, commit, flags):
        return [self.suite, f"{stem}.jsonl"]


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    record = f"import sys, time\nwith open(sys.argv[1], 'a') as file: print({RECORD!r}, file=file)\n"
    modules = {"sound": record, "slow": record + "time.sleep(60)", "broken": record + "sys.exit(1)", "idle": ""}
    for name, source in modules.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpu_check, "PARTS", {name: Script(name, "") for name in modules})
    monkeypatch.setattr(gpu_check, "PART_SECONDS", 2)
    monkeypatch.setattr(gpu_check, "on_gpu", lambda: True)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu_check", "--commit", "abc", *arguments])
        code = gpu_check.main()
        output = capsys.readouterr().out
        return code, [line.split()[1].rstrip(",") for line in output.splitlines() if line.startswith("Running")]

    return run


def test_it_goes_on_where_it_stopped_and_keeps_what_a_bad_part_measured(check):
    assert check("--next") == (0, ["sound"])
    assert check() == (1, ["slow", "broken", "idle"])
    assert check() == (1, [])
    assert check("sound") == (1, ["sound"])
    folder = Path("gpu-check/abc")
    outcomes = [json.loads((folder / f"{name}.json").read_bytes())["outcome"] for name in gpu_check.PARTS]
    assert outcomes == ["finished", "ran out of time", "failed", "measured nothing"]
    assert [len(read_records(folder / f"{name}.jsonl")) for name in ("sound", "slow", "broken")] == [1, 1, 1]
    assert check("--next", "--commit", "other") == (0, ["sound"])


def test_it_refuses_a_machine_without_a_gpu(check, monkeypatch):
    monkeypatch.setattr(gpu_check, "on_gpu", lambda: False)
    with pytest.raises(SystemExit):
        check()
    assert not Path("gpu-check").exists()


def test_its_parts_name_suites_and_tests_that_exist():
    for part in gpu_check.PARTS.values():
        if isinstance(part, gpu_check.Cases):
            assert part.suite in SUITES
        else:
            assert all(
                (Path(__file__).parents[1] / name).exists() for name in part.arguments if name.startswith("tests/")
            )
