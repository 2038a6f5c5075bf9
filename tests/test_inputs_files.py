"""Files as users save them."""

import bz2
import csv
import gzip
import io
import json
import logging
import lzma
import mmap
import os
import random
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scorefleet.columns import TEXT
from scorefleet.inputs import arrays, blocks, ids, spill
from scorefleet.inputs.describe import describe
from scorefleet.inputs.options import Location
from scorefleet.inputs.read import read_table
from test_inputs import SECRET, in_tmp_path, load, pairs, refusal, table, write  # noqa: F401

IDS, TEXTS = ["007", "NA", "9"], ['Clear, "stable" lungs.', "None", "Café\n||| 5°"]
RECORDS = [{"id": key, "report": text} for key, text in zip(IDS, TEXTS, strict=True)]
REFERENCES = table(IDS[::-1], reference="tsr")
EXPECTED = list(zip(TEXTS[::-1], [["t"], ["s"], ["r"]], strict=True))


def delimited(records=RECORDS, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows([list(records[0]), *(r.values() for r in records)])
    return out.getvalue()


def json_lines(records=RECORDS):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def binary(writer, records=RECORDS):
    sink, rows = pa.BufferOutputStream(), pa.Table.from_pylist(records)
    with writer(sink, rows.schema) as opened:
        opened.write_table(rows)
    return sink.getvalue().to_pybytes()


def by_id(value):
    return json.dumps({key: value(key, text) for key, text in zip(IDS, TEXTS, strict=True)}, indent=1)


CSV = delimited()
SAME = {
    "plain.csv": CSV,
    "upper.CSV": CSV.replace("id,report", " Study ID ,REPORT"),
    "bom.csv": "\ufeff" + delimited(lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "semicolons.csv": "sep=;\n" + delimited(delimiter=";"),
    "title.csv": "Model outputs,\n\n" + CSV,
    "known title.csv": "Predictions\nSource,PACS\n" + CSV,
    "empty rows.csv": CSV.replace("\nNA", "\n\n,\nNA") + "\n\n",
    "spaces.csv": CSV.replace("\nNA", "\n  \nNA"),
    "padded.csv": CSV.replace("id,", "id, ").replace("NA,", "NA, "),
    "no last newline.csv": CSV.rstrip(),
    "tabs.tsv": delimited(delimiter="\t"),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "a.jsonl": json_lines(),
    "bom.jsonl": "\ufeff" + json_lines().replace("\n", "\r\n\r\n"),
    "mixed ids.jsonl": json_lines().replace('"9"', "9"),
    "lines.json": json_lines(),
    "records.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"step": 3, "results": RECORDS}),
    "texts.json": by_id(lambda _, text: text),
    "lists.json": by_id(lambda _, text: [text]),
    "fields.json": by_id(lambda _, text: {"model_prediction": text, "report": "x", "section_findings": float("nan")}),
    "evalcap.json": by_id(lambda key, text: [{"image_id": key, "caption": text}]),
    "coco.json": json.dumps([{"image_id": record["id"], "caption": record["report"]} for record in RECORDS]),
    "columns.json": json.dumps({"id": IDS, "prediction": TEXTS}),
    "pandas.json": json.dumps({"uid": dict(enumerate(IDS)), "text": dict(enumerate(TEXTS))}),
    "pandas index.json": json.dumps(dict(enumerate(RECORDS))),
    "a.parquet": binary(pq.ParquetWriter),
    "a.parquet.gz": gzip.compress(binary(pq.ParquetWriter)),
    "file.arrow": binary(pa.ipc.new_file),
    "stream.arrow": binary(pa.ipc.new_stream),
}


@pytest.mark.parametrize("name", SAME)
def test_the_result_of_the_clean_file(name):
    assert pairs(write(name, SAME[name]), REFERENCES) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_an_encoding_is_given(encoding):
    assert pairs(write("a.csv", CSV.encode(encoding)), REFERENCES, encoding=encoding) == EXPECTED


BAD = {
    "latin.txt": (f"a\n{SECRET} é\n".encode("cp1252"), "line 2, is not valid utf-8"),
    "wide.txt": (f"{SECRET}\n".encode("utf-16-le"), "--encoding"),
    "mac.txt": (f"a\r{SECRET}\r", "CR alone"),
    "blank end.txt": (f"a\nb\n{SECRET}\n\n", "row 4 of blank end.txt is empty"),
    "json.txt": (json_lines([{"report": SECRET}] * 3), "looks like JSON"),
    "header.txt": (f"id,report\n1,{SECRET}\n2,b\n", "looks like a header"),
    "ids.txt": (f"1\t{SECRET}\n2\tb\n3\tc\n", "an id and a tab"),
    "empty.csv": ("", "is empty"),
    "header only.csv": ("id,report\n", "no rows"),
    "ragged.csv": (f'id,report\n1,"a\nb"\n2,{SECRET}, mild\n', "line 4, has 3 fields in place of 2"),
    "unclosed.csv": (f'id,report\n1,a\n2,"{SECRET}\n3,"c"\n', "line 3, has a quotation mark"),
    "half quoted.tsv": (f'id\treport\n1\t"No" {SECRET}\n', "--literal-quotes"),
    "space.csv": (f'id,report\n1, "{SECRET}"\n', "line 2, has a quotation mark"),
    "no header.csv": (f"s1,{SECRET}\ns2,b\n", "line 1 names none that is known"),
    "no header semicolons.csv": (f"s1;{SECRET} x\ns2;b\ns3;c\n", "names none that is known"),
    "one word.csv": (f"{SECRET}\na b\nc d\n", "may be a header or a text"),
    "title.csv": (f"{SECRET} run\nreport\na\n", "line 2, looks like a header"),
    "joined.csv": (CSV + CSV, "repeats its header"),
    "two.csv": (f"id,pred,hypothesis\n1,{SECRET},b\n", "pred, hypothesis. Choose with --prediction-column"),
    "twice.csv": (f"id,report,report\n1,{SECRET},b\n", "two columns of one name"),
    "two ids.csv": (f"study_id,dicom_id,report\n1,2,{SECRET}\n", "--id-column"),
    "unknown.csv": (f"id,answer,{SECRET} is seen\n1,a,b\n", "among id, answer, 1 not shown"),
    "long.csv": (f"id,report\n1,{SECRET * 300_000}\n", "100,000"),
    "cut.jsonl": (json_lines() + f'{{"id": "4", "report": "{SECRET}', "line 4, is not valid JSON"),
    "mac.jsonl": (json_lines().replace("\n", "\r"), "CR alone"),
    "null.jsonl": (json_lines() + "null\n", "row 4, is not a record"),
    "number.jsonl": (json_lines([{"id": 1, "report": SECRET}, {"id": 2, "report": 5}]), "row 2, holds a value"),
    "renamed.jsonl": (json_lines([{"id": 1, "pred": SECRET}, {"id": 2, "PRED": "b"}]), "another name"),
    "surrogate.jsonl": (f'{{"id": 1, "report": "{SECRET} \\udc00"}}\n', "row 1, is not valid Unicode"),
    "repeat.json": (f'{{"s1": "{SECRET}", "s1": "b"}}', "the key 's1' twice"),
    "repeated text.json": (f'{{"{SECRET}": "a", "{SECRET}": "b"}}', "twice"),
    "cut.json": (f'{{\n"s1": "{SECRET}', "line 2, is not valid JSON"),
    "splits.json": (json.dumps({"train": RECORDS, "test": RECORDS}), "train, test. Choose one with --split"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-12], "cut short"),
    "text.parquet": (SECRET * 9, "not in the format of its suffix"),
    "text.arrow": (SECRET * 9, "not in the format of its suffix"),
    "book.xlsx": ("PK", "not in the format of its suffix"),
    "letter.docx": ("PK", "Save the texts as CSV"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_message_that_names_the_cause(name):
    content, cause = BAD[name]
    message = refusal(write(name, content), REFERENCES)
    assert name in message and cause in message


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.hyp.de"])
def test_lines_end_at_lf_alone_and_blank_lines_are_rows(name):
    path = write(name, "\ufefflungs\rclear now\r\n\nx\u2028y\x0cz\nNone")
    assert [text for text, _ in pairs(path, list("rstu"))] == ["lungs\rclear now", "", "x\u2028y\x0cz", "None"]


def test_a_single_column_keeps_its_empty_rows():
    path = write("res.csv", '"clear, stable"\n\n""\nno change\n')
    assert [text for text, _ in pairs(path, list("rstu"))] == ["clear, stable", "", "", "no change"]


def test_options_settle_doubtful_files():
    assert pairs(write("a.csv", "normal\na b\n"), ["r", "s"], plain_lines=True)[0] == ("normal", ["r"])
    assert pairs(write("a.csv", "mine\na b\n"), ["r"], prediction_column="Mine") == [("a b", ["r"])]
    assert pairs(write("a.tsv", 'pred\tref\n"No" change\t"r\n'), literal_quotes=True) == [('"No" change', ['"r'])]
    assert pairs(write("a.csv", 'pred:ref\n5" mass:r\n'), delimiter=":") == [('5" mass', ["r"])]
    assert pairs(write("a.csv", "x,y,z\na,r,s\n"), prediction_column="x", reference_column="z,y") == [("a", ["s", "r"])]
    assert "has no column w" in refusal("a.csv", prediction_column="x", reference_column="w")


def test_sections(caplog):
    caplog.set_level(logging.INFO, "scorefleet.inputs")
    fields = {"1": {"Findings": "f", "Impression": "i"}, "2": {"Findings": float("nan"), "Impression": "j"}}
    inputs = ["a", "b"], write("r.json", json.dumps(fields))
    assert pairs(*inputs) == pairs(*inputs, section="both") == [("a", ["f i"]), ("b", ["j"])]
    assert "r.json: reference from 'Findings' and 'Impression', id from 'id'." in caplog.messages
    assert pairs(*inputs, section="impression") == [("a", ["i"]), ("b", ["j"])]
    assert "row 2, has no reference" in refusal(*inputs, section="findings")
    assert pairs(inputs[1], ["r", "s"], section="findings") == [("f", ["r"]), ("", ["s"])]


def test_fields_that_appear_late_in_json_lines(monkeypatch):
    monkeypatch.setattr(blocks, "HEAD_BYTES", 1)
    path = write("r.jsonl", json_lines([{"findings": "f"}, {"findings": "g", "Impression": "i"}]))
    assert pairs(["a", "b"], path) == [("a", ["f"]), ("b", ["g i"])]
    assert "row 2, has another name" in refusal(write("p.jsonl", json_lines([{"pred": "a"}, {"hyp": "b"}])), path)


def test_splits():
    rows = [{"id": 1, "report": "r", "split": "train"}, {"id": 1, "report": "s", "split": "test"}]
    annotation = {row["split"]: [{"id": 1, "report": row["report"]}] for row in rows}
    for path in (write("r.csv", delimited(rows)), write("r.json", json.dumps(annotation))):
        assert pairs(["a"], path, split="test") == [("a", ["s"])]
        assert "train" in refusal(["a"], path, split="val")


def test_coco_annotations_are_grouped_by_image():
    captions = [
        {"id": n, "image_id": image, "caption": text}
        for n, (image, text) in enumerate(zip([5, 1, 5], "rst", strict=True))
    ]
    path = write("r.json", json.dumps({"images": [{"id": 1}], "annotations": captions}))
    assert pairs(table([1, 5], caption="ab"), path) == [("b", ["r", "t"]), ("a", ["s"])]


def test_a_record_a_batch():
    batches = [{"gt_texts": list(r), "generated_texts": list(p)} for p, r in [("ab", "rs"), ("c", "t")]]
    assert pairs(write("a.json", json.dumps(batches))) == [("a", ["r"]), ("b", ["s"]), ("c", ["t"])]


def test_a_folder_of_parts_is_one_system(tmp_path):
    for number, record in zip((1, 2, 10), RECORDS, strict=True):
        write(f"run.1/part-{number}.parquet", binary(pq.ParquetWriter, [record]))
    write("run.1/_temporary/part-3.parquet", "unfinished")
    for given in ("run.1/", (tmp_path / "run.1").as_uri()):
        assert load(given, list("rst")).systems == {"run.1": pa.array(TEXTS, pa.large_string())}
    write("run.1/part-11.parquet", binary(pq.ParquetWriter, [{"id": "4"}]))
    assert "part-11.parquet lacks columns" in refusal("run.1", REFERENCES)
    assert "is a folder" in refusal(write("texts/a.txt", "a").parent, REFERENCES)


@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz"])
def test_urls(name):
    url = write(name, SAME[name]).absolute().as_uri()
    assert pairs(Location(url), REFERENCES) == EXPECTED
    assert load(url, REFERENCES).origins["a"]["predictions"]["path"] == url
    assert "Cannot reach nowhere://a.csv" in refusal("nowhere://user:" + SECRET + "@a.csv", REFERENCES)


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_standard_input(form, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(write("a", SAME[f"a.{form}"]).read_bytes())))
    corpus = load([Location("-")], REFERENCES, input_format=form)
    assert corpus.systems["stdin"].to_pylist() == TEXTS[::-1]
    assert corpus.origins["stdin"]["predictions"] is None


def test_a_named_pipe():
    os.mkfifo("pipe.csv")
    threading.Thread(target=write, args=("pipe.csv", CSV), daemon=True).start()
    assert pairs(Path("pipe.csv"), REFERENCES) == EXPECTED


def test_metadata_and_plain_tables():
    pq.write_table(table([1], report="r", size=[2.5]).replace_schema_metadata({"words": "é"}), "r.parquet")
    assert load(["a"], "r.parquet").metadata == {"words": "é"}
    assert read_table("r.parquet").to_pylist() == [{"id": "1", "report": "r", "size": "2.5"}]
    assert read_table(write("a.csv", "x,y\n007,\n")).to_pylist() == [{"x": "007", "y": ""}]


@pytest.fixture
def tiny_limits(monkeypatch, tmp_path):
    """Makes a few hundred rows take the ways of many millions."""
    for module, name, value in [
        (spill, "THRESHOLD_BYTES", 256),
        (blocks, "BLOCK_BYTES", 301),
        (arrays, "BATCH_ROWS", 37),
    ]:
        monkeypatch.setattr(module, name, value)
    (tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))
    return tmp_path / "spill"


def is_mapped(address):
    spans = (
        line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines() if "/spill/" in line
    )
    return any(int(start, 16) <= address < int(end, 16) for start, end in spans)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "arrow"])
