"""Inputs in memory, the join, and what is recorded of both."""

import json
import logging
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorefleet.columns import TEXT, TEXT_LISTS
from scorefleet.errors import InputError
from scorefleet.inputs import spill
from scorefleet.inputs.describe import describe
from scorefleet.inputs.load import add_systems, load_corpus, load_references
from scorefleet.inputs.options import Location, ReadOptions
from scorefleet.inputs.paths import address_of, is_data_file, parse_name
from scorefleet.inputs.reload import reference_column, reload
from texts import text

SECRET = "Cardiomegaly"
"""Stands for a report, which no message may hold."""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(predictions, references=None, sources=None, **options):
    corpus = load_corpus(predictions, references, sources, ReadOptions(**options))
    assert corpus.references.type == TEXT_LISTS
    for column in [corpus.references, *corpus.systems.values(), corpus.ids, corpus.sources]:
        if column is not None:
            column.validate(full=True)
            assert column.type in (TEXT, TEXT_LISTS) and len(column) == len(corpus) and not column.null_count
    return corpus


def pairs(*inputs, **options):
    corpus = load(*inputs, **options)
    (predictions,) = corpus.systems.values()
    return list(zip(predictions.to_pylist(), corpus.references.to_pylist(), strict=True))


def refusal(*inputs, **options):
    with pytest.raises(InputError) as caught:
        load(*inputs, **options)
    assert SECRET not in "".join(traceback.format_exception(caught.value.with_traceback(None)))
    return str(caught.value)


def table(ids, **columns):
    return pa.table({"id": ids, **{name: list(values) for name, values in columns.items()}})


COLUMNS = {
    "list": list,
    "tuple": tuple,
    "generator": iter,
    "numpy": np.array,
    "arrow": pa.array,
    "view": lambda values: pa.array(values, pa.string_view()),
    "slice": lambda values: pa.array(["x", *values], TEXT)[1:],
    "chunks": lambda values: pa.chunked_array([values[:1], [], values[1:]], pa.string()),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "pandas": lambda values: pytest.importorskip("pandas").Series(values),
    "pandas objects": lambda values: pytest.importorskip("pandas").Series(values, dtype=object),
    "polars": lambda values: pytest.importorskip("polars").Series(values),
    "polars categories": lambda values: (polars := pytest.importorskip("polars")).Series(
        values, dtype=polars.Categorical
    ),
}


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_any_column_of_texts(make, caplog):
    caplog.set_level(logging.DEBUG, "scorefleet.inputs")
    assert pairs(make(["é a", None, "None"]), make(["r", "NA", "t"])) == [("é a", ["r"]), ("", ["NA"]), ("None", ["t"])]
    assert not caplog.records


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "polars", "records"])
def test_any_table(library):
    columns = {"ID": [7, 8], "hypothesis": ["a", None], "references": [["r", "s"], ["t"]], "src": ["x", "y"]}
    if library in ("pandas", "polars"):
        given = pytest.importorskip(library).DataFrame(columns)
    else:
        given = pa.table(columns) if library == "pyarrow" else pa.table(columns).to_pylist()
    assert pairs(given) == [("a", ["r", "s"]), ("", ["t"])]
    corpus = load(given)
    assert (corpus.ids.to_pylist(), corpus.sources.to_pylist()) == (["7", "8"], ["x", "y"])
    assert list(corpus.systems) == ["predictions"]


def test_a_named_pandas_index_is_a_column():
    frame = pytest.importorskip("pandas").DataFrame({"study_id": [2.0, 1.0], "report": ["b", float("nan")]})
    assert pairs(frame.set_index("study_id"), table(["1", "2"], report="rs")) == [("", ["r"]), ("b", ["s"])]


def test_arrow_text_is_not_copied(monkeypatch):
    monkeypatch.setattr(spill, "THRESHOLD_BYTES", 1)
    column = pa.array(["the lungs", "are clear"])
    for corpus in (load(column, pa.chunked_array([column])), load(pa.table({"pred": column, "ref": column}))):
        for read in (corpus.systems["predictions"], corpus.references.values):
            assert read.buffers()[2].address == column.buffers()[2].address


