"""DyGIE++'s entity and relation heads, over many texts at once and in fp32."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from scorefleet_kernels.neural.packed import Linear, download, upload
from scorefleet_kernels.ragged import bounds_from, owners, ranges, within_budget

_NO_LABEL = -1


class Heads(NamedTuple):
    """Each list is a ReLU network with its output layer. A span is its first word, its last word and its width."""

    widths: torch.Tensor
    entities: list[Linear]
    pruner: list[Linear]
    relations: list[Linear]
    spans_per_word: float


class Entities(NamedTuple):
    """Those of each text after those of the last, by start and then by end. Both are words of the entity's text."""

    counts: np.ndarray
    """How many each text has."""
    start: np.ndarray
    end: np.ndarray
    label: np.ndarray


class Relations(NamedTuple):
    """Likewise, by source and then by target. Both are places among the entities of the relation's text."""

    counts: np.ndarray
    source: np.ndarray
    target: np.ndarray
    label: np.ndarray


class Graphs(NamedTuple):
    entities: Entities
    relations: Relations
    finite: np.ndarray
    """For each text, whether all its word vectors were finite."""

    @classmethod
    def empty(cls, texts: int) -> "Graphs":
        counts = np.zeros(texts, np.int64)
        none = np.empty(0, np.int64)
        return cls(Entities(counts, none, none, none), Relations(counts, none, none, none), np.ones(texts, np.bool_))

    @classmethod
    def joined(cls, parts: Sequence["Graphs"]) -> "Graphs":
        return cls(
            Entities(*map(np.concatenate, zip(*(part.entities for part in parts), strict=True))),
            Relations(*map(np.concatenate, zip(*(part.relations for part in parts), strict=True))),
            np.concatenate([part.finite for part in parts]),
        )


def _finish(hidden: torch.Tensor, layers: list[Linear]) -> torch.Tensor:
    """The rest of a network, given its first layer's output."""
    for layer in layers[1:]:
        hidden = F.linear(hidden.relu_(), *layer)
    return hidden


def _span_scores(words: torch.Tensor, widths: torch.Tensor, layers: list[Linear], budget: int) -> torch.Tensor:
    """[words, widths, outputs]. The first layer is linear in its three parts, so it is applied by word, not by span."""
    size = words.shape[1]
    widest = len(widths)
    first_weight, last_weight, width_weight = layers[0].weight.split([size, size, widths.shape[1]], dim=1)
    by_first = F.linear(words, first_weight)
    by_last = F.pad(F.linear(words, last_weight), (0, 0, 0, widest - 1))
    by_last = by_last.unfold(0, widest, 1).transpose(1, 2)  # Each word's window of the words that follow.
    by_width = F.linear(widths, width_weight, layers[0].bias)
    blocks = zip(by_first.split(budget), by_last.split(budget), strict=True)
    return torch.cat([_finish((first[:, None] + by_width).add_(last), layers) for first, last in blocks])


def _ranks(scores: torch.Tensor, texts: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """Each score's place among those of its text, from the highest. `starts` is where each one's text starts."""
    order = scores.argsort(descending=True, stable=True)
    order = order[texts[order].argsort(stable=True)]
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device) - starts)


def _relations(heads: Heads, spans: torch.Tensor, merit: torch.Tensor, counts: np.ndarray, budget: int) -> np.ndarray:
    """The sources, targets and labels among all ordered pairs of spans within a text. `counts` is each text's spans.

    Pairs come a budget at a time.
    """
    source_weight, target_weight, product_weight = heads.relations[0].weight.chunk(3, dim=1)
    by_source = F.linear(spans, source_weight, heads.relations[0].bias)
    by_target = F.linear(spans, target_weight)
    text = owners(counts)
    first_target = bounds_from(counts)[text]
    targets = counts[text]

    def pairs_of(group: slice) -> np.ndarray:
        return np.stack([group.start + owners(targets[group]), ranges(first_target[group], targets[group])])

    groups = within_budget(targets, budget)
    waits = []
    for group in groups:
        source, target = upload(pairs_of(group), spans.device)
        hidden = by_source[source].add_(by_target[target])
        hidden.addmm_(spans[source].mul_(spans[target]), product_weight.T)
        scores = _finish(hidden, heads.relations) + (merit[source] + merit[target])[:, None]
        waits.append(download(_labels(scores)))
    found = [np.empty((3, 0), np.int64)]
    for group, wait in zip(groups, waits, strict=True):
        labels = wait()
        related = np.flatnonzero(labels != _NO_LABEL)
        found.append(np.vstack([pairs_of(group)[:, related], labels[related]]))
    return np.concatenate(found, axis=1)


def _labels(scores: torch.Tensor) -> torch.Tensor:
    """The best label, if any. Having none has a fixed score of 0, and wins a tie."""
    best, label = scores.max(1)
    return label.masked_fill_(~(best > 0), _NO_LABEL).short()


def find_graphs(heads: Heads, words: torch.Tensor, lengths: np.ndarray, budget: int) -> Callable[[], Graphs]:
    """Queues the search for entities. The function returned waits for them, and then finds their relations.

    `words` is [words, width], and `lengths` the words of each text. Spans are numbered by first word, then by width.
    """
    device = words.device
    widest = len(heads.widths)
    text = owners(lengths)
    bounds = bounds_from(lengths)
    quotas = np.ceil(lengths.astype(np.float32) * np.float32(heads.spans_per_word)).astype(np.int64)
    by_word = np.stack([text, widest * bounds[text], quotas[text], bounds[text + 1] - np.arange(len(text))])
    by_span = upload(by_word, device)[:, :, None].expand(-1, -1, widest).flatten(1)
    span_text, first_span, quota, words_left = by_span
    past_the_end = torch.arange(widest, device=device).repeat(len(text)) >= words_left

    labels = _labels(_span_scores(words, heads.widths, heads.entities, budget).flatten(0, 1))
    labels.masked_fill_(past_the_end, _NO_LABEL)
    merit = _span_scores(words, heads.widths, heads.pruner, budget).flatten()
    merit.masked_fill_(past_the_end, -torch.inf)
    kept = _ranks(merit, span_text, first_span) < quota
    waits = [download(labels), download(kept), download(words.sum(1).isfinite())]

    def finish() -> Graphs:
        span_labels, is_kept, is_finite = (wait() for wait in waits)
        entity_spans = np.flatnonzero(span_labels != _NO_LABEL)
        first_word, further_words = np.divmod(entity_spans, widest)
        entity_text = text[first_word]
        start = first_word - bounds[entity_text]
        entities = Entities(by_text(entity_text), start, start + further_words, span_labels[entity_spans])

        # A relation counts only if both ends are entities, so no other pair of kept spans is scored.
        candidates = np.flatnonzero(is_kept[entity_spans])
        spans = upload(entity_spans[candidates], device)
        first = spans // widest
        width = spans % widest
        vectors = torch.cat([words[first], words[first + width], heads.widths[width]], 1)
        source, target, label = _relations(heads, vectors, merit[spans], by_text(entity_text[candidates]), budget)
        candidate_text = entity_text[candidates]
        place = candidates - bounds_from(entities.counts)[candidate_text]
        relations = Relations(by_text(candidate_text[source]), place[source], place[target], label)
        return Graphs(entities, relations, by_text(text[~is_finite]) == 0)

    def by_text(texts: np.ndarray) -> np.ndarray:
        return np.bincount(texts, minlength=len(lengths))

    return finish
