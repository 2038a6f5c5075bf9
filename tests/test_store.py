"""The packed store, whole states for readers, and `prune`."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import scorefleet
from fixtures.reports import reports
from kills import killed_at_each_write
from scorefleet.hashing import digest
from scorefleet.inputs.load import load_corpus
from scorefleet.metrics.base import f1
from scorefleet.report import comparison, slices
from scorefleet.runtime.worker import Worker
from scorefleet.storage import codec
from scorefleet.storage.folder import Folder
from scorefleet.storage.pruning import prune
from scorefleet.storage.run_dir import RunDir
from scorefleet.storage.store import Store

REFERENCES, SYSTEMS = reports(60, systems=3)
KEYS = [digest(str(number)) for number in range(300)]
CELLS = [
    st.floats(),
    st.integers(0, 300).map(float),
    st.sampled_from([0.0, -0.0, 1.0, 65535.0, 65536.0, -1.0]),
    st.fractions(0, 1, max_denominator=300).map(float),
]


@given(st.data(), st.integers(1, 12), st.lists(st.sampled_from(CELLS), min_size=1, max_size=10), st.booleans())
def test_statistics_come_back_to_the_bit(data, rows, kinds, with_f1):
    columns = [data.draw(arrays(np.float64, rows, elements=cells)) for cells in kinds]
    with np.errstate(all="ignore"):
        for _ in range(2 if with_f1 and len(columns) > 1 else 0):
            columns.insert(0, f1(columns[0], columns[1]))
    matrix = np.column_stack(columns)
    decoded = codec.decode(codec.encode(matrix))
    assert (decoded.shape, decoded.tobytes()) == (matrix.shape, matrix.tobytes())


def test_a_column_that_changes_its_kind_late_comes_back():
    ratios = np.arange(400).reshape(200, 2) % 7 / 7
    matrix = np.column_stack([f1(*ratios.T), ratios, np.arange(200)])
    matrix[-1] = [0.3, np.pi, -0.0, 0.5]
    assert codec.decode(codec.encode(matrix)).tobytes() == matrix.tobytes()


def test_the_default_metrics_take_under_60_bytes_a_pair_past_the_buckets(tmp_path):
    """The buckets are of a fixed size, under 2 bytes a pair at 160,000 rows."""
    references, (predictions,) = reports(16384)
    scorefleet.score(predictions, references, out=tmp_path)
    files = [*tmp_path.glob("store/*"), *tmp_path.glob("rows/*")]
    assert sum(file.stat().st_size for file in files) / len(references) < 58


def filled(folder, keys=KEYS):
    """A store that has committed after each result, and is not closed."""
    store = Store(Folder(folder))
    store.refresh()
    for key in keys:
        store.put(key, matrix_of(key))
        store.commit()
    return store


def matrix_of(key):
    return np.random.default_rng(int(key, 16)).random((3, 2))


def served(folder):
    store = Store(Folder(folder))
    return [key for key in KEYS if np.array_equal(store.get(key), matrix_of(key))]


def test_what_is_committed_is_there_at_once_in_one_file(tmp_path):
    store = filled(tmp_path)
    assert (served(tmp_path), len(list(tmp_path.glob("store/*.pack")))) == (KEYS, 1)
    store.flush()


@pytest.mark.parametrize("is_closed", [False, True])
def test_damage_anywhere_costs_at_most_one_result_and_a_cut_those_after_it(tmp_path, is_closed):
    store = filled(tmp_path, KEYS[:3])
    (file,) = tmp_path.glob("store/*.pack")
    unclosed = file.read_bytes()
    store.flush()
    sound = file.read_bytes() if is_closed else unclosed
    for place in range(0, len(sound), 5):
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 0x41]) + sound[place + 1 :])
        assert len(served(tmp_path)) == (2 if place < len(unclosed) else 3)
        file.write_bytes(sound[:place])
        kept = served(tmp_path)
        assert kept == KEYS[: len(kept)]
        assert (len(kept) == 3) == (place >= len(unclosed))


def test_many_runs_leave_few_packs_and_the_latest_result_of_a_key_wins(tmp_path):
    early = Store(Folder(tmp_path))
    for number, key in enumerate(KEYS[:140]):
        store = filled(tmp_path, [key])
        store.put(KEYS[-1], np.full((1, 1), number))
        store.flush()
        store.finish()
        assert Store(Folder(tmp_path)).get(KEYS[-1]) == number
        if not number:
            early.list_packs()
    assert served(tmp_path) == KEYS[:140]
    assert len(list(tmp_path.glob("store/*"))) <= 66
    assert np.array_equal(early.get(KEYS[0]), matrix_of(KEYS[0])), "a reader follows a record to its new pack"


def score(run, metrics="chrf", **systems):
    return scorefleet.score({name: SYSTEMS[n] for name, n in systems.items()}, REFERENCES, metrics, out=run)


def values(run):
    records = comparison.compare(RunDir(run), comparison.Question())
    return [round(record["value"], 9) for record in records]


def test_a_reader_sees_a_whole_state_wherever_a_writer_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("scorefleet.report.resampling.ROUNDS", 1)
    score(tmp_path / "before", a=0, b=1)
    score(tmp_path / "after", a=2, b=0)
    states = [values(tmp_path / "before"), values(tmp_path / "after")]
    seen = set()
    for run in killed_at_each_write(tmp_path / "before", lambda run: score(run, a=2, b=0)):
        seen.add(states.index(values(run)))
        score(run, a=2, b=0)
        for table in ("summary", "rows/a", "buckets/b"):
            assert pq.read_table(run / f"{table}.parquet") == pq.read_table(tmp_path / f"after/{table}.parquet")
    assert seen == {0, 1}


def test_a_reader_that_a_writer_overtakes_starts_again(tmp_path, monkeypatch):
    score(tmp_path, a=0, b=1)
    stored_sums = slices._stored_sums
    results = []

    def overtaken(*arguments):
        results.append(score(tmp_path, a=2, b=0))
        return stored_sums(*arguments)

    monkeypatch.setattr(slices, "_stored_sums", overtaken)
    assert values(tmp_path) == pytest.approx(list(results[0].values()))


def record_count(run):
    return sum(map(len, RunDir(run).store.list_packs().values()))


def test_prune_drops_what_no_score_uses(cli, tmp_path, monkeypatch):
    run = tmp_path / "run"
    score(run, a=0, b=1)
    score(run, a=2)
    filled(run).flush()
    (run / "annotations/model").mkdir(parents=True)
    (run / "annotations/model/0.arrow").write_text("vectors")
    pq.write_table(pa.table({"mine": [1]}), run / "rows/mine.parquet")
    before = values(run)
    assert cli("prune", "run").out.startswith("Freed")
    assert (record_count(run), values(run), (run / "annotations").exists()) == (4, before, False)
    assert cli("prune", "run").out == "Freed 0 bytes.\n"

    assert cli("prune", "run", "--forget", "b", "--forget", "c").code == cli("prune", "elsewhere").code == 2
    assert cli("prune", "run", "--forget", "b").code == 0
    assert (record_count(run), sorted(file.stem for file in run.glob("rows/*"))) == (2, ["a", "mine"])
    assert pq.read_table(run / "summary.parquet")["system"].to_pylist() == ["a"]
    monkeypatch.delattr(Worker, "run")
    assert score(run, a=2)["chrf"] == pytest.approx(before[0])


def test_a_prune_that_is_killed_loses_no_result_in_use(tmp_path, monkeypatch):
    score(tmp_path / "run", a=0, b=1)
    expected = score(tmp_path / "run", a=0).records
    monkeypatch.delattr(Worker, "run")
    for run in killed_at_each_write(tmp_path / "run", lambda run: prune(RunDir(run), ["b"])):
        assert score(run, a=0).records == expected
        prune(RunDir(run), {"b"} & set(RunDir(run).manifest().test_sets["default"].systems))
        assert [file.name for file in run.glob("rows/*")] == ["a.parquet"]


def test_prune_beside_a_command_that_is_scoring_costs_it_nothing(cli, tmp_path, monkeypatch):
    score(tmp_path / "run", a=0)
    score(tmp_path / "run", a=1)
    run = RunDir(tmp_path / "run")
    with scorefleet.Scorer("chrf") as scorer:
        corpus = load_corpus({"unused": SYSTEMS[0], "new": SYSTEMS[2]}, REFERENCES, None, scorer.read_options())
        scored = scorer.score_corpus(corpus, run)
    assert "unfinished work is kept" in cli("prune", "run").err
    assert record_count(tmp_path / "run") == 3, "the result and the list of a, and the result of new"
    run.write(scored)
    assert cli("prune", "run").err == ""
    monkeypatch.delattr(Worker, "run")
    assert score(tmp_path / "run", unused=0, new=2).records == scored.result.records