@pytest.mark.parametrize("empty", ["", [""]])
def test_a_rows_only_reference_may_be_the_empty_text(empty):
    assert pairs(["a", "b"], ["r", empty]) == [("a", ["r"]), ("b", [""])]
    assert pairs(["a", "b"], write("r.txt", "\nr\n")) == [("a", [""]), ("b", ["r"])]
    assert pairs(["a", "b"], ["r", empty], drop_unreferenced=True) == [("a", ["r"])]
    assert "row 2, has no reference" in refusal(write("r.csv", "prediction,reference\na,r\nb,\n"))


def test_a_list_a_row_is_that_rows_references():
    assert pairs(["a", "b"], [["r1"], ["r2"]]) == [("a", ["r1"]), ("b", ["r2"])]
    assert "a list of references for each row" in refusal(["a", "b", "c"], [["r1", "r2", "r3"]])


def test_an_empty_reference_among_several_is_absent():
    expected = [("a", ["r"]), ("b", ["s", "t"]), ("c", ["uv"])]
    assert pairs(list("abc"), [["r", ""], [None, "s", "\u3000", "t"], "uv"]) == expected
    assert pairs(list("abc"), [write("1.txt", "r\ns\n\n"), write("2.txt", "\nt\nuv\n")]) == expected
    assert pairs(write("w.csv", "pred,ref_1,ref_2\na,r,\nb,s,t\nc,,uv\n")) == expected


@pytest.mark.parametrize("nothing", [None, [], [None], ["", " "], float("nan")])
def test_a_row_without_a_reference(nothing):
    assert "references, row 2, has no reference" in refusal(["a", "b"], ["r", nothing])
    assert pairs(["a", "b"], ["r", nothing], drop_unreferenced=True) == [("a", ["r"])]


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([], "has no rows"),
        (pa.array([], TEXT), "has no rows"),
        ([SECRET], "has 1 rows and references has 2"),
        ([SECRET, 3], "row 2, holds a value of type int"),
        (pa.array([None, 3]), "row 2, holds a value of type int64"),
        ([[SECRET, "b"], ["c"]], "row 1, holds a list of 2 texts"),
        (["a", SECRET + "\ud800"], "row 2, is not valid Unicode"),
        (pa.array([b"a", SECRET.encode() + b"\xff"]), "row 2, is not valid Unicode"),
        (["a", SECRET * 9000], "row 2, has 108,000 characters"),
        (SECRET, "Give texts as a list"),
        (f"{SECRET} is stable. " * 500, "Give texts as a list"),
        ({"study1": f"{SECRET}."}, "Give texts as a list"),
        ({SECRET, "b"}, "is of type set"),
        ({}, "at least one system"),
        (Location("lost.txt"), "lost.txt does not exist"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else None,
)
def test_bad_predictions(predictions, message):
    assert message in refusal(predictions, ["r", "s"])


def test_the_limit_counts_characters():
    assert len(load(["肺" * 100_000], ["r"])) == 1
    assert "references, row 2, has 100,001" in refusal(["a", "b"], [["r", "s"], ["t", "肺" * 100_001]])


def test_strings_that_all_name_files_are_ambiguous():
    write("a.txt", "x\n")
    assert "pathlib.Path" in refusal(["a.txt"], ["r"])
    assert pairs(["b.txt"], ["r"]) == [("b.txt", ["r"])]


@pytest.mark.parametrize(
    "options",
    [{"section": "all"}, {"unmatched": None}, {"encoding": "klingon"}, {"delimiter": ";;"}, {"input_format": "xls"}],
)
def test_bad_options(options):
    assert "--" + next(iter(options)).replace("_", "-") in refusal(["a"], ["r"], **options)


@pytest.mark.parametrize(
    "options", [{"id_column": "x"}, {"split": "x"}, {"section": "findings"}, {"source_column": "x"}]
)
def test_an_option_that_no_input_answers_is_refused(options):
    assert "matches no column" in refusal(table([1], report="a"), table([1], report="r"), **options)


def test_ids_are_text():
    assert pairs(table([8, 7], report="ba"), table(["7", "8"], report="rs")) == [("a", ["r"]), ("b", ["s"])]
    assert "007 is not 7" in refusal(table([7], report="a"), table(["007"], report="r"), unmatched="empty")


