"""Large files that line up are scored by ranges, and give what reading them whole gives."""

import gc
import json
import logging
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import polars
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import scorefleet
from scorefleet import hashing
from scorefleet.api import scoring
from scorefleet.errors import InputError
from scorefleet.inputs.in_step import CannotStream, files_in_step
from scorefleet.inputs.load import Opener, load_corpus
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.reload import reload
from scorefleet.inputs.repeats import SortedRuns
from scorefleet.metrics.base import Context, MeanMetric, Needs
from scorefleet.metrics.spec import parse_metric
from scorefleet.options import RunOptions
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.streams import findings
from scorefleet.runtime.streams.fitting import fit_by_ranges
from scorefleet.runtime.streams.ranges import Stream, shrinking_ranges
from scorefleet.runtime.threads import Threads
from scorefleet.runtime.worker import Worker
from scorefleet.storage.pruning import prune
from scorefleet.storage.rereading import stored_statistics
from scorefleet.storage.run_dir import RunDir
from stream_cases import ROWS, changed, ids, texts, write

WHOLE = "reads the inputs whole"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    ours = write(folder / "ours", part_rows=70_001, id=ids(), prediction=changed(texts(1), 9000, ""))
    return ours, write(folder / "truth.parquet", id=ids(), reference=texts(2))


@pytest.fixture
def streamed(caplog):
    def score(*arguments, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "scorefleet"):
            result = scorefleet.score(*arguments, **options)
        assert WHOLE not in caplog.text
        return result

    return score


