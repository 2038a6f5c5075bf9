"""Plans as plain data, origins with and without them, and reading in bounded memory."""

import gzip
import json
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scorefleet.errors import InputError
from scorefleet.inputs import arrays, blocks, spill
from scorefleet.inputs.decide import decide
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import Plan
from scorefleet.inputs.read import read_rows
from scorefleet.inputs.reload import reference_column, reload
from scorefleet.inputs.reports import read_pools, read_reports
from scorefleet.inputs.table import Table
from test_inputs import SECRET, in_tmp_path, load, refusal, table, write  # noqa: F401
from test_inputs_files import delimited, json_lines
from test_inputs_pipelines import FORMATS, IDS, SAID, TRUE, references, save


@pytest.mark.parametrize("name", ["p.csv", "p.jsonl", "p.parquet", "p.txt", "parts"])
def test_an_input_is_read_from_its_plan_alone(name, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200)
    monkeypatch.setattr(arrays, "BATCH_ROWS", 8)
    rows = [{"id": n, "pred": f'{SECRET} "{n}",' + "\n" * (name != "p.txt")} for n in range(40)]
    write("p.csv", delimited(rows))
    write("p.jsonl", json_lines(rows))
    write("p.txt", "\n".join(row["pred"] for row in rows))
    pq.write_table(pa.Table.from_pylist(rows), "p.parquet", row_group_size=5)
    for part in range(4):
        write(f"parts/{part}.jsonl", json_lines(rows[10 * part :][:10]))
    plan = decide(Table.find(name, "predictions", ReadOptions(), ["prediction"]), ["prediction"], ReadOptions())
    saved = json.dumps(plan.to_json())
    assert SECRET not in saved and len(plan.partitions) > 2
    assert Plan.from_json(json.loads(saved)) == plan == pickle.loads(pickle.dumps(plan))
    assert read_rows(Table.of(plan), plan).columns["prediction"].to_pylist() == [row["pred"] for row in rows]


def origin_of(corpus, system):
    return json.loads(json.dumps(corpus.origins[system]))


@pytest.mark.parametrize("suffix", FORMATS)
def test_reload_follows_the_plan_where_deciding_again_would_refuse(suffix):
    path = save(f"r.{suffix}", lambda key, _, true: {"id": key, "report": true})
    origin = origin_of(load(save("p.csv", lambda key, said, _: {"id": key, "text": said}), path), "p")
    save(f"r.{suffix}", lambda key, said, true: {"site": "east", "id": key, "notes": said, "report": true})
    assert reload("p", origin).references.flatten().to_pylist() == TRUE
    assert reference_column(origin, "site").to_pylist() == ["east"] * 3
    save(f"r.{suffix}", lambda key, said, true: {"id": key, "notes": true})
    with pytest.raises(InputError, match="has changed"):
        reload("p", origin)


@pytest.mark.parametrize("inside", [True, False])
def test_systems_of_one_file_reload_apart(inside):
    rows = [{"model": m, "id": key, "pred": m + key, "ref": key, "split": "test"} for key in IDS for m in "xy"]
    path = write("p.csv", delimited([*rows[:-1], rows[0] | {"split": "val"}]))
    corpus = load(path, None if inside else references(), system_column="model", split="test", unmatched="shared")
    for system in "xy":
        assert reload(system, origin_of(corpus, system)).systems[system].to_pylist() == [system + "a1", system + "a2"]


LATE = [{"pred": "a b", "ref_1": "r s"}] * 3 + [{"pred": "a b", "ref_1": "r s", "ref_2": "t u"}]
TWO_TEXTS = {"id": IDS, "Findings": TRUE, "Predicted": SAID}
READ_BY_0_2_0 = {
    "truth.csv": (delimited(pa.table(TWO_TEXTS).to_pylist()), {"prediction_column": "Findings"}),
    "truth.json": (json.dumps({"id": IDS, "report": TRUE, "response": SAID}), {"prediction_column": "report"}),
    "header.csv": ("Report Impression\na b.\nc d.\n", None),
    "tabs.txt": ("a b\tc\nd e\tf\ng h\ti\n", {"plain_lines": True}),
    "ids.jsonl": (json_lines([{"question_id": key, "text": "a"} for key in IDS]), None),
    "late.jsonl": (json_lines(LATE), {"reference_column": "ref_1"}),
}