def test_large_shuffled_inputs_are_spilled(suffix, tiny_limits):
    writers = {"parquet": pq.ParquetWriter, "arrow": pa.ipc.new_file}

    def save(name, records):
        text = {"csv": delimited, "jsonl": json_lines}.get(suffix)
        return write(f"{name}.{suffix}", text(records) if text else binary(writers[suffix], records))

    predictions = [{"id": n, "pred": f'é "{n}",\n\n' * (n % 4)} for n in range(300)]
    references = save("r", [{"id": n, "ref1": f"r {n}", "ref2": "s" * (n % 2)} for n in range(300)])
    shuffled = random.Random(0).sample(predictions, 290)
    corpus = load(save("p", shuffled), references, unmatched="shared")
    kept = sorted(record["id"] for record in shuffled)
    assert corpus.systems["p"].to_pylist() == [predictions[n]["pred"] for n in kept]
    assert corpus.references.to_pylist() == [[f"r {n}", "s"][: 1 + n % 2] for n in kept]
    assert describe(corpus, "p")["distinct"] == len({record["pred"] for record in shuffled})
    assert not list(tiny_limits.iterdir())
    if sys.platform == "linux":
        assert is_mapped(corpus.systems["p"].buffers()[2].address)
    assert "row 291 repeats row 8" in refusal(save("p", [*shuffled, shuffled[7]]), references)


