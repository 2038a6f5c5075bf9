"""Ranges of rows, read in place from an extent alone."""

import gzip
import os
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scorefleet.errors import InputError
from scorefleet.inputs import arrays, blocks
from scorefleet.inputs.decide import decide
from scorefleet.inputs.files import File
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.read import read_rows
from scorefleet.inputs.spans import Unreachable, extent_of, read_steps
from scorefleet.inputs.table import Table
from test_inputs import SECRET, in_tmp_path, write  # noqa: F401

ROLES = ["prediction", "reference"]
ROWS = [{"id": n, "pred": f'{SECRET} "{n}",\né' if n % 7 else None, "ref": f"true {n}"} for n in range(100)]
NAMES = ["p.parquet", "parquets"]


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 400)
    monkeypatch.setattr(arrays, "BATCH_ROWS", 16)


def save(name, rows=ROWS):
    if "." not in name:
        Path(name).mkdir(exist_ok=True)
        for part, start in enumerate(range(0, len(rows), 9)):
            save(f"{name}/{part}.{name[:-1]}", rows[start : start + 9])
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
    before = Path(name).stat()
    save(name, [row | {"ref": row["ref"].upper()} for row in ROWS])
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Unreachable, match="has changed"):
        list(read_steps(extent, range(50, 60), 8))
    Path(name).unlink()
    with pytest.raises(Unreachable, match="No such file"):
        list(read_steps(extent, range(50, 60), 8))


def test_what_cannot_be_read_in_place_has_no_extent():
    packed = write("p.parquet.gz", gzip.compress(Path(save("p.parquet")).read_bytes()))
    assert extent_of(*opened(packed)) is None
    assert extent_of(*opened(ROWS)) is None
    assert extent_of(*opened("p.parquet"), fewest_rows=101) is None
    assert extent_of(*opened(save("s.parquet", [row | {"split": "test"} for row in ROWS]), split="test")) is None


def test_deciding_and_counting_open_each_part_once(monkeypatch):
    paths = []
    random_access = File.random_access
    monkeypatch.setattr(File, "random_access", lambda file: paths.append(file.path) or random_access(file))
    assert extent_of(*opened(save("parquets"))).rows == 100
    assert len(paths) == len(set(paths)) == 12
