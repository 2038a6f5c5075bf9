"""Ranges of rows, read in place from an extent alone."""

import gzip
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, fs

from scorefleet.columns import TEXT, TEXT_LISTS
from scorefleet.errors import InputError
from scorefleet.inputs import arrays, blocks, reorder, spill
from scorefleet.inputs.arrays import take
from scorefleet.inputs.decide import decide
from scorefleet.inputs.files import File
from scorefleet.inputs.formats.csv import CsvReader
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.read import read_rows
from scorefleet.inputs.spans import Unreachable, extent_of, read_steps
from scorefleet.inputs.table import Table
from test_inputs import SECRET, in_tmp_path, write  # noqa: F401
from test_inputs_files import delimited, json_lines
from test_s3 import bucket  # noqa: F401

ROLES = ["prediction", "reference"]
ROWS = [{"id": n, "pred": f'{SECRET} "{n}",\né' if n % 7 else None, "ref": f"true {n}"} for n in range(100)]
NAMES = ["p.parquet", "parquets", "p.arrow", "arrows", "p.jsonl", "jsonls", "p.csv"]


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 400)
    monkeypatch.setattr(arrays, "BATCH_ROWS", 16)


def save(name, rows=ROWS):
    if "." not in name:
        Path(name).mkdir(exist_ok=True)
        for part, start in enumerate(range(0, len(rows), 9)):
            save(f"{name}/{part}.{name[:-1]}", rows[start : start + 9])
    elif name.endswith("csv"):
        write(name, "\ufeff" + delimited(rows).replace("\n50,", "\n\n,,\n50,"))
    elif name.endswith("jsonl"):
        write(name, json_lines(rows).replace("\n", "\n\n", 1))
    elif name.endswith("arrow"):
        feather.write_feather(pa.Table.from_pylist(rows), name, chunksize=40)
    else:
        pq.write_table(pa.Table.from_pylist(rows), name, row_group_size=40)
    return name


def opened(given, roles=ROLES, **options):
    table = Table.find(given, "predictions", ReadOptions(**options), roles)
    return table, decide(table, roles, ReadOptions(**options))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("rows", "step"), [(range(100), 32), (range(37, 82), 7), (range(99, 100), 5), (range(9), 9)])
def test_any_range_is_read_as_the_whole_is(name, rows, step, monkeypatch):
    table, plan = opened(save(name))
    whole = read_rows(table, plan)
    extent = extent_of(table, plan)
    assert extent.rows == 100 and len(extent.partitions) > 2
    sent = pickle.dumps(extent.part(rows))
    assert SECRET.encode() not in sent
    monkeypatch.delattr(File, "parts")
    steps = list(read_steps(pickle.loads(sent), rows, step))
    assert len(steps) == len(rows[::step])
    for start, read in zip(rows[::step], steps, strict=True):
        stop = min(start + step, rows.stop)
        assert read.columns == {role: column[start:stop] for role, column in whole.columns.items()}
        assert read.saved_plan == whole.saved_plan


def test_a_part_has_only_the_partitions_of_its_rows():
    extent = extent_of(*opened(save("parquets")))
    assert [span.part for span in extent.part(range(18, 36)).partitions] == ["2.parquet", "3.parquet"]
    assert not list(read_steps(extent, range(20, 20), 4))


@pytest.mark.parametrize("name", NAMES)
def test_a_message_has_the_row_of_the_whole_input(name):
    rows = [row | {"pred": "x" * 100_001} if row["id"] == 61 else row for row in ROWS]
    extent = extent_of(*opened(save(name, rows)))
    assert sum(map(len, read_steps(extent, range(50, 61), 8))) == 11
    with pytest.raises(InputError, match="row 62, has 100,001 characters"):
        list(read_steps(extent, range(50, 70), 8))


@pytest.mark.parametrize("name", [name for name in NAMES if "." in name])
def test_a_file_that_is_gone_or_changed_is_unreachable(name):
    extent = extent_of(*opened(save(name)))
    save(name, [row | {"ref": row["ref"].upper()} for row in ROWS])
    os.utime(name, (0, 0))
    with pytest.raises(Unreachable, match="has changed"):
        list(read_steps(extent, range(50, 60), 8))
    Path(name).unlink()
    with pytest.raises(Unreachable, match="No such file"):
        list(read_steps(extent, range(50, 60), 8))


def test_what_cannot_be_read_in_place_has_no_extent():
    packed = write("p.parquet.gz", gzip.compress(Path(save("p.parquet")).read_bytes()))
    assert extent_of(*opened(packed)) is None
    assert extent_of(*opened(ROWS)) is None
    assert extent_of(*opened(write("p.json", json.dumps(ROWS)))) is None
    assert extent_of(*opened(write("p.csv", delimited(ROWS).encode("cp1252")), encoding="cp1252")) is None
    assert extent_of(*opened("p.parquet"), fewest_rows=101) is None
    assert extent_of(*opened(save("s.parquet", [row | {"split": "test"} for row in ROWS]), split="test")) is None


