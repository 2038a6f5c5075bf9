"""What an accumulator keeps of the rows that it has scored, and the order in which they make a corpus."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorefleet.api.row_scorer import SYSTEM
from scorefleet.columns import arrow_of
from scorefleet.inputs.arrays import build
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.describe import Measures
from scorefleet.metrics.job import Job

_DIGITS = re.compile("([0-9]+)")


class ScoredRows(NamedTuple):
    """Some rows. Each array has an item a row."""

    jobs: list[Job]
    """Their signatures stop short of the references."""
    statistics: list[np.ndarray | None]
    """For each job, and None for one that waits for its fit."""
    measures: Measures
    markup: dict[str, np.ndarray]
    """By kind, whether the prediction holds it. A kind that none holds is left out."""
    input_hashes: np.ndarray
    """Of each row's references and source."""
    has_references: bool
    texts: Corpus | None
    """Only where a job waits for its fit."""

    @property
    def size(self) -> int:
        return len(self.input_hashes)


def in_order(parts: Sequence[ScoredRows], order: np.ndarray) -> ScoredRows:
    """Of the parts laid end to end, the rows at `order`."""

    def column(pieces: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(pieces)[order]

    by_job = zip(*(part.statistics for part in parts), strict=True)
    kinds = dict.fromkeys(kind for part in parts for kind in part.markup)
    texts = [part.texts for part in parts if part.texts is not None]
    return ScoredRows(
        jobs=parts[0].jobs,
        statistics=[None if pieces[0] is None else column(pieces) for pieces in by_job],
        measures=Measures(*map(column, zip(*(part.measures for part in parts), strict=True))),
        markup={
            kind: column([part.markup.get(kind, np.zeros(part.size, np.bool_)) for part in parts]) for kind in kinds
        },
        input_hashes=column([part.input_hashes for part in parts]),
        has_references=parts[0].has_references,
        texts=take_rows(joined(texts), order) if texts else None,
    )


def joined(corpora: Sequence[Corpus]) -> Corpus:
    """Their texts end to end, without ids."""
    first = corpora[0]
    return Corpus(
        references=build(corpus.references for corpus in corpora),
        systems={SYSTEM: build(corpus.systems[SYSTEM] for corpus in corpora)},
        sources=None if first.sources is None else build(corpus.sources for corpus in corpora),
        metadata=first.metadata,
        cleaning=first.cleaning,
        has_references=first.has_references,
    )


def take_rows(corpus: Corpus, rows: np.ndarray) -> Corpus:
    places = arrow_of(rows)
    return Corpus(
        references=corpus.references.take(places),
        systems={SYSTEM: corpus.systems[SYSTEM].take(places)},
        sources=None if corpus.sources is None else corpus.sources.take(places),
        metadata=corpus.metadata,
        cleaning=corpus.cleaning,
        has_references=corpus.has_references,
    )


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key by which `s2` comes before `s10`."""
    pieces = _DIGITS.split(name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def dealt_order(sizes: Sequence[int]) -> np.ndarray:
    """Of ranks' rows laid end to end: the first of each, then the second of each, as a sampler dealt them out."""
    return np.concatenate([np.arange(size) for size in sizes]).argsort(kind="stable")
