"""Temporal F1 as RadEval computes it: the overlap of two reports' words of change."""

import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, column_of, texts_of
from scorefleet.metrics.base import Fitted, MeanMetric, OfficialScorer
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.radeval import radeval_module
from scorefleet_kernels.lexical.keywords import DELETED, GAP, LAST, OTHER, Keywords, find_keywords
from scorefleet_kernels.lexical.texts import Texts, every_character
from scorefleet_kernels.ragged import bounds_from

KEYWORDS = """bigger change cleared constant decrease decreased decreasing elevated elevation enlarged enlargement
    enlarging expanded greater growing improved improvement improving increase increased increasing larger new
    persistence persistent persisting progression progressive reduced removal resolution resolved resolving smaller
    stability stable stably unaltered unchanged unfolded worse worsen worsened worsening""".split()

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


@cache
def _symbols(is_ascii: bool) -> np.ndarray:
    """What each code point is to RadEval, which deletes most symbols, lowers the case and looks for whole words."""
    characters = "".join(map(chr, range(128))) if is_ascii else every_character()
    symbols = np.full(len(characters), DELETED, np.uint8)
    for pattern, symbol in ((r"\w+", OTHER), (r"[\s.,:;()_-]+", GAP), ("İ", LAST)):  # Lowered, that is i and a dot.
        for run in re.finditer(pattern, characters):
            symbols[run.start() : run.end()] = symbol
    for first in map(ord, "aA"):
        symbols[first : first + 26] = range(26)
    return symbols


@cache
def _automaton() -> Keywords:
    return Keywords.of(KEYWORDS)


def _keyword_sets(batch: Batch) -> np.ndarray:
    """For each of the batch's texts, a bit for each keyword that it has."""
    texts = texts_of(batch.texts)
    return find_keywords(texts, _symbols(texts.is_ascii()), _automaton())


def _members(sets: np.ndarray) -> np.ndarray:
    """[sets, 64]: each one's bits."""
    return np.unpackbits(sets.astype("<u8").view(np.uint8).reshape(-1, 8), axis=1, bitorder="little")


def _sizes(sets: np.ndarray) -> np.ndarray:
    sizes = np.zeros(len(sets))
    sizes[sets > 0] = _members(sets[sets > 0]).sum(1, np.uint8)
    return sizes
