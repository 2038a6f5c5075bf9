"""TER against sacrebleu."""

import itertools
import random

import pytest
from sacrebleu import TER

import scorefleet
from lexical_cases import LOOP, REPORT, SEEDED, caption_rows, report_rows, same, scored_in_little_memory
from scorefleet.errors import InputError
from texts import corpus


def check(predictions, references, **options):
    spec = "ter:" + ",".join(f"{key}={value}" for key, value in ({"asian_support": False} | options).items())
    result = scorefleet.score(predictions, references, spec)
    official = TER(**options)
    statistics = official._extract_corpus_statistics(predictions, list(itertools.zip_longest(*references)))
    each = [official._compute_score_from_stats(row).score for row in statistics]
    same(result, "ter", each, official._aggregate_and_compute(statistics).score)


@pytest.mark.parametrize("rows", SEEDED.values(), ids=SEEDED)
def test_seeded_rows(rows):
    check(*rows)


@pytest.mark.parametrize("chosen", list(itertools.product([False, True], repeat=4)), ids=str)
def test_options(chosen):
    predictions, references = corpus(14, rows=40, longest=8)
    twice = "&amp;amp;lt; 1..2 it's."  # A second pass of the tokeniser changes it.
    options = dict(zip(["normalized", "no_punct", "asian_support", "case_sensitive"], chosen, strict=True))
    check([*predictions, twice], [*references, [twice]], **options)


def test_references_that_lose_all_their_words():
    check(["no effusion", "", "?"], [["."], ["."], [".", "clear"]], no_punct=True)


def test_lengths_so_unequal_that_the_band_decides():
    rng = random.Random(0)
    shapes = [(1, 49), (1, 51), (1, 300), (2, 100), (2, 101), (3, 149), (3, 400), (9, 120), (20, 90), (33, 70)]
    sizes = shapes + [shape[::-1] for shape in shapes]
    texts = [[" ".join(str(rng.randrange(40)) for _ in range(size)) for size in shape] for shape in sizes]
    check([prediction for prediction, _ in texts], [[reference] for _, reference in texts])


def test_blocks_moved_to_the_limits_of_the_band_and_of_a_shift():
    words = [str(number) for number in range(64)]
    moves = [(1, 50), (1, 51), (1, 52), (11, 20), (24, 64), (26, 64)]
    predictions = [" ".join(words[size:end] + words[:size] + words[end:]) for size, end in moves]
    check(predictions, [[" ".join(words)]] * len(moves))


def test_rows_that_spend_the_budget_of_trials():
    rng = random.Random(1)
    texts = [" ".join(rng.choices("abc", k=32)) for _ in range(12)]
    check(texts[:6], [[text] for text in texts[6:]])


def test_reports():
    check(*report_rows(25))


def test_captions(data):
    check(*caption_rows(data, 100))


def test_looping_output():
    rows = [LOOP, LOOP, REPORT], [["no effusion ."], [LOOP], [LOOP]]
    result = scored_in_little_memory(*rows, "ter")
    # Three words match, and the others are deleted.
    assert result.rows["ter"].to_pylist()[:2] == [pytest.approx(100 * 7997 / 3, rel=1e-12), 0]
    check([LOOP[:2200], REPORT], [[REPORT], [LOOP[:2200]]])


def test_chinese_is_refused_until_the_user_chooses():
    rows = ["肺部清晰。"], [["两肺清晰。"]]
    with pytest.raises(InputError, match="normalized=true,asian_support=true"):
        scorefleet.score(*rows, "ter")
    check(*rows, normalized=True, asian_support=True)
