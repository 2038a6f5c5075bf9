"""BERTScore's greedy match over many pairs, in memory that grows with neither the pairs nor the systems."""

from collections.abc import Callable

import numpy as np
import torch

from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.neural.batching import Feed, longest_first
from scorefleet_kernels.neural.encoder import Encoder
from scorefleet_kernels.neural.ops import ops_for
from scorefleet_kernels.neural.packed import Embedded, Packed, download, upload
from scorefleet_kernels.ragged import within_budget

_BATCHES_A_BLOCK = 6


def _embedded(packed: Packed, vectors: torch.Tensor, weights: np.ndarray) -> Embedded:
    inverse_norms = torch.linalg.vector_norm(vectors, dim=1, dtype=torch.float32).reciprocal_()
    return Embedded(packed, vectors, inverse_norms, upload(weights[packed.ids], vectors.device))


def _encoded(encoder: Encoder, tokens: Tokens, weights: np.ndarray, texts: np.ndarray, feed: Feed) -> Embedded:
    vectors = torch.cat([encoder.last(packed) for _, packed in feed.batches(tokens, texts)])
    return _embedded(feed.pack(tokens, texts), vectors, weights)


class PoolMatcher:
    """`match_pairs` for all the pairs of pools, over several calls. The first encodes every text, and all are held."""

    def __init__(self) -> None:
        self._held: Embedded | None = None

    def __call__(
        self,
        encoder: Encoder,
        tokens: Tokens,
        weights: np.ndarray,
        predictions: np.ndarray,
        references: np.ndarray,
        feed: Feed,
    ) -> np.ndarray:
        if not len(predictions):
            return np.empty((0, 2))
        texts = longest_first(tokens, np.flatnonzero(tokens.lengths))
        places = np.empty(len(tokens.lengths), np.int64)
        places[texts] = np.arange(len(texts))
        with feed.turn:
            held = self._held = self._held or _encoded(encoder, tokens, weights, texts, feed)
            wait = download(ops_for(feed.device).greedy_match(held, held, places[predictions], places[references]))
        return wait()


def match_pairs(
    encoder: Encoder, tokens: Tokens, weights: np.ndarray, predictions: np.ndarray, references: np.ndarray, feed: Feed
) -> np.ndarray:
    """[pairs, 2]: the sums of `greedy_match`, with `weights` by token id. No text may be without tokens.

    A block of references stays on the device while their predictions stream past it.
    """
    ops = ops_for(feed.device)
    found: list[tuple[np.ndarray, Callable[[], np.ndarray]]] = []

    def places_of(chosen: np.ndarray) -> np.ndarray:
        """Each text's place among those chosen, or -1."""
        places = np.full(len(tokens.lengths), -1)
        places[chosen] = np.arange(len(chosen))
        return places

    def match(ours: Embedded, our_texts: np.ndarray, theirs: Embedded, their_places: np.ndarray) -> None:
        left = places_of(our_texts)[predictions]
        right = their_places[references]
        pairs = np.flatnonzero((left >= 0) & (right >= 0))
        if len(pairs):
            found.append((pairs, download(ops.greedy_match(ours, theirs, left[pairs], right[pairs]))))

    # In order of appearance, so that a row's references share a block and its prediction is encoded once.
    _, first_appearances = np.unique(references, return_index=True)
    distinct = references[np.sort(first_appearances)]
    for group in within_budget(tokens.lengths[distinct], _BATCHES_A_BLOCK * feed.budget):
        block = longest_first(tokens, distinct[group])
        places = places_of(block)
        lacks_prediction = (places[references] >= 0) & (places[predictions] < 0)
        others = longest_first(tokens, np.unique(predictions[lacks_prediction]))
        with feed.turn:
            held = _encoded(encoder, tokens, weights, block, feed)
            match(held, block, held, places)
            for chosen, packed in feed.batches(tokens, others):
                match(_embedded(packed, encoder.last(packed), weights), chosen, held, places)
            del held
    sums = np.empty((len(predictions), 2))
    for pairs, wait in found:
        sums[pairs] = wait()
    return sums