@pytest.mark.parametrize("among", [["a", "bb", "ccc"], ["a", "bb", "cc", "dd"]], ids=["across files", "within one"])
def test_ids_that_share_a_hash_are_told_apart(among, monkeypatch):
    monkeypatch.setattr(arrays, "hash_texts", lambda texts: np.diff(texts.offsets).astype(np.uint64))
    ids.check_ids(pa.array(among, TEXT), "a file")
    assert ids.positions(pa.array(["bb", "x", "a", "long"], TEXT), pa.array(among, TEXT)).tolist() == [1, -1, 0, -1]


def test_large_text_files(tiny_limits):
    lines = [f"肺 {n}" * (n % 3) for n in range(300)]
    path = write("p.txt", "\r\n".join(lines).encode("gbk"))
    assert load(path, ["r"] * 300, encoding="gbk").systems["p"].to_pylist() == lines
    assert "line 301, is not valid" in refusal(write("p.txt", "\n".join(lines).encode() + b"\n\xff"), ["r"])


def test_allocate(tiny_limits):
    small, large = spill.allocate(4, np.int64), spill.allocate((100, 3), np.float64)
    assert small.flags.owndata and isinstance(large.base.base.obj, mmap.mmap)
    large[99, 2] += 1
    assert large.shape == (100, 3) and large.sum() == 1 and not list(tiny_limits.iterdir())


