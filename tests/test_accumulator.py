"""Batches in any order give what one call gives."""

import copy
import pickle
import random
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

import scorefleet
from fixtures.reports import reports
from scorefleet import Accumulator, InputError
from scorefleet.training import accumulator

METRICS = ["bleu", "rouge", "chrf", "cider"]
REFERENCES, (PREDICTIONS,) = reports(2500)


def records(result):
    """A signature names the references by another hash where their texts are gone."""
    return [
        record | {"signature": record["signature"].partition("|reference")[0], "test_set": None}
        for record in result.records
    ]


def assert_same(found, expected):
    assert records(found) == records(expected)
    assert found.rows.drop_columns("id").equals(expected.rows.drop_columns("id"))
    assert found.counts("predictions") == expected.counts("predictions")


def shuffled_batches(rows, seed=0):
    rng = random.Random(seed)
    order = rng.sample(range(rows), rows)
    cuts = sorted({0, rows, *rng.sample(range(rows), rows // 20)})
    return [order[start:end] for start, end in pairwise(cuts)]


def add(totals, rows, ids=None):
    totals.update([PREDICTIONS[row] for row in rows], [REFERENCES[row] for row in rows], ids)


@pytest.mark.parametrize("rows", [1, 300, 2500])
@pytest.mark.parametrize("metrics", [METRICS, METRICS[:3]])
def test_batches_in_order_need_no_ids(rows, metrics):
    totals = Accumulator(metrics)
    for start in range(0, rows, 32):
        add(totals, range(start, min(start + 32, rows)))
    assert_same(totals.compute(), scorefleet.score(PREDICTIONS[:rows], REFERENCES[:rows], metrics))


@pytest.mark.parametrize("rows", [300, 2500])
@pytest.mark.parametrize("kind", ["positions", "numbers", "names"])
def test_ids_restore_the_order_and_drop_padding(rows, kind):
    ids = {"positions": range(rows), "numbers": range(-5, 3 * rows - 5, 3), "names": [f"s{n}" for n in range(rows)]}[
        kind
    ]
    ranks = [Accumulator(METRICS) for _ in range(4)]
    for number, batch in enumerate([*shuffled_batches(rows), [0, 1, 1], [2], [3]]):
        add(ranks[number % 3], batch, np.array([ids[row] for row in batch]))
    whole = Accumulator(METRICS)
    for rank in ranks:
        whole.merge(pickle.loads(pickle.dumps(rank)))

    columns = {"prediction": PREDICTIONS[:rows], "reference": REFERENCES[:rows]}
    table = pa.table(columns if kind == "positions" else columns | {"id": list(ids)})
    expected = scorefleet.score(table, metrics=METRICS)
    assert_same(whole.compute(), expected)
    assert whole.compute().rows["id"].to_pylist() == list(map(str, ids))
    assert [record["signature"] for record in whole.compute().records] == expected.summary["signature"].to_pylist()


def test_without_ids_the_values_do_not_depend_on_the_order():
    totals = Accumulator(METRICS)
    for batch in shuffled_batches(300):
        add(totals, batch)
    assert dict(totals.compute()) == dict(scorefleet.score(PREDICTIONS[:300], REFERENCES[:300], METRICS))


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "r2gen", "metrics": ["chrf"]},
        {"metrics": ["cider", "ter"], "fit_on": REFERENCES[-200:], "clean": "tags"},
    ],
)
def test_options_several_references_blanks_and_markup(options, monkeypatch):
    monkeypatch.setattr(accumulator, "WAITING_ROWS", 16)
    predictions = [*PREDICTIONS[:57], None, "", "<think>Hm.</think> <b>Clear</b> lungs."]
    references = [REFERENCES[row : row + 1 + row % 3] + [""] * (row % 2) for row in range(60)]
    totals = Accumulator(**options)
    for start in reversed(range(0, 60, 7)):
        span = slice(start, start + 7)
        totals.update(predictions[span], references[span], range(60)[span])
    assert_same(totals.compute(), scorefleet.score(predictions, references, **options))


