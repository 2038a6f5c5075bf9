"""Sharding, the store and the run directory."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet import InputError
from scorefleet.runtime.worker import Worker

REFERENCES, (FIRST, SECOND) = reports(250, systems=2)
LEXICAL = ["bleu", "sentence-bleu", "nltk-bleu", "coco-bleu", "rouge:lsum=true", "coco-rouge", "chrf", "ter", "cider"]


@pytest.fixture
def scored(monkeypatch):
    """Shards of 100 rows, and the pairs that workers have scored for each metric."""
    monkeypatch.setattr("scorefleet.storage.store.LEXICAL_SHARD_ROWS", 100)
    counts, run = {}, Worker.run

    def counting(self, work, table, advance):
        for metric, _ in work:
            counts.setdefault(metric.name, []).append(len(table) * (table.num_columns - 1))
        return run(self, work, table, advance)

    monkeypatch.setattr(Worker, "run", counting)
    return lambda: {name: sum(counts.pop(name)) for name in list(counts)}


def test_scores_are_bit_identical_for_any_workers_shards_and_company(monkeypatch):
    whole = scorefleet.score({"b": SECOND}, REFERENCES, LEXICAL, workers=1)
    monkeypatch.setattr("scorefleet.storage.store.LEXICAL_SHARD_ROWS", 7)
    cut = scorefleet.score({"a": FIRST, "b": SECOND} | dict.fromkeys("cdefghijk", FIRST), REFERENCES, LEXICAL)
    assert [record for record in cut.records if record["system"] == "b"] == whole.records
    assert cut.rows.slice(250, 250) == whole.rows


def test_running_again_scores_only_what_is_new(tmp_path, scored):
    first = scorefleet.score({"a": FIRST}, REFERENCES, ["bleu", "cider"], out=tmp_path)
    assert scored() == {"bleu": 250, "cider": 250}
    assert scorefleet.score({"a": FIRST}, REFERENCES, ["bleu", "cider"], out=tmp_path).records == first.records
    assert scored() == {}
    scorefleet.score({"renamed": FIRST, "b": SECOND}, REFERENCES, ["bleu", "chrf"], out=tmp_path)
    assert scored() == {"bleu": 250, "chrf": 500}
    scorefleet.score({"a": [*FIRST[:-1], "edited"]}, REFERENCES, ["bleu", "cider"], out=tmp_path)
    assert scored() == {"bleu": 50, "cider": 50}
    scorefleet.score({"a": FIRST}, [*REFERENCES[:-1], "edited"], ["bleu", "cider"], out=tmp_path)
    assert scored() == {"bleu": 50, "cider": 250}, "what CIDEr fitted has changed for every shard"
    scorefleet.score({"a": FIRST}, REFERENCES, "bleu:lowercase=true", out=tmp_path)
    assert scored() == {"bleu": 250}


def test_a_damaged_result_is_scored_again(tmp_path, scored):
    first = scorefleet.score(FIRST[:200], REFERENCES[:200], "chrf", out=tmp_path)
    scored()
    file = min(tmp_path.glob("store/*.pack"))
    data = bytearray(file.read_bytes())
    data[900] ^= 1
    file.write_bytes(data)
    assert scorefleet.score(FIRST[:200], REFERENCES[:200], "chrf", out=tmp_path).records == first.records
    assert scored() == {"chrf": 100}


def test_a_run_directory_gathers_systems_and_metrics_and_holds_no_text(tmp_path):
    ids = [f"s{row}" for row in range(250)]
    references = pa.table({"id": ids, "reference": REFERENCES})
    for name, texts, metrics in (("a", FIRST, "bleu"), ("b", SECOND, "bleu"), ("a", FIRST, "chrf")):
        last = scorefleet.score(
            {name: pa.table({"id": ids[::-1], "prediction": texts[::-1]})}, references, metrics, out=tmp_path
        )
    summary = pq.read_table(tmp_path / "summary.parquet").to_pylist()
    assert [(record["system"], record["score"]) for record in summary] == [("a", "chrf"), ("a", "bleu"), ("b", "bleu")]
    assert summary[:1] == last.records
    expected = scorefleet.score(FIRST, references["reference"], ["chrf", "bleu"]).rows
    assert pq.read_table(tmp_path / "rows/a.parquet").to_pydict() == {"id": ids} | expected.select([2, 3]).to_pydict()
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["scorefleet_format"] == 2
    assert manifest["test_sets"]["default"]["systems"]["a"]["metrics"][0]["pairs_per_second"] > 0
    everything = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert not any(text[:24].encode() in everything for text in (*REFERENCES, *FIRST))


def test_edited_texts_keep_no_score_of_the_old_ones(tmp_path):
    scorefleet.score(FIRST, REFERENCES, "bleu", out=tmp_path)
    scorefleet.score(SECOND, REFERENCES, "chrf", out=tmp_path)
    assert pq.read_table(tmp_path / "summary.parquet")["score"].to_pylist() == ["chrf"]


def test_another_file_with_the_same_stem_replaces_nothing(tmp_path):
    for folder, text in (("epoch0", "a b"), ("epoch1", "a c")):
        (file := tmp_path / folder / "preds.txt").parent.mkdir()
        file.write_text(text)
        scorefleet.score(file, ["a b"], "chrf", out=tmp_path / "run")
    assert pq.read_table(tmp_path / "run/summary.parquet")["system"].to_pylist() == ["preds", "epoch1/preds"]


def test_system_names_stay_inside_the_run_directory(tmp_path):
    names = ["../../up", "/root", "a/./b", "A", "a", "x" * 400, "nul\0", ""]
    scorefleet.score(dict.fromkeys(names[:-1], FIRST), REFERENCES, "bleu", out=tmp_path / "deep/run")
    written = [file for file in tmp_path.rglob("*.parquet") if "buckets" not in file.parts and file.stem != "summary"]
    assert len({str(file).lower() for file in written}) == len(names) - 1
    assert all(file.is_relative_to(tmp_path / "deep/run/rows") for file in written)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"name": "an app"}', "not a scorefleet manifest"),
        ("manifest.json", '{"scorefleet_format": 99}', "from a later scorefleet"),
        ("summary.parquet", "mine", "has its own summary.parquet"),
    ],
)
def test_files_of_others_are_not_overwritten(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        scorefleet.score(["a"], ["a"], out=tmp_path)
    assert (tmp_path / name).read_text() == content


def test_the_signature_holds_what_decides_the_number():
    def signature(spec, references=REFERENCES):
        return scorefleet.score(FIRST, references, spec).records[0]["signature"]

    assert signature("bleu") == signature("bleu:tokenize=13a", pa.chunked_array([REFERENCES[:9], REFERENCES[9:]]))
    assert len({signature("bleu"), signature("bleu:max_ngram_order=1"), signature("bleu", SECOND)}) == 3


def test_one_metric_with_two_settings_gets_two_names():
    result = scorefleet.score(FIRST, REFERENCES, ["chrf", "chrf:word_order=2", "chrf:beta=2"])
    assert result.scores == ["chrf", "chrf:word_order=2"]


def test_intervals_are_seeded_and_hold_the_value():
    references, (predictions,) = reports(5000)
    first, second = (scorefleet.score(predictions, references, "rouge") for _ in range(2))
    assert first.records == second.records
    record, rows = first.records[0], first.rows["rouge-1"].to_numpy()
    assert record["low"] < record["value"] < record["high"]
    assert record["high"] - record["low"] == pytest.approx(2 * 1.96 * rows.std() / np.sqrt(5000), rel=0.12)


@pytest.mark.parametrize(
    ("spec", "text", "fix"),
    [
        ("bleu", "肺部清晰，未见积液。", "tokenize=zh"),
        ("coco-bleu", "肺部清晰，未见积液。", "tokenize=zh"),
        ("rouge", "肺部清晰，未见积液。", "tokenize=unicode"),
        ("rouge", "Лёгкие без особенностей.", "tokenize=unicode"),
    ],
)
def test_a_default_tokeniser_that_would_make_nonsense_is_refused(spec, text, fix):
    with pytest.raises(InputError, match=fix):
        scorefleet.score([text], [text], spec)
    result = scorefleet.score([text], [text], f"{spec}:{fix}")
    assert result[result.scores[0]] == pytest.approx(100 if spec == "bleu" else 1)


def test_a_lexical_run_imports_neither_torch_nor_ray():
    code = "import scorefleet, sys; scorefleet.score(['a'], ['a']).summary; print({'torch', 'ray'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
