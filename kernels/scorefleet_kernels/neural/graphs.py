"""DyGIE++'s entity and relation heads, over many texts at once and in fp32."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from scorefleet_kernels.neural.packed import Linear, download, upload
from scorefleet_kernels.ragged import bounds_from, owners, ranges, within_budget


class Heads(NamedTuple):
    """Each list is a ReLU network with its output layer. A span is its first word, its last word and its width."""

    widths: torch.Tensor
    entities: list[Linear]
    pruner: list[Linear]
    relations: list[Linear]
    spans_per_word: float


class Graphs(NamedTuple):
    entities: np.ndarray
    """[entities, 3]: first word, number of words, label. Words count across the texts, and spans are in order."""
    relations: np.ndarray
    """[relations, 3]: source entity, target entity, label, in that order."""
    finite: np.ndarray
    """For each text, whether all its word vectors were finite."""


def _finish(hidden: torch.Tensor, layers: list[Linear]) -> torch.Tensor:
    """The rest of a network, given its first layer's output."""
    for layer in layers[1:]:
        hidden = F.linear(hidden.relu_(), *layer)
    return hidden


def _span_scores(words: torch.Tensor, widths: torch.Tensor, layers: list[Linear], budget: int) -> torch.Tensor:
    """[words, widths, outputs]. The first layer is linear in its three parts, so it is applied by word, not by span."""
    weight, size, most = layers[0].weight, words.shape[1], len(widths)
    by_first = F.linear(words, weight[:, :size])
    by_last = F.pad(F.linear(words, weight[:, size : 2 * size]), (0, 0, 0, most - 1)).unfold(0, most, 1).transpose(1, 2)
    by_width = F.linear(widths, weight[:, 2 * size :], layers[0].bias)
    blocks = zip(by_first.split(budget), by_last.split(budget), strict=True)
    return torch.cat([_finish((first[:, None] + by_width).add_(last), layers) for first, last in blocks])


def _ranks(scores: torch.Tensor, texts: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """Each score's place among those of its text, from the highest. `starts` is where each one's text starts."""
    order = scores.argsort(descending=True, stable=True)
    order = order[texts[order].argsort(stable=True)]
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device) - starts)


def _relations(heads: Heads, spans: torch.Tensor, merit: torch.Tensor, counts: np.ndarray, budget: int) -> np.ndarray:
    """Among all ordered pairs of spans within a text. `counts` is each text's spans. Pairs come a budget at a time."""
    weight, size = heads.relations[0].weight, spans.shape[1]
    by_source = F.linear(spans, weight[:, :size], heads.relations[0].bias)
    by_target = F.linear(spans, weight[:, size : 2 * size])
    text, waits, found = owners(counts), [], [np.empty((0, 3), np.int64)]
    first_target, targets = bounds_from(counts)[text], counts[text]

    def pairs_of(group: slice) -> np.ndarray:
        return np.stack([group.start + owners(targets[group]), ranges(first_target[group], targets[group])])

    for group in (groups := within_budget(targets, budget)):
        source, target = upload(pairs_of(group), spans.device)
        hidden = by_source[source].add_(by_target[target])
        hidden.addmm_(spans[source].mul_(spans[target]), weight[:, 2 * size :].T)
        waits.append(download(_labels(_finish(hidden, heads.relations) + (merit[source] + merit[target])[:, None])))
    for group, wait in zip(groups, waits, strict=True):
        labels = wait()
        found.append(np.column_stack([*pairs_of(group), labels])[labels >= 0])
    return np.concatenate(found)


def _labels(scores: torch.Tensor) -> torch.Tensor:
    """The best label, or -1. Having none has a fixed score of 0, and wins a tie."""
    best, label = scores.max(1)
    return label.masked_fill_(~(best > 0), -1).short()


def find_graphs(heads: Heads, words: torch.Tensor, lengths: np.ndarray, budget: int) -> Callable[[], Graphs]:
    """Queues the search for entities. The function returned waits for them, and then finds their relations.

    `words` is [words, width], and `lengths` the words of each text.
    """
    device, most, text, bounds = words.device, len(heads.widths), owners(lengths), bounds_from(lengths)
    kept = np.ceil(lengths.astype(np.float32) * np.float32(heads.spans_per_word)).astype(np.int64)
    by_word = np.stack([text, most * bounds[text], kept[text], bounds[text + 1] - np.arange(len(text))])
    texts, starts, quota, words_left = upload(by_word, device)[:, :, None].expand(-1, -1, most).flatten(1)
    outside = torch.arange(most, device=device).repeat(len(text)) >= words_left
    labels = _labels(_span_scores(words, heads.widths, heads.entities, budget).flatten(0, 1)).masked_fill_(outside, -1)
    merit = _span_scores(words, heads.widths, heads.pruner, budget).flatten().masked_fill_(outside, -torch.inf)
    waits = list(map(download, (labels, _ranks(merit, texts, starts) < quota, words.sum(1).isfinite())))

    def finish() -> Graphs:
        labels, is_kept, is_finite = (wait() for wait in waits)
        numbers = np.flatnonzero(labels >= 0)
        # A relation counts only if both ends are entities, so no other pair of kept spans is scored.
        candidates = np.flatnonzero(is_kept[numbers])
        spans = upload(numbers[candidates], device)
        first, width = spans // most, spans % most
        vectors = torch.cat([words[first], words[first + width], heads.widths[width]], 1)
        counts = np.bincount(text[numbers[candidates] // most], minlength=len(lengths))
        relations = _relations(heads, vectors, merit[spans], counts, budget)
        relations[:, :2] = candidates[relations[:, :2]]
        entities = np.column_stack([numbers // most, numbers % most + 1, labels[numbers]])
        return Graphs(entities, relations, np.bincount(text, ~is_finite, len(lengths)) == 0)

    return finish