def test_unmatched_ids(caplog):
    inputs = table(["s3", "s9", "s1"], report="cxa"), table(["s1", "s2", "s3"], report="rst")
    assert "2 are shared, 1 only in references ('s2' in row 2) and 1 only in predictions ('s9'" in refusal(*inputs)
    assert pairs(*inputs, unmatched="shared") == [("a", ["r"]), ("c", ["t"])]
    assert pairs(*inputs, unmatched="empty") == [("a", ["r"]), ("", ["s"]), ("c", ["t"])]
    origin = load(*inputs, unmatched="shared").origins["predictions"]
    assert (origin["missing_ids"], origin["extra_ids"], origin["dropped_rows"]) == (1, 1, 1)
    assert "1 ids that it lacks are scored as empty" in caplog.text


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["s1", "s2", "s1"], "'s1' in row 3 repeats row 1"),
        ([SECRET, "s2", SECRET], "row 3 repeats row 1"),
        (["s1", None, "s3"], "row 2, has no id"),
        (["s1", "s2", f"{SECRET} is not seen"], "row 3, has an id that looks like a text"),
    ],
)
def test_bad_ids(ids, message):
    given = table(ids, prediction="abc", reference="rst")
    assert message in refusal(given)
    assert load(given, by_position=True).ids is None


def test_position_needs_a_side_of_nothing_but_text():
    with_ids, doubtful = table(["2", "1"], report="ab"), pa.table({"accession": ["1", "2"], "report": ["r", "s"]})
    assert load(with_ids, ["r", "s"]).ids.to_pylist() == ["2", "1"]
    message = refusal(with_ids, doubtful)
    assert "accession" in message and "--id-column" in message and "--by-position" in message
    assert pairs(with_ids, doubtful, by_position=True) == [("a", ["r"]), ("b", ["s"])]
    assert pairs(with_ids, doubtful, id_column="accession") == [("b", ["r"]), ("a", ["s"])]


def test_systems_in_different_orders_cannot_both_be_in_the_references_order():
    systems = {"a": table([1, 2], report="ab"), "b": table([2, 1], report="ba")}
    assert "row 1, has another id" in refusal(systems, ["r", "s"])


def test_two_possible_ids():
    predictions, references = (
        pa.table({"study_id": [1, 2], "report": ["a", "b"]}),
        table([1, 2], study_id=[2, 1], report="rs"),
    )
    assert "could be joined on id or on study_id" in refusal(predictions, references)
    assert pairs(predictions, references, id_column="study_id") == [("b", ["r"]), ("a", ["s"])]
    assert "column of texts" in refusal(predictions, references, id_column="report")


def test_references_in_the_predictions_must_agree():
    first = table([1, 2], prediction="ab", reference="rs")
    corpus = load({"x": first, "y": table([2, 1], prediction="dc", reference="sr")})
    assert corpus.systems["y"].to_pylist() == ["c", "d"]
    other = table([2, 1], prediction="dc", reference=["s", SECRET])
    assert "system 2, row 2, has another reference" in refusal({"x": first, "y": other})
    assert "-r" in refusal(["a"])


def test_sources_are_joined_too():
    inputs = table([1, 2], report="ab"), table([1, 2], report="rs", source=[5, 6])
    assert load(*inputs).sources is None
    assert load(*inputs, table([2, 1], src="yx")).sources.to_pylist() == ["x", "y"]
    assert load(table([2, 1], mt="ba", src="yx"), inputs[1]).sources.to_pylist() == ["x", "y"]
    assert "lacks 1 ids" in refusal(*inputs, table([2], src="y"), unmatched="shared")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/x.txt", "b/y.hyp.de"], ["x", "y.hyp"]),
        (["run/e0/out/p.txt", "run/e1/out/p.txt", "q.txt"], ["e0", "e1", "q"]),
        (["run/p.txt", "run/old/p.txt"], ["p", "old/p"]),
        (["p.txt", "p.csv"], ["p.txt", "p.csv"]),
        (["out.1", "out.2"], ["out.1", "out.2"]),
        (["a/s0.txt", "a/s1.txt", "b/s0.txt", "b/s1.txt", "c/s0.txt"], ["a/s0", "a/s1", "b/s0", "b/s1", "c/s0"]),
        (["a/p.txt", "b/p.txt", "a.txt"], ["a/p", "b/p", "a"]),
    ],
)
def test_system_names(paths, names):
    assert list(load([write(path, "a b\n") for path in paths], ["r"]).systems) == names