def test_deciding_and_counting_open_each_part_once(monkeypatch):
    paths = []
    random_access = File.random_access
    monkeypatch.setattr(File, "random_access", lambda file: paths.append(file.path) or random_access(file))
    assert extent_of(*opened(save("parquets"))).rows == 100
    assert len(paths) == len(set(paths)) == 12


def test_a_parquet_file_is_told_by_its_footer_too():
    extent = extent_of(*opened(save("p.parquet")))
    before = Path("p.parquet").stat()
    save("p.parquet", [row | {"ref": row["ref"].upper()} for row in ROWS])
    os.utime("p.parquet", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("p.parquet").stat().st_size == before.st_size
    with pytest.raises(Unreachable, match="has changed"):
        list(read_steps(extent, range(8), 8))


@pytest.mark.parametrize("name", [name for name in NAMES if "." in name])
def test_a_file_that_is_written_while_it_is_read_gives_no_mixed_rows(name, monkeypatch):
    monkeypatch.setattr(blocks, "HEAD_BYTES", 64)
    table, plan = opened(save(name))
    steps = read_steps(extent_of(table, plan), range(100), 8)
    next(steps)
    save(name, [row | {"ref": row["ref"].upper()} for row in ROWS])
    os.utime(name, (0, 0))
    with pytest.raises(Unreachable, match="has changed"):
        list(steps)
    with pytest.raises(InputError, match=r"changed while it was read|damaged"):
        read_rows(table, plan)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_copied(name, monkeypatch):
    monkeypatch.delattr(spill, "Spool")
    assert sum(map(len, read_steps(extent_of(*opened(save(name))), range(100), 8))) == 100


@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
@pytest.mark.parametrize("suffix", ["txt", "jsonl"])
def test_a_text_a_line(suffix, end):
    texts = [f"text {n} é" if n % 9 else "" for n in range(200)]
    path = write(f"p.{suffix}", "\n".join(texts if suffix == "txt" else map(json.dumps, texts)) + end)
    extent = extent_of(*opened(path, ["prediction"]))
    (read,) = read_steps(extent, range(45, extent.rows), 500)
    assert read.columns["prediction"].to_pylist() == texts[45:]


def test_a_small_file_is_not_parsed_to_be_counted(monkeypatch):
    monkeypatch.delattr(CsvReader, "_parse")
    assert extent_of(*opened(save("p.csv")), fewest_rows=1000) is None


def test_a_quoted_field_may_go_on_far_past_its_block(monkeypatch):
    monkeypatch.setattr(blocks, "HEAD_BYTES", 64)
    rows = [row | {"pred": 'a ""\n' * (row["id"] * 9)} for row in ROWS[:30]]
    (read,) = read_steps(extent_of(*opened(save("p.csv", rows))), range(30), 30)
    assert read.columns["prediction"].to_pylist() == [row["pred"] for row in rows]


@pytest.mark.parametrize("name", ["p.json", "p.jsonl", "p.json.gz"])
def test_one_json_value_has_a_limit_and_json_lines_have_none(name, monkeypatch):
    monkeypatch.setattr(blocks, "LARGEST_JSON_BYTES", 1000)
    pack = gzip.compress if name.endswith("gz") else bytes
    with pytest.raises(InputError, match=r"one JSON value of more than .* Write it as JSON Lines"):
        opened(write(name, pack(json.dumps(ROWS).encode()[:-9])))
    assert len(read_rows(*opened(write(name, pack(json_lines(ROWS).encode()))))) == 100


def test_a_url_is_read_in_place_unless_it_has_a_password(bucket):  # noqa: F811
    url, files = bucket
    Path("local").mkdir()
    for name in ("parquets", "p.csv", "p.arrow"):
        Path(save(name, ROWS[:20])).rename(f"local/{name}")
    files.create_dir("reports/in/parquets")
    fs.copy_files(str(Path("local").absolute()), "reports/in", destination_filesystem=files)
    for name in ("parquets", "p.csv", "p.arrow"):
        (read,) = read_steps(extent_of(*opened(url(f"in/{name}"))), range(7, 12), 8)
        assert read.ids.to_pylist() == ["7", "8", "9", "10", "11"]
    assert extent_of(*opened(url("in/p.csv").replace("://", "://test:test@"))) is None


@pytest.mark.parametrize("missing", [0, 7])
@pytest.mark.parametrize("as_lists", [False, True])
def test_a_large_column_is_sorted_into_the_order_that_fetching_gives(missing, as_lists, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ", "", "a\0b", "é肺", *(f"text {row}" * (row % 5) for row in range(300))]
    column = pa.array(texts, TEXT)
    if as_lists:
        column = pa.array([texts[row : row + row % 3] for row in range(len(texts))], TEXT_LISTS)
    rows = rng.permutation(len(column))[:250]
    rows[rng.choice(len(rows), missing)] = -1
    monkeypatch.setattr(reorder, "MOST_BYTES_FETCHED", 0)
    monkeypatch.setattr(reorder, "BATCH_ROWS", 64)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert reorder.reordered(column, rows).equals(take(column, rows))
    assert not list(tmp_path.iterdir())