@pytest.fixture
def whole(monkeypatch):
    def refuse(*arguments):
        raise CannotStream("a test says so")

    def score(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(scoring, "files_in_step", refuse)
            return scorefleet.score(*arguments, **options)

    return score


@pytest.fixture
def scored_pairs(monkeypatch):
    sizes = []
    run = Worker.run

    def counted(worker, work, table, *more, **options):
        sizes.append(len(table))
        return run(worker, work, table, *more, **options)

    monkeypatch.setattr(Worker, "run", counted)
    return sizes


def same(ours, theirs):
    assert ours.records == theirs.records
    assert [ours.counts(system) for system in ours.systems] == [theirs.counts(system) for system in theirs.systems]
    assert ours.rows.equals(theirs.rows)


def entry_of(run, system="ours"):
    (test_set,) = RunDir(run).manifest().test_sets.values()
    return test_set.systems[system]


@dataclass(frozen=True)
class Length(MeanMetric):
    name = "length"

    def statistics(self, batch, fitted):
        return pc.utf8_length(batch.texts).to_numpy()[batch.predictions] / 7


@dataclass(frozen=True)
class LengthOnDevice(Length):
    name = "length-on-device"
    needs = Needs.DEVICE


@dataclass(frozen=True)
class FittedLength(Length):
    def fit(self, corpus):
        assert len(corpus.references) == ROWS
        return {}


def test_scores_rows_counts_and_the_manifest_are_those_of_reading_whole(files, streamed, whole, tmp_path):
    other = write(tmp_path / "other.parquet", id=ids(), prediction=texts(3))
    arguments = [files[0], other], files[1], ["bleu", "cider"]
    ours = streamed(*arguments, out=tmp_path / "a", clean="lowercase")
    same(ours, whole(*arguments, out=tmp_path / "b", clean="lowercase"))
    for system in ("ours", "other"):
        entries = [entry_of(tmp_path / run, system) for run in "ab"]
        for metric in (*entries[0].metrics, *entries[1].metrics):
            metric.pairs_per_second = None
        assert replace(entries[0], parts=None) == entries[1]
        for table in (f"rows/{system}.parquet", f"buckets/{system}.parquet"):
            assert pq.read_table(tmp_path / "a" / table).equals(pq.read_table(tmp_path / "b" / table))
    assert (tmp_path / "a/rows/ours.parquet").is_dir()
    assert polars.read_parquet(tmp_path / "a/rows/ours.parquet")["id"].to_list() == ids().to_pylist()
    assert len(reload("ours", entry_of(tmp_path / "a").inputs)) == ROWS


def test_one_table_without_ids_and_with_several_references(streamed, whole, tmp_path):
    references = pa.ListArray.from_arrays(np.arange(ROWS + 1, dtype=np.int32) * 2, texts(4, 2 * ROWS))
    table = write(tmp_path / "all.parquet", prediction=texts(5), references=references)
    same(streamed(table, metrics="rouge", workers=1), whole(table, metrics="rouge"))


def test_text_formats_line_up_with_each_other(streamed, whole, tmp_path):
    csv.write_csv(pa.table({"id": ids(), "reference": texts(2)}), tmp_path / "truth.csv")
    (tmp_path / "plain.txt").write_text("\n".join(texts(1).to_pylist()))
    lines = (f'{{"id": "s{row}", "prediction": "{text}"}}\n' for row, text in enumerate(texts(3).to_pylist()))
    (tmp_path / "lines.jsonl").write_text("".join(lines))
    arguments = [tmp_path / "plain.txt", tmp_path / "lines.jsonl"], tmp_path / "truth.csv", Length()
    same(streamed(*arguments), whole(*arguments))


def test_idf_is_the_same_by_ranges(files, stand_ins):
    metric = parse_metric(stand_ins.bertscore() + ",idf=true,layer=1").resolve(Context())
    corpus = load_corpus(*files, None, ReadOptions())
    with closing(Threads(RunOptions(device="cpu"), remember=False)) as threads:
        stream = Stream(files_in_step(*files, None, Opener(ReadOptions()), False), threads, Progress())
        by_ranges = fit_by_ranges(stream, 0, metric, corpus)
    assert np.array_equal(by_ranges.fitted["idf"], metric.fit(corpus)["idf"])


def test_a_metric_on_a_device_shares_the_range_with_the_others(files, streamed, whole, tmp_path, scored_pairs):
    metrics = [Length(), LengthOnDevice()]
    ours = streamed(*files, metrics, out=tmp_path, device="cpu")
    scored_pairs.clear()
    same(ours, whole(*files, metrics, out=tmp_path, device="cpu"))
    assert not scored_pairs


def test_either_way_serves_the_other_and_replaces_its_table(files, streamed, whole, tmp_path, scored_pairs):
    run = tmp_path / "run"
    first = whole(*files, Length(), out=run)
    scored_pairs.clear()
    for score, is_folder in ((streamed, True), (streamed, True), (whole, False)):
        same(score(*files, Length(), out=run), first)
        assert (run / "rows/ours.parquet").is_dir() == is_folder
        assert pq.read_table(run / "rows/ours.parquet").equals(first.rows.drop_columns("system"))
    assert not scored_pairs
    edited = write(tmp_path / "ours.parquet", id=ids(), prediction=changed(texts(1), 9000, "clear"))
    streamed({"ours": edited}, files[1], Length(), out=run)
    assert scored_pairs == [8192]


def test_earlier_metrics_stay_and_prune_keeps_what_is_used(files, streamed, tmp_path):
    first = streamed(*files, Length(), out=tmp_path)
    run = RunDir(tmp_path)
    prune(run)
    entry = entry_of(tmp_path)
    assert run.tables.are_sound(entry)
    assert run.tables.ids(entry).equals(ids().cast(pa.large_string()))
    stored = np.concatenate(list(stored_statistics(run, "ours", entry, entry.metrics[0])))
    assert np.array_equal(stored[:, 0], first.rows["length"])
    second = streamed(*files, "coco-rouge", out=tmp_path)
    table = pq.read_table(tmp_path / "rows/ours.parquet")
    assert table["length"].equals(first.rows["length"])
    assert table[second.scores[0]].equals(second.rows[second.scores[0]])
    assert not list((tmp_path / "staged").iterdir())


def test_a_stopped_run_resumes_and_prune_drops_its_parts(files, streamed, tmp_path, monkeypatch, scored_pairs):
    run = Worker.run

    def failing(*arguments, **options):
        if len(scored_pairs) == 20:
            raise KeyboardInterrupt
        return run(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Worker, "run", failing)
        streamed(*files, Length(), out=tmp_path, workers=1)
    streamed(*files, Length(), out=tmp_path)
    assert sum(scored_pairs) == ROWS
    assert list((tmp_path / "staged").iterdir())
    gc.collect()  # The stopped command's lock goes with it.
    prune(RunDir(tmp_path), forget=["ours"])
    assert not [
        path for path in tmp_path.rglob("*") if path.suffix in (".pack", ".parquet") and path.parent != tmp_path
    ]


def test_a_long_system_of_format_1_can_be_read_again_and_joined_by_another(files, whole, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(hashing, "MOST_ROWS_HASHED_WHOLE", ROWS)
        old = whole(*files, Length(), out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (test_set,) = manifest["test_sets"].values()
    del test_set["systems"]["ours"]["hashed_whole"]
    (tmp_path / "manifest.json").write_text(json.dumps({"scorefleet_format": 1, "systems": test_set["systems"]}))
    assert len(reload("ours", entry_of(tmp_path).inputs)) == ROWS
    new = scorefleet.score({"new": files[0]}, files[1], Length(), out=tmp_path)
    assert (new.test_set, new.records[0]["signature"]) == (old.test_set, old.records[0]["signature"])


@pytest.mark.parametrize("swapped", [(3, 300), (ROWS - 9000, ROWS - 1)], ids=["early", "late"])
def test_rows_in_another_order_are_joined_by_id(files, streamed, swapped, tmp_path, caplog):
    expected = streamed(*files, Length())
    order = np.arange(ROWS)
    order[list(swapped)] = swapped[::-1]
    table = pq.read_table(write(tmp_path / "all.parquet", id=ids(), prediction=changed(texts(1), 9000, "")))
    pq.write_table(table.take(order), tmp_path / "ours.parquet")
    with caplog.at_level(logging.INFO, "scorefleet"):
        same(scorefleet.score(tmp_path / "ours.parquet", files[1], Length()), expected)
    assert "do not line up" in caplog.text
    assert caplog.text.count("reference from") == 2  # Once for each call.


@pytest.mark.parametrize(
    ("row", "value", "message"),
    [
        (ROWS - 1, "s5", f"in row {ROWS} repeats row 6"),
        (7, "s5", "repeats row 6"),
        (99_999, "", "row 100000, has no id"),
    ],
)
def test_bad_ids_are_refused_by_their_rows(row, value, message, tmp_path):
    table = write(tmp_path / "all.parquet", id=changed(ids(), row, value), prediction=texts(1), reference=texts(2))
    with pytest.raises(InputError, match=message):
        scorefleet.score(table, metrics=Length())


def test_ids_that_only_share_a_hash_are_no_repeat(files, streamed, monkeypatch):
    hashes_of = findings.hashes_of
    ours, theirs = hashes_of(pa.array(["s5", "s200000"], pa.large_string()))
    monkeypatch.setattr(
        findings, "hashes_of", lambda texts: np.where(hashes_of(texts) == theirs, ours, hashes_of(texts))
    )
    assert streamed(*files, Length()).size == ROWS


def test_what_every_step_refuses_is_refused_at_once(files, tmp_path, caplog):
    thoughts = pc.binary_join_element_wise("<think>hm</think>", texts(1, words=1), " ")
    ours = write(tmp_path / "ours.parquet", id=ids(), prediction=thoughts)
    with caplog.at_level(logging.INFO), pytest.raises(InputError, match=r"likewise in the rest.*--clean reasoning"):
        scorefleet.score(ours, files[1], Length(), out=tmp_path / "run")
    assert WHOLE not in caplog.text
    assert not (tmp_path / "run").exists()


def test_the_whole_decides_what_one_step_would_refuse(files, tmp_path):
    thoughts = pa.concat_arrays([pa.array(["<think>hm</think> clear"] * 8192), texts(1)[8192:]])
    ours = write(tmp_path / "ours.parquet", id=ids(), prediction=thoughts)
    assert scorefleet.score(ours, files[1], Length()).counts("ours")["reasoning"] == 8192


def test_notes_are_said_once_and_with_their_rows(files, streamed, tmp_path, caplog):
    marked = changed(changed(texts(1), 9000, "<think>hm</think> clear"), 90_000, "<think>hm</think>")
    result = streamed(write(tmp_path / "ours.parquet", id=ids(), prediction=marked), files[1], Length())
    assert result.counts("ours")["reasoning"] == 2
    assert caplog.text.count("Texts hold") == 1
    assert "In rows 8,193 to 16,384 (and in 1 more such blocks): Texts hold reasoning" in caplog.text
    streamed(write(tmp_path / "copy.parquet", id=ids(), prediction=texts(2)), files[1], Length())
    assert caplog.text.count("every prediction equals") == 1
    assert "In rows" not in caplog.text


def test_a_plug_in_is_fitted_on_the_whole(files):
    assert scorefleet.score(*files, FittedLength()).size == ROWS


def test_a_file_that_changes_between_the_passes_is_read_again(files, tmp_path, monkeypatch):
    ours = write(tmp_path / "ours.parquet", id=ids(), prediction=pa.repeat("abcdefg", ROWS))

    def replace_file(run):
        monkeypatch.undo()
        write(ours, id=ids(), prediction=pa.repeat("abcdefg" * 2, ROWS))
        RunDir.prepare(run)

    monkeypatch.setattr(RunDir, "prepare", replace_file)
    assert scorefleet.score(ours, files[1], Length(), out=tmp_path / "run")["length"] == 2


def test_a_large_row_group_is_cut_into_few_tasks(streamed, tmp_path):
    pq.write_table(pa.table({"prediction": texts(1), "reference": texts(2)}), tmp_path / "all.parquet")
    streamed(tmp_path / "all.parquet", metrics=Length(), out=tmp_path / "run", keep_rows=False, workers=2)
    assert entry_of(tmp_path / "run", "all").parts.files <= 6


def test_without_rows_a_result_says_so(files, streamed):
    with pytest.raises(InputError, match="keep_rows"):
        _ = streamed(*files, Length(), keep_rows=False).rows


def test_repeats_are_found_across_runs_and_bins():
    rng = np.random.default_rng(0)
    values = rng.integers(2**64, size=500, dtype=np.uint64, endpoint=False)
    runs = [np.sort(rng.choice([*values, np.uint64(0), np.uint64(2**64 - 1)], 900)) for _ in range(4)]
    hashes = SortedRuns(7 << 20)
    for run in runs:
        hashes.add(run)
    assert sum(map(len, hashes.repeats())) == 3600 - len(np.unique(runs))
    hashes.close()


@pytest.mark.parametrize(("rows", "workers"), [(ROWS, 1), (10**7, 2), (10**6, 256), (10**9, 800)])
def test_ranges_are_whole_blocks_and_cover_the_rows(rows, workers):
    ranges = shrinking_ranges(rows, workers, min(512 * workers, 1 << 18), 1 << 18)
    assert [each.start for each in ranges] + [rows] == [0] + [each.stop for each in ranges]
    assert all(each.start % 8192 == 0 and 0 < len(each) <= 1 << 18 for each in ranges)
    assert len(ranges) >= min(workers, rows // 8192)