def test_names_of_files():
    assert parse_name("run/step-0.5.JSONL.gz").stem == "run/step-0.5" == parse_name("run/step-0.5").stem
    assert list(map(is_data_file, ["a.csv.zst", "s3://b/a.parquet?region=x", "a.gz", "a.pt"])) == [
        True,
        True,
        False,
        False,
    ]
    assert address_of("s3://key:se/cret@bucket/a.csv") == "s3://bucket/a.csv"
    assert "given twice" in refusal([write("a.txt", "a"), Path("a.txt").absolute()], ["r"])


def test_a_sweep_reads_the_references_once():
    options = ReadOptions()
    references = load_references(write("r.csv", "id,report\n1,r\n2,s\n"), None, options)
    Path("r.csv").unlink()
    with pytest.raises(InputError, match=r"bad\.csv"):
        add_systems(references, {"bad": write("bad.csv", "id,report\n1,a\n")}, options)
    corpus = add_systems(references, {"good": write("good.csv", "id,report\n2,b\n1,a\n")}, options)
    assert corpus.systems["good"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize("inside", [False, True])
def test_reload_gives_the_rows_that_were_scored(inside, monkeypatch):
    pq.write_table(table([1, 2, 3], pred="abc", ref=[SECRET, "s", "t"], site=[5, 6, None]), "r.parquet")
    systems = [Path("r.parquet"), write("p.csv", f"id,pred,ref\n3,z,t\n1,x,{SECRET}\n")]
    corpus = load(systems, None if inside else systems[0], write("s.txt", "u\nv\nw\n"), unmatched="shared")
    saved = json.dumps(corpus.origins)
    assert SECRET not in saved
    monkeypatch.chdir("/")
    for system, origin in json.loads(saved).items():
        again = reload(system, origin)
        assert again.systems == {system: corpus.systems[system]} and again.origins == {system: origin}
        assert (again.references, again.ids, again.sources) == (corpus.references, corpus.ids, corpus.sources)
        assert origin["options"] == {"unmatched": "shared"}
        assert reference_column(origin, "Site").to_pylist() == ["5", ""]
        with pytest.raises(InputError, match="has no column ward"):
            reference_column(origin, "ward")


def test_reload_refuses_what_is_changed_gone_or_was_in_memory():
    predictions, references = write("p.txt", "a\n"), write("r.csv", "report,site\nr,x\n")
    origin, from_memory = load(predictions, references).origins["p"], load(["a"], references).origins["predictions"]
    assert reference_column(from_memory, "site").to_pylist() == ["x"]
    for lost in (
        from_memory,
        load(predictions, ["r"]).origins["p"],
        load(predictions, references, ["s"]).origins["p"],
        {},
    ):
        with pytest.raises(InputError, match="memory"):
            reload("p", lost)
    write(predictions, "b\n")
    with pytest.raises(InputError, match=r"p\.txt has changed"):
        reload("p", origin)
    references.unlink()
    with pytest.raises(InputError, match=r"r\.csv does not exist"):
        reload("p", origin)


@given(st.lists(st.tuples(text, st.lists(text.filter(str.strip), min_size=1, max_size=3)), min_size=1, max_size=6))
def test_describe(rows):
    predictions, references = map(list, zip(*rows, strict=True))
    length = sum(np.mean([len(reference.split()) for reference in row]) for row in references)
    assert describe(load(predictions, references), "predictions") == {
        "empty": sum(not prediction.strip() for prediction in predictions),
        "distinct": len(set(predictions)),
        "length ratio": pytest.approx(sum(len(prediction.split()) for prediction in predictions) / length),
    }


def test_sources_may_stand_in_for_references():
    predictions, sources = write("p.txt", "a\nb\n"), write("s.txt", "x\ny\n")
    for inputs in ((predictions, None, sources), (write("p.csv", "mt,src\na,x\nb,y\n"), None, None)):
        corpus = load_corpus(*inputs, ReadOptions(), references_optional=True)
        for read in (corpus, reload("p", corpus.origins["p"])):
            assert not read.has_references
            assert (read.references.to_pylist(), read.sources.to_pylist()) == ([[""], [""]], ["x", "y"])
    found = load_corpus(write("q.csv", "mt,ref\na,r\nb,s\n"), None, sources, ReadOptions(), references_optional=True)
    assert found.has_references and found.references.to_pylist() == [["r"], ["s"]]
    with pytest.raises(InputError, match="-r"):
        load_corpus(predictions, None, None, ReadOptions(), references_optional=True)
