"""A diff as a page: the texts side by side, with their entities marked. It holds report text."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of
from scorefleet.errors import ScorefleetError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.reload import reload
from scorefleet.report import diff_formats
from scorefleet.report.diff import Diff, Pair
from scorefleet.report.entities import Entity, Mention, entities_of, lacking, mentions_in
from scorefleet.report.html import fill
from scorefleet.stats import bootstrap
from scorefleet.storage.manifest import MetricEntry
from scorefleet.storage.rereading import scored_texts

log = logging.getLogger(__name__)

_ENTITIES_SHOWN = 15


class Piece(NamedTuple):
    """A stretch of a text."""

    text: str
    mark: str = ""
    """Its class in the page."""
    label: str = ""


class _Mentions(NamedTuple):
    """For each row."""

    reference: list[list[Mention]]
    a: list[list[Mention]]
    b: list[list[Mention]]


def render_diff_page(diff: Diff, entity_rows: int | None) -> str:
    """Entities are counted in the rows that are shown, or else in `entity_rows` taken at random. 0 loads no model."""
    total = diff.pair.entries[0].rows
    counted = diff.rows
    if entity_rows is not None:
        counted = np.random.default_rng(bootstrap.SEED).choice(total, min(entity_rows, total), replace=False)
    rows = np.union1d(diff.rows, counted)
    graphs = diff.pair.shared("radgraph") or diff.pair.shared("radcliq")
    radgraph = None
    if graphs and len(counted):
        radgraph, _ = max(graphs, key=lambda each: each[0].definition == diff.metric.definition)
    texts = _texts(diff.pair, rows, radgraph or diff.metric) if len(rows) else None

    mentions = None
    problem = ""
    if radgraph and texts:
        try:
            mentions = _mentions(texts, radgraph)
        except ScorefleetError as error:
            problem = f"The page has no entities. {error}"
            log.warning("%s", problem)
    places = dict(zip((record["id"] for record in diff.records), np.searchsorted(rows, diff.rows), strict=True))
    return fill(
        "diff.html",
        diff=diff,
        summary=diff_formats.summary(diff),
        changes=diff_formats.largest_first(diff),
        texts={name: _side_by_side(texts, mentions, int(place)) for name, place in places.items()} if texts else {},
        entities=_most_often(mentions, np.searchsorted(rows, counted)) if mentions else None,
        counted=len(counted),
        total=total,
        is_sample=entity_rows is not None,
        problem=problem,
    )


def _texts(pair: Pair, rows: np.ndarray, metric: MetricEntry) -> Corpus:
    """Of these rows, as the metric read them. The systems are `a` and `b`."""
    chosen = arrow_of(rows)
    systems = {}
    for side, entry in zip("ab", pair.entries, strict=True):
        corpus = reload(side, entry.inputs)
        systems[side] = corpus.systems[side].take(chosen)
    few = replace(corpus, references=corpus.references.take(chosen), systems=systems, ids=None, sources=None)
    return scored_texts(few, metric)


def _mentions(texts: Corpus, radgraph: MetricEntry) -> _Mentions:
    found = mentions_in(pa.concat_arrays([texts.references.flatten(), *texts.systems.values()]), radgraph)
    return _Mentions(*(found[start : start + len(texts)] for start in range(0, len(found), len(texts))))


def _most_often(mentions: _Mentions, places: np.ndarray) -> dict[str, list[dict[str, Any]]]:
    reference, a, b = ([side[place] for place in places] for side in mentions)

    def ranked(of_a: Counter[Entity], of_b: Counter[Entity]) -> list[dict[str, Any]]:
        entities = sorted(of_a | of_b, key=lambda entity: (-max(of_a[entity], of_b[entity]), -of_b[entity], entity))
        return [{"entity": entity, "a": of_a[entity], "b": of_b[entity]} for entity in entities[:_ENTITIES_SHOWN]]

    return {
        "missed": ranked(lacking(reference, a), lacking(reference, b)),
        "invented": ranked(lacking(a, reference), lacking(b, reference)),
    }


def _side_by_side(texts: Corpus, mentions: _Mentions | None, row: int) -> dict[str, list[Piece]]:
    plain = {side: column[row].as_py() for side, column in texts.systems.items()}
    reference = "\n\n".join(texts.references[row].as_py())
    if mentions is None:
        return {side: [Piece(text)] for side, text in ({"reference": reference} | plain).items()}
    expected, of_a, of_b = (entities_of(side[row]) for side in mentions)
    in_reference = dict.fromkeys(expected - of_a, "missed-a") | dict.fromkeys(expected - of_b, "missed-b")
    in_reference |= dict.fromkeys(expected - of_a - of_b, "missed-both")
    return {
        "reference": _pieces(reference, mentions.reference[row], in_reference),
        "a": _pieces(plain["a"], mentions.a[row], dict.fromkeys(of_a - expected, "invented")),
        "b": _pieces(plain["b"], mentions.b[row], dict.fromkeys(of_b - expected, "invented")),
    }


def _pieces(text: str, mentions: list[Mention], marks: dict[Entity, str]) -> list[Piece]:
    """Where entities overlap, the one that starts first has the shared words."""
    pieces = []
    done = 0
    for entity, start, stop in sorted(mentions, key=lambda mention: (mention.start, -mention.stop)):
        if stop > done:
            start = max(start, done)
            pieces += [Piece(text[done:start]), Piece(text[start:stop], marks.get(entity, "matched"), entity.label)]
            done = stop
    return [*pieces, Piece(text[done:])]
