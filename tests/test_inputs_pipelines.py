"""Files as LLM pipelines write them. Each gives the clean rows, at once or by following its message's advice."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu

import scorefleet
from scorefleet.inputs import blocks
from scorefleet.inputs.nested import at_path, follow, python_values
from scorefleet.inputs.options import Location
from test_inputs import SECRET, in_tmp_path, load, pairs, refusal, table, write  # noqa: F401
from test_inputs_files import delimited, json_lines

IDS = ["a1", "a2", "a3"]
SAID = [f"{SECRET} is mild. The bases are dry.", "A line ends in the vein. It is not bent.", "No new shadow is seen."]
TRUE = [f"{SECRET} is marked. The bases are dry.", "A tube ends in the vein. It is bent.", "One new shadow is seen."]
CLEAN = [(said, [true]) for said, true in zip(SAID, TRUE, strict=True)]
PROMPT = "Write the report of this image."


def records(make):
    return [make(*row) for row in zip(IDS, SAID, TRUE, strict=True)]


def save(name, make):
    rows = records(make)
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith(".xlsx"):
        workbook(name, Sheet=[list(rows[0]), *(list(row.values()) for row in rows)])
    else:
        write(name, {"csv": delimited, "jsonl": json_lines, "json": json.dumps}[name.rpartition(".")[2]](rows))
    return Path(name)


def workbook(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return Path(name)


def references():
    return save("r.jsonl", lambda key, _, true: {"id": key, "reference": true})


def sentences(text):
    return re.split(r"(?<=\.) ", text)


def advised(*inputs, **options):
    """The options that the refusal spells out."""
    found = re.findall(r"--([a-z-]+) ('[^']+')", refusal(*inputs, **options))
    return options | {flag.replace("-", "_"): shlex.split(value)[0] for flag, value in found}


FORMATS = ["csv", "jsonl", "json", "parquet", "xlsx"]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("truth", "mine"), [("Findings", "Mine"), ("report", "response"), ("text", "run 7"), ("findings", "report")]
)
def test_the_truth_is_never_taken_for_the_prediction(suffix, truth, mine):
    path = save(f"p.{suffix}", lambda key, said, true: {"id": key, truth: true, mine: said})
    message = refusal(path, references())
    assert truth in message and mine in message and "--prediction-column" in message
    assert pairs(path, references(), prediction_column=mine) == CLEAN
    assert pairs(path, references(), prediction_column=3) == CLEAN


def test_references_are_not_advised_where_a_column_is_unnamed():
    path = save("p.csv", lambda key, said, true: {"id": key, "Findings": true, "Mine": said})
    assert " -r" not in refusal(path)
    assert pairs(path, prediction_column="Mine") == CLEAN
    assert "Findings, Mine" in refusal(path, references(), section="findings")


@pytest.mark.parametrize("truth", ["labels", "radiologist"])
def test_another_models_output_is_never_taken_for_the_reference(truth):
    path = save("r.csv", lambda key, said, true: {"id": key, truth: true, "report": said})
    assert f"report, {truth}. Choose with --reference-column" in refusal(SAID, path)
    assert pairs(SAID, path, reference_column=truth) == CLEAN


def test_columns_that_cannot_be_the_text_are_no_rivals():
    others = {
        "label": 1,
        "indication": "Short of breath today.",
        "site": "North wing",
        "scores": [0.5],
        "views": ["PA"],
    }
    for suffix in ("jsonl", "parquet"):
        path = save(f"r.{suffix}", lambda key, _, true: {"report": true, "findings": sentences(true)[0], **others})
        assert pairs(SAID, path) == CLEAN
    assert "no known column of references" in refusal(save("p.csv", lambda _, said, __: {"pred": said, "label": 1}))


def test_a_rival_is_found_anywhere_in_the_file(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 12)
    rows = [{"report": TRUE[0]}] * 2000 + [{"report": TRUE[0], "out": {"final": SAID[0]}}] * 1000
    assert "report, out" in refusal(write("p.jsonl", json_lines(rows)), TRUE * 1000)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("parts", [1, 2])
def test_a_second_reference_that_appears_late(order, parts):
    rows = [{"prediction": SAID[n % 3], "ref_1": TRUE[n % 3] * 4} for n in range(2000)]
    for row in rows[1000:]:
        row["ref_2"] = row["prediction"] + " Twice."
    rows = rows[::order]
    for part in range(parts):
        path = write(f"p/{part}.jsonl", json_lines(rows[part * 2000 // parts :][: 2000 // parts]))
    expected = [(row["prediction"], list(row.values())[1:]) for row in rows]
    assert pairs(path.parent if parts > 1 else path) == expected


def test_a_note_when_every_prediction_equals_its_reference(caplog):
    load([TRUE[0], *SAID[1:]], TRUE)
    assert not caplog.records
    load(TRUE, [[said, true + "\n"] for said, true in zip(SAID, TRUE, strict=True)])
    assert "every prediction equals its reference" in caplog.text and SECRET not in caplog.text


def chat(text):
    return {"role": "assistant", "content": text}


KNOWN = {
    "llama-factory": lambda key, said, true: {"prompt": PROMPT, "predict": said, "label": true},
    "ms-swift": lambda key, said, true: {"response": said, "labels": true, "messages": [chat(said)]},
    "lm-eval": lambda key, said, true: {"doc_id": key, "target": true, "resps": [[said]], "filtered_resps": [said]},
    "lm-eval lists": lambda key, said, true: {"doc_id": 0, "target": [true], "filtered_resps": [said]},
    "a column for each": lambda key, said, true: {"id": key, "Findings": true, "Predicted": said},
}


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("make", KNOWN.values(), ids=KNOWN)
def test_known_pipelines(make, suffix):
    assert pairs(save(f"p.{suffix}", make)) == CLEAN


def test_llava_and_openai_are_joined_on_their_own_ids():
    answers = records(lambda key, said, _: {"question_id": key, "prompt": PROMPT, "text": said, "answer_id": "x"})
    assert pairs(write("p.jsonl", json_lines(answers[::-1])), references()) == CLEAN
    bodies = records(lambda _, said, __: {"body": {"choices": [{"message": chat(said)}]}})
    batch = [{"id": f"b{key}", "custom_id": key, "response": body} for key, body in zip(IDS, bodies, strict=True)]
    path = write("p.jsonl", json_lines(batch[::-1]))
    assert pairs(path, references()) == CLEAN
    assert pairs(path, references(), prediction_column="response.body.choices.0.message.content") == CLEAN
    assert "has no column response.text" in refusal(path, references(), prediction_column="response.text")
    batch[1]["response"] = None
    assert pairs(write("p.jsonl", json_lines(batch)), references())[1] == ("", [TRUE[1]])


NESTED = {
    "numbered": lambda text: dict(enumerate([*sentences(text), ""])),
    "grounded": lambda text: [{"text": sentence, "boxes": None} for sentence in sentences(text)],
    "sentences": sentences,
    "tokens": str.split,
    "object": lambda text: {"tokens": 3, "final": {"text": text}},
    "chat": lambda text: [{"role": "user", "content": PROMPT * 3}, chat(text)],
}


@pytest.mark.parametrize(("shape", "suffix"), [*((shape, "jsonl") for shape in NESTED), ("grounded", "parquet")])
def test_advice_reaches_nested_texts(shape, suffix):
    nest = NESTED[shape]
    path = save(f"p.{suffix}", lambda key, said, true: {"id": key, "prediction": nest(said), "target": nest(true)})
    assert pairs(path, **advised(path, **advised(path))) == CLEAN


def test_names_of_two_words_are_shown():
    path = save("p.json", lambda key, said, true: {"Pred Sent": sentences(said), "Real Sent": true})
    assert "Pred Sent, Real Sent" in refusal(path)
    assert pairs(path, prediction_column="Pred Sent.*", reference_column="Real Sent") == CLEAN


def test_a_path_may_list_references():
    path = save("r.json", lambda key, said, true: {"refs": [{"raw": true}, {"raw": said}]})
    assert "--several-references" in refusal(SAID, path)
    found = pairs(SAID, path, **advised(SAID, path), several_references=True)
    assert found == [(said, [true, said]) for said, true in zip(SAID, TRUE, strict=True)]


def test_token_lists():
    tokens = [text.split() for text in TRUE]
    assert "look like tokens" in refusal(SAID, tokens)
    assert pairs(SAID, tokens, **advised(SAID, tokens)) == CLEAN
    assert pairs(SAID, tokens, several_references=True)[0][1] == tokens[0]
    nested = [[row] for row in tokens]
    assert pairs(SAID, nested, **advised(SAID, nested), several_references=True) == CLEAN
    assert len(load(["yes", "left"], [["yes"] * 10, ["left", "right"] * 5])) == 2


def test_tab_separated_references(caplog):
    path = write("r.txt", "".join(f"{true}\tSo: {said}\n" for said, true in zip(SAID, TRUE, strict=True)))
    assert "--several-references" in refusal(SAID, path)
    official = sacrebleu.corpus_bleu(SAID, [TRUE, [f"So: {said}" for said in SAID]]).score
    assert scorefleet.score(SAID, path, "bleu", several_references=True)["bleu"] == pytest.approx(official)
    assert pairs(SAID, path, plain_lines=True)[2][1] == [f"{TRUE[2]}\tSo: {SAID[2]}"]
    load(SAID, write("r.txt", "a b\tc\nd e\nf g\n"))
    assert "a tab between texts in 1 of its 3 lines" in caplog.text


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_header_of_a_few_words_is_never_a_row(suffix):
    assert pairs(save(f"p.{suffix}", lambda _, said, __: {"Report Impression": said}), TRUE) == CLEAN
    path = save(f"p.{suffix}", lambda _, said, __: {"Final Model Answer": said})
    assert "may be a header or a text" in refusal(path, TRUE)
    assert pairs(path, TRUE, prediction_column="Final Model Answer") == CLEAN
    assert len(load(path, ["r", *TRUE], plain_lines=True)) == 4


def test_columns_by_number():
    rows = [f"{number}\t{true}\t{said}\n" for number, (said, [true]) in enumerate(CLEAN, 1)]
    path = write("p.tsv", "".join(rows))
    assert "a number from 1" in refusal(path)
    numbers = {"id_column": "1", "prediction_column": "3", "reference_column": "2"}
    assert pairs(path, **numbers) == pairs(write("p.csv", "".join(rows)), **numbers) == CLEAN
    assert load(path, **numbers).ids.to_pylist() == ["1", "2", "3"]
    assert "may be a header" in refusal(write("p.tsv", "".join(["n\tfirst\tsecond\n", *rows])), **numbers)
    by_pandas = write("p.tsv", "".join(["\t0\t1\n", *rows]))
    assert pairs(by_pandas, prediction_column="1", reference_column="0") == CLEAN


def test_a_number_may_be_meant_for_one_file():
    given = save("p.csv", lambda key, said, true: {"pred": said, "ref": true, "id": key})
    sources = write("s.tsv", "".join(f"{key}\tthe source of {key}\n" for key in IDS[::-1]))
    assert "1,NAME" in refusal(given, None, sources, id_column="1", source_column="2")
    corpus = load(given, None, sources, id_column="1,id", source_column="2")
    assert corpus.sources.to_pylist() == [f"the source of {key}" for key in IDS]


def test_advice_for_text_files_that_are_not_lines():
    rows = list(zip(IDS, SAID, strict=True))[::-1]
    for content in (
        json_lines([{"id": key, "text": said} for key, said in rows]),
        "id\treport\n" + "".join(f"{key}\t{said}\n" for key, said in rows),
        "".join(f"{key}\t{said}\n" for key, said in rows),
    ):
        message = refusal(write("p.txt", content), references())
        options = {flag.replace("-", "_"): number for flag, number in re.findall(r"--(\S+) (\d)", message)}
        renamed = write("p" + re.search(r"suffix (\.\w+)", message)[1], content)
        assert pairs(renamed, references(), **options) == CLEAN


def test_advice_for_fairseq():
    lines = [f"S-{n}\tx\nT-{n}\t{TRUE[n % 3]}\nH-{n}\t-0.5\tx\nD-{n}\t-0.5\t{SAID[n % 3]}\n" for n in range(12)]
    message = refusal(write("FILE", "INFO | loading\n" + "".join(lines[::-1])))
    assert "fairseq-generate" in message
    subprocess.run(" && ".join(re.findall("`(.*?)`", message)), shell=True, check=True)
    assert pairs(Path("predictions.txt"), Path("references.txt")) == CLEAN * 4


def test_a_column_of_systems():
    rows = [
        {"SYS": system, "seg_id": key, "hyp": said if system == "new" else "x"}
        for key, said in list(zip(IDS, SAID, strict=True))[::-1]
        for system in ("new", "old")
    ]
    path = write("p.jsonl", json_lines(rows))
    assert "--by-position" not in refusal(path, references())
    corpus = load(path, references(), **advised(path, references()))
    assert {name: texts.to_pylist() for name, texts in corpus.systems.items()} == {"new": SAID, "old": ["x"] * 3}
    assert corpus.given_names == {"new", "old"}
    several = load([path, write("q.txt", "a\nb\nc\n")], references(), system_column="SYS")
    assert list(several.systems) == ["p/new", "p/old", "q"]
    assert "matches no column" in refusal(SAID, TRUE, system_column="SYS")
    assert "column of texts" in refusal(path, references(), system_column="hyp")
    assert "looks like a text" in refusal(table(IDS, pred="abc", note=SAID), TRUE, system_column="note")


def test_names_before_files():
    for name in ("a.txt", "lr=1/b.txt"):
        write(name, "x\n")
    corpus = load(list(map(Location, ["base/seed_0=a.txt", "lr=1/b.txt", "lr=2=lr=1/b.txt"])), ["r"])
    assert list(corpus.systems) == ["base/seed_0", "b", "lr=2"]
    assert corpus.given_names == {"base/seed_0", "lr=2"}
    assert "Two systems are named a" in refusal([Location("a=lr=1/b.txt"), Location("a.txt")], ["r"])
    assert "lost.txt does not exist" in refusal([Location("x=lost.txt")], ["r"])


@pytest.mark.parametrize("wrap", [str, lambda text: [text], lambda text: [{"caption": text}]])
@pytest.mark.parametrize("ids", [IDS, [7, 8, 9]])
def test_pycocoevalcaps_dicts(wrap, ids):
    res = dict(list(zip(ids, map(wrap, SAID), strict=True))[::-1])
    gts = dict(zip(ids, map(wrap, TRUE), strict=True))
    assert pairs(res, gts) == pairs({"mine": res}, gts) == CLEAN
    assert not load(res, gts).given_names
    assert "give the references by the same ids" in refusal(res, TRUE)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_under_the_suffix_of_json_lines(indent):
    for value in (SAID, records(lambda key, said, _: {"id": key, "text": said})):
        assert pairs(write("p.jsonl", json.dumps(value, indent=indent)), references()) == CLEAN


def test_workbooks():
    rows = [[number, said, true] for number, (said, [true]) in enumerate(CLEAN, 7)]
    header = ["Study ID", "Prediction", "Reference"]
    path = workbook(
        "a.xlsx", Blank=[], Notes=[["Made on Monday."]], Test=[["Outputs of May"], [], header, rows[0], [], *rows[1:]]
    )
    assert pairs(path) == CLEAN and load(path).ids.to_pylist() == ["7", "8", "9"]
    path = workbook("a.xlsx", Val=[header, rows[0]], Test=[header, *rows])
    assert "Val, Test. Choose one with --sheet" in refusal(path)
    assert pairs(path, sheet="test") == CLEAN
    assert "row 1, holds a formula's error" in refusal(workbook("a.xlsx", A=[header, [1, "#NAME?", SECRET]]))
    assert pairs(workbook("a.xlsx", A=rows), prediction_column=2, reference_column=3) == CLEAN


def test_rows_keep_their_numbers():
    assert load(list("abc"), ["r", None, "t"], drop_unreferenced=True).row_numbers.tolist() == [1, 3]
    assert load(table(IDS, pred="abc"), ["r", None, "t"], drop_unreferenced=True).row_numbers is None


@pytest.mark.parametrize("path", ["a.0.t", "a.-1.t", "a.1", "a.-2.t", "a.*.t", "a.5.t", "a.x", "b", "n", "a.0.t.u"])
def test_a_path_gives_the_same_in_arrow_as_in_python(path):
    lists = [[{"t": "skipped"}], [{"t": "one"}, {"t": "two"}], [], None, [None, {"t": None}], [{"t": "three"}]]
    cells = [*({"a": own, "b": "flat", "n": 1} for own in lists), None]
    expected = [follow(cell, path.split(".")) for cell in cells[1:]]
    assert python_values(at_path(pa.array(cells)[1:], path.split("."))) == expected
