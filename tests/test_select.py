"""Minimum Bayes risk selection."""

import json
import math
import stat
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

import scorefleet
from fixtures.reports import reports
from judge_cases import serve, stand_in, verdict_for  # noqa: F401
from scorefleet import InputError, select
from scorefleet.metrics import all_pairs
from scorefleet.metrics.base import MeanMetric
from scorefleet.runtime import selection
from texts import text

REFERENCES, _SYSTEMS = reports(6, 9)
# Of several sizes, with a repeated candidate, an empty one, and a text that two pools have.
POOLS = [list(pool[: 1 + 3 * (row % 3) + row // 3]) for row, pool in enumerate(zip(*_SYSTEMS, strict=True))]
POOLS[1] += [POOLS[1][2], "", POOLS[2][0]]


def by_scoring(pools, metric, score, sign=1, sources=None, **options):
    """The utilities of each pool, from its pairs written out."""
    pairs = [(ours, theirs, row) for row, pool in enumerate(pools) for ours in pool for theirs in pool]
    predictions, references, rows = map(list, zip(*pairs, strict=True))
    own_sources = sources and [sources[row] for row in rows]
    result = scorefleet.score(predictions, references, metric, sources=own_sources, **options)
    values = iter(result.rows[score].to_pylist())
    return [[sign * math.fsum(next(values) for _ in pool) / len(pool) for _ in pool] for pool in pools]


def assert_chosen(table, pools, merits, sign=1, within=1e-9):
    for row, pool, own in zip(table.to_pylist(), pools, merits, strict=True):
        assert sign * row["utility"] == pytest.approx(max(own), abs=within)
        assert own[row["index"]] == pytest.approx(max(own), abs=within)
        assert max(own) not in own[: row["index"]]
        assert row["prediction"] == pool[row["index"]]


@pytest.mark.parametrize(
    ("metric", "official"), [("chrf", sacrebleu.sentence_chrf), ("sentence-bleu", sacrebleu.sentence_bleu)]
)
def test_against_sacrebleu(metric, official):
    merits = [[np.mean([official(ours, [theirs]).score for theirs in pool]) for ours in pool] for pool in POOLS]
    table = select(POOLS, metric=metric)
    assert table.column_names == ["index", "utility", "prediction"]
    assert_chosen(table, POOLS, merits)


@dataclass(frozen=True)
class Longer(MeanMetric):
    name = "longer"
    lower_is_better = ("longer",)

    def statistics(self, batch, fitted):
        return [len(row.prediction) > len(row.references[0]) for row in batch.rows()]


@pytest.mark.parametrize(
    ("wanted", "metric", "score", "sign", "options"),
    [
        ("rouge-l:stem=true", "rouge:stem=true", "rouge-l", 1, {}),
        ("rouge", "rouge", "rouge-1", 1, {}),
        ("coco-bleu-2", "coco-bleu", "coco-bleu-2", 1, {}),
        ("ter", "ter", "ter", -1, {}),
        ("cider", "cider", "cider", 1, {"fit_on": REFERENCES}),
        ("chrf", "chrf", "chrf", 1, {"clean": "lowercase"}),
        (Longer(), Longer(), "longer", -1, {}),
    ],
)
def test_any_row_score(wanted, metric, score, sign, options):
    assert_chosen(select(POOLS, wanted, **options), POOLS, by_scoring(POOLS, metric, score, sign, **options), sign)


QUICK = [
    "chrf",
    "chrf:word_order=2,lowercase=true,beta=1",
    "chrf:eps_smoothing=true,whitespace=true,char_order=9",
    "sentence-bleu:tokenize=13a",
    "sentence-bleu:tokenize=char,smooth_method=add-k",
    "bleu:tokenize=13a,smooth_method=floor,max_ngram_order=2",
]


def all_utilities(pools, metric):
    found = []
    collect = selection.Selection.collect
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selection.Selection, "collect", lambda *given: found.append(given[2]) or collect(*given))
        chosen = select(pools, metric, clean="none", workers=1)
    return chosen.to_pylist(), sorted(np.concatenate(found).tolist())


@given(st.lists(st.lists(text, min_size=1, max_size=7), min_size=1, max_size=4), st.sampled_from(QUICK), st.booleans())
def test_the_quick_ways_equal_the_general_one_to_the_bit(pools, metric, in_strips):
    with pytest.MonkeyPatch.context() as patch:
        if in_strips:
            patch.setattr(all_pairs, "MOST_PAIRS", 10)
        quick = all_utilities(pools, metric)
        patch.setattr(all_pairs, "_QUICK_WAYS", {})
        assert quick == all_utilities(pools, metric)


@pytest.mark.parametrize(("size", "metric"), [(128, "chrf"), (700, "sentence-bleu")])
def test_large_pools(size, metric, monkeypatch):
    pool = [" ".join(report.split()[:8]) + f" {row % 40}" for row, report in enumerate(reports(size)[0])]
    quick = all_utilities([pool], metric)
    monkeypatch.setattr(all_pairs, "_QUICK_WAYS", {})
    assert quick == all_utilities([pool], metric)


@pytest.mark.parametrize("metric", ["chrf", "sentence-bleu", "rouge-l", "ter"])
def test_ties_go_to_the_earliest_and_repeats_count(metric):
    # Each is a turn of the others, so all have the same scores, in different orders.
    words = [letter * 3 for letter in "abcdefghijklm"]
    turns = [" ".join(words[(start + step) % 13] for step in (0, 1, 2, 4, 7)) for start in range(13)]
    pools = [["same"] * 8, ["", ""], ["x y", "a b", "a b"], *(turns[start:] + turns[:start] for start in range(13))]
    assert select(pools, metric)["index"].to_pylist() == [0, 0, 1, *[0] * 13]


def neural(stand_ins, name):
    return getattr(stand_ins, name)() + (",layer=1" if name == "bertscore" else "")


@pytest.mark.parametrize(
    ("name", "score"),
    [("bertscore", "bertscore-f1"), ("comet", "comet"), ("radgraph", "radgraph-simple"), ("chexbert", "sembscore")],
)
def test_models_encode_each_text_once(name, score, stand_ins, encoded, monkeypatch):
    metric = neural(stand_ins, name)
    pools = [[text for text in pool if text] for pool in POOLS]
    merits = by_scoring(pools, metric, score)
    monkeypatch.setattr(all_pairs, "MOST_PAIRS", 30)
    monkeypatch.setattr("scorefleet_kernels.neural.matching._BATCHES_A_BLOCK", 0.2)
    encoded.clear()
    scorefleet.score(*[list({text for pool in pools for text in pool})] * 2, metric)
    once = sum(encoded)
    encoded.clear()
    assert_chosen(select(pools, metric.replace(name, score, 1)), pools, merits, within=1e-5)
    assert sum(encoded) == once


@pytest.mark.parametrize("name", ["comet", "cometkiwi"])
def test_sources(name, stand_ins):
    metric = neural(stand_ins, name)
    pools, sources = POOLS[:3], REFERENCES[:3]
    assert_chosen(
        select(pools, metric, sources=sources), pools, by_scoring(pools, metric, "comet", 1, sources), within=1e-5
    )


def test_ray_and_threads_agree(stand_ins, monkeypatch):
    monkeypatch.setattr(selection, "_TASK_BYTES", 1000)
    assert select(POOLS, ray="local").equals(select(POOLS, ray="off"))
    metric = neural(stand_ins, "bertscore")
    assert_chosen(select(POOLS, metric, ray="local"), POOLS, by_scoring(POOLS, metric, "bertscore-f1"), within=1e-5)


def test_the_chosen_text_is_given_as_it_was_written():
    pool = ["<think>no</think> c d", "<think>x</think> a b", "<think>y</think> a b"]
    with pytest.raises(InputError, match="--clean reasoning"):
        select([pool])
    assert select([pool], clean="reasoning")["prediction"].to_pylist() == [pool[1]]


@pytest.mark.parametrize(
    ("candidates", "metric", "message"),
    [
        ([["a"], []], "chrf", "Row 2 has an empty pool"),
        ([["a"], None], "chrf", "Row 2 has an empty pool"),
        (["secret one", "secret two"], "chrf", "list"),
        ([["a", 1]], "chrf", "row 1"),
        (pa.table({"id": [1], "other": [2]}), "chrf", "column"),
        ([["a"]], "chrff", "Did you mean chrf"),
        ([["a"]], "cider", "fit_on="),
    ],
)
def test_mistakes(candidates, metric, message):
    with pytest.raises(InputError, match=message) as raised:
        select(candidates, metric)
    assert "secret" not in str(raised.value)


@pytest.fixture
def pools_file(tmp_path):
    rows = [{"id": f"s{row}", "candidates": pool} for row, pool in enumerate(POOLS)]
    (tmp_path / "pools.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "pools.jsonl"


READERS = {
    "jsonl": lambda path: list(map(json.loads, path.read_text().splitlines())),
    "json": lambda path: json.loads(path.read_text()),
    "csv": lambda path: pyarrow.csv.read_csv(path).to_pylist(),
    "parquet": lambda path: pq.read_table(path).to_pylist(),
}


@pytest.mark.parametrize("suffix", READERS)
def test_the_command_writes_a_private_file_that_score_reads(suffix, cli, pools_file, tmp_path):
    out = tmp_path / f"chosen.{suffix}"
    out.touch(0o644)
    assert cli("select", pools_file, "-m", "rouge-l", "-o", out).code == 0
    expected = [{"id": f"s{row}", **chosen} for row, chosen in enumerate(select(POOLS, "rouge-l").to_pylist())]
    assert READERS[suffix](out) == expected
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert scorefleet.score(out, [row["prediction"] for row in expected], "chrf")["chrf"] == 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "run/deep/chosen.jsonl"], "run directory"),
        (["-o", "pools.jsonl"], "replace the candidates"),
        (["-o", "chosen.xyz"], "ends in"),
        (["-o", "chosen.jsonl", "-m", "chrf", "-m", "bleu"], "one metric"),
    ],
)
def test_the_command_refuses(arguments, message, cli, pools_file, tmp_path):
    scorefleet.score(["a"], ["a"], out=tmp_path / "run")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    outcome = cli("select", pools_file, *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_judge_in_a_selection_a_reward_and_an_accumulator(serve, stand_in):  # noqa: F811
    def respond(body):
        return "No idea." if "gibberish" in json.dumps(body) else verdict_for(body)

    judge = f"crimson:url={serve(respond).url},package={stand_in.package}"
    pools = POOLS[2:4]
    assert_chosen(select(pools, judge), pools, by_scoring(pools, judge, "crimson"))
    some, none = select([["gibberish", *pools[0]], ["gibberish"]], judge + ",failed=accept").to_pylist()
    assert some["utility"] == pytest.approx(select(pools[:1], judge)["utility"][0].as_py())
    assert none == {"index": 0, "utility": None, "prediction": "gibberish"}

    expected = scorefleet.score(pools[0][:2], REFERENCES[:2], judge)
    rewards = scorefleet.reward(judge)(completions=[*pools[0][:2], "gibberish"], reference=REFERENCES[:3])
    assert rewards == [*expected.rows["crimson"].to_pylist(), None]
    totals = scorefleet.Accumulator(judge)
    totals.update(pools[0][:2], REFERENCES[:2])
    assert dict(totals.compute()) == dict(expected)


def test_the_choices_do_not_replace_the_references_of_the_fit(cli, tmp_path):
    (tmp_path / "pools.jsonl").write_text('{"candidates": ["clear lungs", "large heart"]}')
    (tmp_path / "train.csv").write_text("reference\nclear lungs\nno change\n")
    line = "select pools.jsonl -m cider --fit-on train.csv -o".split()
    assert [cli(*line, out).code for out in ("train.csv", "chosen.csv")] == [2, 0]
