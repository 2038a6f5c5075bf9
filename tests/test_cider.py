"""CIDEr-D against pycocoevalcap."""

import json
import logging
import random

import numpy as np
import pyarrow as pa
import pytest
from pycocoevalcap.cider.cider import Cider as Official

import scorefleet
from lexical_cases import LOOP, REPORT, SEEDED, caption_rows, report_rows, same, scored_in_little_memory
from scorefleet.columns import TEXT, TEXT_LISTS
from scorefleet.hashing import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics import fitting
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.cider import Cider
from scorefleet.storage.store import LEXICAL_SHARD_ROWS
from scorefleet.text import frequencies
from scorefleet.text.tokenizers import tokenise_column
from texts import corpus

SPEC = "cider:tokenize=whitespace"


def official(predictions, references):
    return Official().compute_score(dict(enumerate(references)), {row: [p] for row, p in enumerate(predictions)})[1]


def check(predictions, references):
    same(scorefleet.score(predictions, references, SPEC), "cider", official(predictions, references))


def fit(references):
    return Cider(tokenize="whitespace").fit(Corpus(pa.array(references, TEXT_LISTS), {}))


@pytest.fixture
def sieved(monkeypatch):
    monkeypatch.setattr(fitting, "SLICE_ROWS", 7)
    monkeypatch.setattr(frequencies, "MOST_UNSIEVED", 0)


@pytest.mark.parametrize("rows", SEEDED.values(), ids=SEEDED)
@pytest.mark.parametrize("slice_rows", [3, 1000])
def test_seeded_rows(rows, slice_rows, monkeypatch):
    monkeypatch.setattr(fitting, "SLICE_ROWS", slice_rows)
    check(*rows)


@pytest.mark.parametrize("rows", SEEDED.values(), ids=SEEDED)
def test_the_sieve_changes_no_score(rows, sieved):
    check(*rows)


def test_words_with_equal_hashes_stay_apart(sieved, monkeypatch):
    monkeypatch.setattr(frequencies, "hash_texts", lambda texts: np.diff(texts.offsets).astype(np.uint64))
    check(*SEEDED["ragged"])


def test_the_sieve_keeps_most_single_ngrams_out_of_memory():
    rng = random.Random(0)
    texts = [[" ".join(f"word{rng.randrange(500)}" for _ in range(20))] for _ in range(500)]
    counts = frequencies.count_slice(
        pa.array(texts, TEXT_LISTS), lambda texts: tokenise_column(texts, "whitespace", False)
    )
    tally = frequencies._sieved(lambda: iter([counts]), sum(len(text) for (text,) in texts))
    assert len(tally) < 0.3 * 500 * (19 + 18 + 17)


def test_lowercase_and_another_tokeniser_apply_to_the_fit_too():
    predictions, references = corpus(15, pieces="No no LUNGS lungs clear Clear a b c".split())

    def spaced(text):
        return " ".join(text.lower())

    each = official([spaced(p) for p in predictions], [[spaced(r) for r in rs] for rs in references])
    same(scorefleet.score(predictions, references, "cider:tokenize=char,lowercase=true"), "cider", each)


def test_reports():
    check(*report_rows(300))


def test_captions(data):
    check(*caption_rows(data, 500))


def test_frequencies_are_those_of_all_shards():
    check(*corpus(16, rows=LEXICAL_SHARD_ROWS + 50, longest=3, most_references=1))


def test_ngrams_of_every_row_weigh_nothing():
    check(["no effusion", "no effusion seen", "no"] * 3, [["no effusion"], ["no effusion seen"], ["no effusion"]] * 3)


def test_references_without_a_word_score_0():
    assert scorefleet.score(["clear", ""], [".", "?"], "cider:tokenize=unicode")["cider"] == 0


def test_published_values(data):
    systems = data / "iu-xray/systems"
    references = json.loads((systems / "mrg-rl/test_refs.json").read_text())
    for epoch, published in enumerate([0.224881, 0.183615]):
        predictions = json.loads((systems / f"mrg-rl/epoch{epoch}/test_preds.json").read_text())
        result = scorefleet.score([predictions[key][0] for key in references], list(references.values()), "cider")
        assert round(result["cider"], 6) == published
    lines = (systems / "cvt2distilgpt2/test_reports.csv").read_text().splitlines()[1:]
    predictions = [line.rpartition(",")[0].replace(".", " .") for line in lines]
    references = (systems / "hi-ia/gts.csv").read_text().splitlines()
    assert round(scorefleet.score(predictions, references, "cider")["cider"], 6) == 0.694108


def test_one_row_is_0_and_a_note_says_why(caplog):
    with caplog.at_level(logging.WARNING, "scorefleet"):
        assert scorefleet.score([REPORT], [REPORT], "cider")["cider"] == 0
    assert "0 on a single row" in caplog.text


def test_the_fit_is_repeatable_and_may_arrive_read_only():
    predictions, references = SEEDED["ragged"]
    fitted = {name: np.frombuffer(array.tobytes(), array.dtype) for name, array in fit(references).items()}
    assert digest(*fitted.values()) == digest(*fit(references).values())
    batch = Batch.of(pa.array(references, TEXT_LISTS), [pa.array(predictions, TEXT)])
    scores = Cider(tokenize="whitespace").statistics(batch, fitted)[:, 0]
    np.testing.assert_allclose(scores, official(predictions, references), rtol=1e-12, atol=0)


def test_looping_output():
    rows = [LOOP, LOOP + "clear", REPORT], [[REPORT], [LOOP], ["heart size is normal"]]
    same(scored_in_little_memory(*rows, "cider"), "cider", official(*rows))


@pytest.mark.parametrize(
    ("references", "noted"),
    [
        (["a b c"], True),
        (["a b c"] * 4, True),
        ([["a b", "c"], ["c", "a b"]], True),
        (["a b c"] * 3 + ["a b c d"], False),
        (["a", "b"], False),
        (["a b", "b a"], False),
    ],
)
def test_a_note_whenever_every_weight_is_0(references, noted, caplog, monkeypatch):
    monkeypatch.setattr(fitting, "SLICE_ROWS", 3)
    result = scorefleet.score([row if isinstance(row, str) else row[0] for row in references], references, SPEC)
    assert (result["cider"] == 0) == ("every weight is 0" in caplog.text) == noted