@pytest.mark.parametrize("name", READ_BY_0_2_0)
def test_an_origin_without_a_plan_reloads_the_rows_that_were_scored(name):
    """The options, or a plainer file, give the hash of what 0.2.0 read with no option at all."""
    content, options = READ_BY_0_2_0[name]
    given = None if name == "late.jsonl" else write("r.txt", "r\ns\nt\n")
    if options is None:
        plainer = "a\na\na\n" if name == "ids.jsonl" else content
        scored = load({"p": write("plain.txt", plainer)}, given, plain_lines=True)
    else:
        scored = load({"p": write(name, content)}, given, **options)
    saved = json.dumps(scored.origins["p"] | {"options": {}}).replace("plain.txt", name)
    origin = {key: value for key, value in json.loads(saved).items() if key != "plans"}
    write(name, content)
    again = reload("p", origin)
    assert (again.systems, again.references, again.ids) == (scored.systems, scored.references, scored.ids)
    write(name, content.replace("a", "o"))
    with pytest.raises(InputError, match="has changed"):
        reload("p", origin)


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
@pytest.mark.parametrize(
    ("suffix", "start"), [("txt", "a\n"), ("csv", 'report\n"'), ("jsonl", '"a"\n"'), ("json", '[\n"')]
)
def test_an_endless_line_is_refused_before_it_is_unpacked(suffix, start, compression, monkeypatch):
    monkeypatch.setattr(blocks, "LONGEST_LINE_BYTES", 4 << 20)
    pack = gzip.compress if compression == "gzip" else lambda data: pa.compress(data, compression, asbytes=True)
    path = write(
        f"p.{suffix}.{'gz' if compression == 'gzip' else 'zst'}", pack(start.encode()) + pack(b"x " * 2**19) * 300
    )
    spooled = []
    append = spill.Spool.append
    monkeypatch.setattr(spill.Spool, "append", lambda spool, piece: (spooled.append(len(piece)), append(spool, piece)))
    assert "line 2, is too long" in refusal(path, ["r"])
    assert sum(spooled) <= 8 << 20


def reports(given, **options):
    batches = list(read_reports(given, ReadOptions(**options)))
    ids = None if batches[0].ids is None else [key for batch in batches for key in batch.ids.to_pylist()]
    return ids, [text for batch in batches for text in batch.texts.to_pylist()]


@pytest.mark.parametrize("suffix", FORMATS)
def test_reports(suffix):
    for column in ("report", "reference", "prediction", "findings", "response"):
        assert reports(save(f"a.{suffix}", lambda key, said, _, name=column: {"id": key, name: said})) == (IDS, SAID)
    path = save(f"a.{suffix}", lambda key, said, true: {"n": key, "pred": said, "ref": true})
    with pytest.raises(InputError, match=r"reports: pred, ref\. Choose with --prediction-column"):
        reports(path)
    assert reports(path, prediction_column="ref", id_column="n") == (IDS, TRUE)


def test_reports_by_section_and_split_and_never_as_ids():
    assert reports(["a", None]) == (None, ["a", ""])
    given = table(IDS, findings="abc", impression="xyz", split=["test", "val", "test"])
    assert reports(given, split="test") == (["a1", "a3"], ["a x", "c z"])
    assert reports(given, section="impression")[1] == list("xyz")
    for bad, cause in ((SAID, "looks like a text"), (["a1"] * 3, "repeated ids")):
        with pytest.raises(InputError, match=cause):
            reports(table(bad, report="abc"))
        assert reports(table(bad, report="abc"), by_position=True) == (None, list("abc"))
    with pytest.raises(InputError, match="matches no column"):
        reports(given, id_column="accession")


def test_reports_stream(monkeypatch):
    monkeypatch.setattr(arrays, "BATCH_ROWS", 500)
    ids = pa.array(range(50_000))
    pq.write_table(pa.table({"id": ids, "report": pa.repeat(TRUE[0] * 10, len(ids))}), "a.parquet")
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in read_reports(Path("a.parquet"), ReadOptions())]
    assert len(held) == 100 and max(held) < len(ids) * len(TRUE[0])


def test_pools():
    pools = read_pools(table([1, 2], candidates=[["a", None, ""], None], src="xy"), ReadOptions())
    assert [column.to_pylist() for column in pools] == [["1", "2"], [["a", "", ""], []], ["x", "y"]]
    assert read_pools([["a", "b"], []], ReadOptions()).candidates.to_pylist() == [["a", "b"], []]
    nested = [{"choices": [{"text": "a"}, {"text": "b"}]}]
    assert read_pools(nested, ReadOptions(prediction_column="choices.*.text")).candidates.to_pylist() == [["a", "b"]]
    with pytest.raises(InputError, match="row 2, holds a value of type str where a list"):
        read_pools([["a"], "b"], ReadOptions())
