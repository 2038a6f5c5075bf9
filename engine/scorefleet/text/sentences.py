"""The sentences of texts as RaTEScore has them: PyRuSH's spans, cut at spaCy's tokens, without either package."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import texts_of
from scorefleet.text.rush_rules import Rules
from scorefleet_kernels.lexical.sentences import SPACE, cut_at_tokens, find_spans
from scorefleet_kernels.lexical.texts import Texts


class Sentences(NamedTuple):
    """Text i has those from `bounds[i]` up to `bounds[i + 1]`. Starts and stops are in the bytes of all the texts."""

    starts: np.ndarray
    stops: np.ndarray
    bounds: np.ndarray


@lru_cache(4)
def compiled(table: str) -> Rules:
    return Rules(table)


def split_sentences(column: pa.Array, rules: Rules) -> Sentences:
    texts = texts_of(column)
    if texts.is_ascii():
        return _split(texts.data, rules.ascii_classes[texts.data], texts.offsets.copy(), rules)
    points, classes, places = _characters(texts, rules)
    starts, stops, bounds = _split(points, classes, places.searchsorted(texts.offsets), rules)
    return Sentences(places[starts], places[stops], bounds)


def _characters(texts: Texts, rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each character's code point, its class and its first byte. The last of those is where the bytes end."""
    points = np.frombuffer(str(texts.data.data, "utf-8").encode("utf-32-le"), "<u4")
    classes = np.zeros(points.max() + 1, np.uint8)
    classes[:128] = rules.ascii_classes
    for point in np.unique(points[points >= 128]).tolist():
        classes[point] = rules.class_of(chr(point))
    places = np.append(np.flatnonzero(texts.data & 0xC0 != 0x80), len(texts.data))
    return points, classes[points], places


def _split(points: np.ndarray, classes: np.ndarray, offsets: np.ndarray, rules: Rules) -> Sentences:
    spans, span_bounds = find_spans(rules.automaton, classes, offsets)
    traits = rules.automaton.traits[classes]
    inner = _inner_starts(points, traits, offsets, spans.reshape(-1))
    sentences, bounds = cut_at_tokens(traits, inner, offsets, spans, span_bounds)
    return Sentences(sentences[:, 0], sentences[:, 1], bounds)


def _inner_starts(points: np.ndarray, traits: np.ndarray, offsets: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Where tokens start inside those words that have one of `edges` inside them."""
    inner = np.zeros(len(points), np.bool_)
    edges = edges[offsets[offsets.searchsorted(edges)] != edges]
    edges = edges[(traits[edges - 1] | traits[edges]) & SPACE == 0]
    if not len(edges):
        return inner
    from scorefleet.text.spacy_words import inner_starts

    stop = 0
    for edge in np.unique(edges).tolist():
        if edge < stop:
            continue
        text = offsets.searchsorted(edge)
        start = stop = edge
        while start > offsets[text - 1] and not traits[start - 1] & SPACE:
            start -= 1
        while stop < offsets[text] and not traits[stop] & SPACE:
            stop += 1
        word = "".join(map(chr, points[start:stop].tolist()))
        inner[start:stop][inner_starts(word)] = True
    return inner