def test_models_with_and_without_a_fit(stand_ins):
    metrics = [stand_ins.bertscore() + ",layer=1,idf=true", stand_ins.chexbert()]
    ranks = [Accumulator(metrics), Accumulator(metrics)]
    for rank, totals in enumerate(ranks):
        add(totals, range(rank, 12, 2), range(rank, 12, 2))
    expected = scorefleet.score(PREDICTIONS[:12], REFERENCES[:12], metrics)
    assert dict(ranks[0].merge(ranks[1]).compute()) == pytest.approx(dict(expected), abs=1e-6)


@pytest.mark.parametrize(("metric", "kept"), [("bleu", False), ("cider", True)])
def test_texts_are_kept_only_for_a_fit(metric, kept):
    totals = Accumulator(metric)
    add(totals, range(5), range(5))
    saved = pickle.dumps(totals)
    assert [text.encode() in saved for text in (PREDICTIONS[3], REFERENCES[3])] == [kept, kept]


def test_compute_keeps_the_rows_reset_drops_them_and_a_copy_is_apart():
    totals = Accumulator("chrf")
    add(totals, range(4))
    first = totals.compute()
    other = copy.deepcopy(totals)
    totals.update([], [])
    add(totals, range(4, 9))
    assert (first.size, totals.compute().size, other.compute().size) == (4, 9, 4)
    totals.reset()
    with pytest.raises(InputError, match="no rows"):
        totals.compute()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["new", "secret"], ["a", "b"], [7, 1]), "id 1 comes with two different predictions"),
        ((["b"], ["secret"], [1]), "different references"),
        ((["secret", "other"], ["a", "a"], [5, 5]), "id 5 comes with two different predictions"),
        ((["a"], ["a"]), "Some batches have ids"),
        ((["a"], ["a"], [7, 8]), "ids must be"),
        ((["a"], ["a"], [0.5]), "whole number"),
        (("secret", "secret"), "list of predictions"),
        ((["a"], ["a", "b"], [7]), "row"),
        ((["\ud83d"], ["a"], [7]), "not valid Unicode"),
        ((["a" * 100_001], ["a"], [7]), "100,001 characters"),
    ],
)
def test_a_bad_batch_is_refused_at_once_and_changes_nothing(arguments, message):
    totals = Accumulator("chrf")
    totals.update(["a", "b"], ["a", "b"], [0, 1])
    with pytest.raises(InputError, match=message) as raised:
        totals.update(*arguments)
    assert "secret" not in str(raised.value)
    totals.update(["c"], ["c"], [7])
    assert totals.compute().rows["id"].to_pylist() == ["0", "1", "7"]


def test_what_cannot_be_merged_is_refused():
    ours, theirs = Accumulator("chrf"), Accumulator("chrf")
    ours.update(["a"], ["a"], ["s1"])
    theirs.update(["b"], ["a"], ["s1"])
    with pytest.raises(InputError, match="'s1' comes with two different predictions"):
        ours.merge(theirs)
    with pytest.raises(InputError, match="differ in their metrics"):
        ours.merge(Accumulator("chrf:word_order=2"))
    assert ours.compute()["chrf"] == 100


def test_the_first_rows_decide_what_is_refused(monkeypatch):
    monkeypatch.setattr(accumulator, "WAITING_ROWS", 1)
    with pytest.raises(InputError, match="tokenize="):
        Accumulator("bleu").update(["肺部清晰"], ["肺部清晰"])
    with pytest.raises(InputError, match="reasoning"):
        Accumulator("bleu").update(["<think>a</think> b"], ["b"])
    totals = Accumulator("bleu")
    add(totals, range(20))
    totals.update(["<think>a</think> b"], ["肺部清晰"])
    assert totals.compute().counts("predictions")["reasoning"] == 1
