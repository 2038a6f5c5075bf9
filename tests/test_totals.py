"""Totals come to the same bits in any order, and the counts of words are Python's."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorefleet.stats.totals import Totals
from scorefleet_kernels.lexical.texts import Texts, every_character
from scorefleet_kernels.word_counts import count_words, count_words_and_hash

NUMBERS = st.floats(-1e290, 1e290) | st.floats(0, 1) | st.integers(0, 10**5).map(float)


def total_of(buckets, rows):
    totals = Totals(3, 2)
    totals.add(buckets, rows)
    return totals


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=30), st.integers(0, 99))
def test_any_order_and_grouping_give_the_same_bits(rows, seed):
    rng = np.random.default_rng(seed)
    rows = np.array(rows)
    buckets = rng.integers(3, size=len(rows))
    whole = total_of(buckets, rows)
    merged = Totals(3, 2)
    added = Totals(3, 2)
    for part in np.array_split(rng.permutation(len(rows)), 4):
        merged += pickle.loads(pickle.dumps(total_of(buckets[part], rows[part])))
        added.add(buckets[part], rows[part])
    for other in (merged, added):
        assert other.by_bucket().tobytes() == whole.by_bucket().tobytes()
        assert other.rows.tolist() == whole.rows.tolist()
    for column, total in zip(rows.T, whole.overall()[0], strict=True):
        assert total == pytest.approx(math.fsum(column), rel=1e-15, abs=max(1e-16 * abs(column).max(), 1e-300))


def test_scores_that_are_all_tiny_keep_their_digits():
    """nltk's BLEU without smoothing gives such."""
    rows = np.array([[1.8e-231, 0], [7.3e-232, 0]])
    assert total_of(np.arange(2), rows).overall().tolist() == [[pytest.approx(2.53e-231, rel=1e-15, abs=0), 0]]


@given(st.lists(st.text(" \t\n\x1c\x85\xa0\u2003\u200b\u3000aé肺") | st.text("ab \x0b", max_size=200)))
def test_words_are_those_of_split(texts):
    assert count_words(Texts.of_strings(texts)).tolist() == [len(text.split()) for text in texts]


def test_equal_texts_alone_share_a_hash():
    texts = [f"{'a' * before}{middle}{'a' * after}" for before in range(20) for after in range(20) for middle in "ab\0"]
    _, hashes = count_words_and_hash(Texts.of_strings(texts))
    assert len(set(hashes.tolist())) == len(set(zip(texts, hashes.tolist(), strict=True))) == len(set(texts))


def test_every_space_is_pythons():
    texts = [f"a{character}b" for character in every_character()[:0xD800]]
    assert count_words(Texts.of_strings(texts)).tolist() == [len(text.split()) for text in texts]
