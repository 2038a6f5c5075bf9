"""Temporal F1 as RadEval computes it: the overlap of two reports' words of change."""

import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, column_of
from scorefleet.metrics.base import Fitted, MeanMetric, OfficialScorer
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.radeval import radeval_module
from scorefleet.metrics.tokenizers import words
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.ragged import bounds_from

KEYWORDS = """bigger change cleared constant decrease decreased decreasing elevated elevation enlarged enlargement
    enlarging expanded greater growing improved improvement improving increase increased increasing larger new
    persistence persistent persisting progression progressive reduced removal resolution resolved resolving smaller
    stability stable stably unaltered unchanged unfolded worse worsen worsened worsening""".split()

_BITS = {keyword: 1 << place for place, keyword in enumerate(KEYWORDS)}
_DELETED = re.compile(r"[^\w.,:;()-]")
_LETTERS = re.compile(r"[^\W_]+")
_EPSILON = 1e-10
_F1, _WITHOUT_KEYWORDS = range(2)


@dataclass(frozen=True)
class Temporal(MeanMetric):
    """RadEval's temporal F1, over 44 words of change, 0 to 1."""

    name = "temporal"

    @property
    def score_names(self) -> list[str]:
        return ["temporal-f1"]

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        keywords = _keyword_sets(batch)
        predicted = keywords[batch.predictions]
        expected = batch.by_row(np.bitwise_or, keywords[batch.references])
        hits = _sizes(predicted & expected) + _EPSILON
        precision = hits / (_sizes(predicted) + _EPSILON)
        recall = hits / (_sizes(expected) + _EPSILON)
        f1 = 2 * precision * recall / (precision + recall + _EPSILON)
        f1[expected == 0] = _EPSILON
        without_keywords = (predicted | expected) == 0
        f1[without_keywords] = 1
        return np.column_stack([f1, without_keywords])

    def labels(self, batch: Batch) -> pa.Table:
        found = _members(_keyword_sets(batch))
        names = column_of(Texts.of_strings(KEYWORDS)).cast(pa.string()).take(arrow_of(np.nonzero(found)[1]))
        bounds = bounds_from(found.sum(1, np.int64)).astype(np.int32)
        return pa.table({"temporal": pa.ListArray.from_arrays(arrow_of(bounds), names)})

    def counts(self, total: np.ndarray) -> dict[str, int]:
        return {"scored 1 for no word of change": round(total[_WITHOUT_KEYWORDS])}

    @staticmethod
    def official(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
        from unittest import mock

        # Stanza's tagger is left out on both sides. It only adds a keyword that a symbol joins to another word.
        sys.modules["stanza"] = mock.Mock(**{"Pipeline.return_value.return_value.entities": []})
        temporal_f1 = radeval_module("f1temporal").F1Temporal
        return lambda predictions, references, sources: {
            "temporal-f1": temporal_f1(predictions, references)["sample_scores"]
        }


@lru_cache(1 << 16)
def _keywords_in(word: str) -> int:
    """A bit for each, in what lies between whitespace."""
    return sum({_BITS.get(part, 0) for part in _LETTERS.findall(_DELETED.sub("", word).lower())})


def _keyword_sets(batch: Batch) -> np.ndarray:
    """For each of the batch's texts, a bit for each keyword that it has."""
    tokens, vocabulary = batch.shared(words, "whitespace", False)
    by_word = np.fromiter(map(_keywords_in, vocabulary.words()), np.uint64)
    places = np.flatnonzero((by_word > 0).take(tokens.ids))
    sets = np.zeros(len(batch.texts), np.uint64)
    np.bitwise_or.at(sets, tokens.offsets.searchsorted(places, "right") - 1, by_word[tokens.ids[places]])
    return sets


def _members(sets: np.ndarray) -> np.ndarray:
    """[sets, 64]: each one's bits."""
    return np.unpackbits(sets.astype("<u8").view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")


def _sizes(sets: np.ndarray) -> np.ndarray:
    return _members(sets).sum(1, np.uint8)
