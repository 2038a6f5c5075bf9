"""A run directory of each released format opens whole. Never write one of tests/runs again: add a migration.

Each has its inputs, and most have what `compare` gave when they were written. Their neural scores are of stand-ins
that are not kept, so those are read from the store by their keys.
"""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kills import killed_at_each_write
from scorefleet.columns import TEXT
from scorefleet.inputs.reload import reload
from scorefleet.runtime.worker import Worker
from scorefleet.stats import bootstrap
from scorefleet.storage.pruning import prune
from scorefleet.storage.rereading import row_statistics
from scorefleet.storage.run_dir import RunDir

RUNS = Path(__file__).parent / "runs"
COMMANDS = {
    "format-1": "score baseline.jsonl tuned.jsonl -r references.jsonl -m bleu -m rouge -m chrf -m ter",
    "format-1-mixed": "score short.jsonl -r other.jsonl -m chrf",
    "format-1-sweep": "sweep out/step-[12].jsonl -r references.jsonl -m bleu",
    "format-2": "score out/step-1.jsonl out/step-2.jsonl -r references.jsonl -m bleu -m rouge -m chrf",
}
# Format 1 took the inverse of each resample, whatever its sign.
REDEFINED = "radcliq-v1-inverse"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.delattr(Worker, "run")
    monkeypatch.setattr("scorefleet.sweep.passes.SETTLE_SECONDS", 0)

    def unpack(name):
        shutil.copytree(RUNS / name, tmp_path, dirs_exist_ok=True)
        manifest = tmp_path / "run/manifest.json"
        manifest.write_text(manifest.read_text().replace("/srv/example", str(tmp_path)))
        return tmp_path / "run"

    return unpack


def contents(run):
    return {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}


def assert_has(records, expected):
    """Later formats may add fields and records."""
    for record in (record for record in expected if record["score"] != REDEFINED):
        keys = [key for key in ("system", "score", "test_set") if key in record]
        (own,) = (each for each in records if all(each[key] == record[key] for key in keys))
        assert {field: own[field] for field in record} == pytest.approx(record)


def assert_whole(folder, name):
    """It has the pinned records and rows, and the store has the statistics of every score."""
    run = RunDir(folder)
    manifest = run.scored()
    assert_has(manifest.records(), pq.read_table(RUNS / name / "run/summary.parquet").to_pylist())
    for entry in manifest.entries():
        pinned = pq.read_table(RUNS / name / f"run/{entry.folder}rows/{entry.file}")
        corpus = reload("system", entry.inputs)
        for metric in entry.metrics:
            rows = run.tables.rows(entry, metric)
            for label in rows.column_names:  # Another processor may round a logarithm otherwise.
                assert rows[label].to_pylist() == pytest.approx(pinned[label].to_pylist(), nan_ok=True)
            first = metric.columns[0]
            from_store = metric.metric().row_columns(row_statistics(run, corpus, metric))[first.score]
            assert from_store == pytest.approx(rows[first.label].to_numpy())


@pytest.mark.parametrize("name", COMMANDS)
def test_it_opens_and_serves_its_results(cli, unpack, tmp_path, name):
    run = unpack(name)
    before = contents(run)
    records = cli("compare", "run", "--format", "json").records
    if (tmp_path / "compare.json").exists():
        assert_has(records, json.loads((tmp_path / "compare.json").read_text()))
    assert cli("report", "run", "-o", "report.html").code == cli("compare", "run", "--group", "patient").code == 0
    assert_whole(run, name)
    assert contents(run) == before, "what only reads writes nothing, so the directory may be read-only"

    assert cli(*COMMANDS[name].split(), "-o", "run").code == 0
    assert not list(run.glob("store/*/*"))
    assert_whole(run, name)
    assert cli("prune", "run").code == 0
    assert_whole(run, name)
    assert_has(cli("compare", "run", "--format", "json").records, records)


def test_systems_with_other_references_become_test_sets(unpack):
    test_sets = RunDir(unpack("format-1-mixed")).scored().test_sets
    assert {name: list(each.systems) for name, each in test_sets.items()} == {
        "references": ["baseline", "tuned"],
        "other": ["short"],
    }


def test_an_old_inverse_of_a_negative_mean_is_not_shown_and_does_not_decide(cli, unpack):
    records = RunDir(unpack("format-1-sweep")).scored().records()
    assert [record["value"] is None for record in records if record["score"] == REDEFINED] == [False, True]
    compared = cli("compare", "run", "--score", REDEFINED, "--format", "json").records
    assert [record["rank"] for record in compared] == [2, 1]


def test_a_migration_survives_a_kill_at_any_write(unpack):
    for run in killed_at_each_write(unpack("format-1-mixed"), lambda run: RunDir(run).prepare()):
        assert_whole(run, "format-1-mixed")
        RunDir(run).prepare()
        assert (RunDir(run).manifest().scorefleet_format, list(run.glob("store/*/*"))) == (2, [])
        assert RunDir(run).has_summary_of(RunDir(run).manifest())
        prune(RunDir(run))
        assert_whole(run, "format-1-mixed")


def test_prune_keeps_results_of_format_1_whose_inputs_are_away(unpack, tmp_path):
    run = unpack("format-1-mixed")
    (tmp_path / "tuned.jsonl").rename(tmp_path / "away")
    prune(RunDir(run))
    (tmp_path / "away").rename(tmp_path / "tuned.jsonl")
    assert_whole(run, "format-1-mixed")


def test_rows_keep_their_buckets():
    """Sums that were stored earlier are paired with new ones by bucket."""
    ids = pa.array([f"study-{row:06}" for row in range(3000)], TEXT)
    assert bootstrap.assign(3000, ids)[:4].tolist() == [940, 1874, 1961, 560]
    assert bootstrap.assign(3000, None)[:4].tolist() == [0, 1191, 606, 1599]