@pytest.mark.parametrize(
    ("predictions", "references", "options", "rows", "distinct"),
    [
        ("cvt2distilgpt2/test_reports.csv", "hi-ia/gts.csv", {}, 590, 4),
        ("hi-ia/res.csv", "hi-ia/gts.csv", {}, 590, 2),
        ("mrg-rl/epoch0/test_preds.json", "mrg-rl/test_refs.json", {}, 382, 228),
        ("moerad/preds.csv", "moerad/gts.csv", {}, 590, 25),
        ("moerad/MoERad.json", None, {}, 590, 25),
        ("cgi-net/Hyp.txt", "cgi-net/Ref.txt", {}, 668, 633),
        ("moerad/report_scores.csv", "moerad/gts.csv", {"by_position": True}, 590, 25),
        ("cvt2distilgpt2/test_reports.csv", "../r2gen_annotation.json", {"split": "test"}, 590, 4),
    ],
)
def test_real_layouts(data, predictions, references, options, rows, distinct):
    systems = data / "iu-xray/systems"
    corpus = load({"real": systems / predictions}, references and systems / references, **options)
    assert (len(corpus), describe(corpus, "real")["distinct"]) == (rows, distinct)


def test_real_layouts_of_one_system_agree(data):
    folder = data / "iu-xray/systems/moerad"
    assert pairs(folder / "MoERad.json", section="findings") == pairs(folder / "preds.csv", folder / "gts.csv")
    assert read_table(data / "iu-xray/indiana_reports.csv.gz").shape == (3851, 8)


def test_the_command_exits_2_and_names_the_columns_it_read(cli):
    write("p.csv", "id,hypothesis\ns1,a b\n")
    outcome = cli("score", "p.csv", "-r", write("r.csv", f"id,report\ns1,a b\ns2,{SECRET}\n"))
    assert (outcome.code, outcome.out) == (2, "") and SECRET not in outcome.err
    assert "p.csv: prediction from 'hypothesis'" in outcome.err and "--unmatched shared" in outcome.err
