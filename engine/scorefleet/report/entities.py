"""RadGraph's entities in the texts of a diff. A run holds no words, so the texts are labelled again."""

import contextlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.api.labelling import label
from scorefleet.columns import column_of
from scorefleet.errors import InputError
from scorefleet.metrics.base import Context
from scorefleet.metrics.clinical.radgraph import RadGraph
from scorefleet.storage.manifest import MetricEntry
from scorefleet.text.radgraph_words import report_words


class Entity(NamedTuple):
    """Two are the same finding if these are equal."""

    words: str
    """In lower case."""
    label: str


class Mention(NamedTuple):
    entity: Entity
    start: int
    stop: int
    """Characters of the text."""


def mentions_in(texts: pa.Array, stored: MetricEntry) -> list[list[Mention]]:
    """By the model that the run was scored with, on this machine."""
    with contextlib.chdir(stored.directory if Path(stored.directory).is_dir() else "."):
        model = _model(stored)
        graphs = label(pa.table({"report": texts}), [model], ray="off")["radgraph"].to_pylist()
    tokens, vocabulary = report_words(texts, str(model.variant))
    spelt = column_of(vocabulary.texts()).to_pylist()
    found = []
    for text, ids, graph in zip(texts.to_pylist(), np.split(tokens.ids, tokens.offsets[1:-1]), graphs, strict=True):
        spans = _spans(text, [spelt[word] for word in ids])
        found.append([_mention(entity, spans) for entity in graph])
    return found


def _model(stored: MetricEntry) -> RadGraph:
    """In this machine's precision, which may not be that of the machine that scored."""
    metric: Any = stored.metric().resolve(Context())
    if f"|model={metric.identity()['model']}|" not in stored.signature:
        raise InputError(f"The model of {stored.name} has changed since it was scored.")
    return replace(metric if isinstance(metric, RadGraph) else metric.parts.radgraph, precision=None)


def _spans(text: str, words: list[str]) -> list[range]:
    spans = []
    position = 0
    for word in words:
        start = text.find(word, position)
        if start < 0:  # The tokeniser has respelt an escape.
            spans.append(range(position, position))
        else:
            position = start + len(word)
            spans.append(range(start, position))
    return spans


def _mention(entity: dict[str, Any], spans: list[range]) -> Mention:
    named = Entity(entity["text"].lower(), entity["label"])
    return Mention(named, spans[entity["start"]].start, spans[entity["end"]].stop)


def entities_of(mentions: list[Mention]) -> set[Entity]:
    return {mention.entity for mention in mentions}


def lacking(having: list[list[Mention]], others: list[list[Mention]]) -> Counter[Entity]:
    """For each entity, the rows in which `having` has it and `others` do not."""
    rows = zip(having, others, strict=True)
    return Counter(entity for ours, theirs in rows for entity in entities_of(ours) - entities_of(theirs))
