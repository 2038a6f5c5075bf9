"""Feeds an encoder by token budget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch

from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.neural.packed import Packed, download, upload
from scorefleet_kernels.ragged import bounds_from, ranges, within_budget


class Feed(NamedTuple):
    device: torch.device
    budget: int
    """Tokens a batch."""
    turn: AbstractContextManager[Any]
    """Held while work is queued, and not while it is awaited. Threads then take turns on the device, so that one
    tokenises while it runs another's work. Without it they would interleave, end together, and leave it idle."""
    done: Callable[[int], None] = lambda tokens: None
    """Told of each batch once the caller has dealt with it."""

    def pack(self, tokens: Tokens, texts: np.ndarray, segments: np.ndarray | None = None) -> Packed:
        lengths = tokens.offsets[texts + 1] - tokens.offsets[texts]
        at = ranges(tokens.offsets[texts], lengths)
        return Packed.of(tokens.ids[at], lengths, self.device, None if segments is None else segments[at])

    def batches(
        self, tokens: Tokens, texts: np.ndarray, segments: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Packed]]:
        """Some of `texts` at a time, in their order, and their tokens."""
        for group in within_budget(tokens.lengths[texts], self.budget):
            packed = self.pack(tokens, texts[group], segments)
            yield texts[group], packed
            self.done(len(packed.ids))

    def outputs(
        self, tokens: Tokens, model: Callable[[Packed], Sequence[torch.Tensor]], segments: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Each of the model's outputs, with a row for each text. Nothing waits for the device until the end."""
        order = longest_first(tokens, np.arange(len(tokens.lengths)))
        with self.turn:
            by_batch = [model(packed) for _, packed in self.batches(tokens, order, segments)]
            unsorted = upload(np.argsort(order), self.device)
            waits = [download(torch.cat(parts)[unsorted]) for parts in zip(*by_batch, strict=True)]
            del by_batch  # The next thread can have their memory while this one waits.
        return [wait() for wait in waits]

    def by_token(self, tokens: Tokens, model: Callable[[Packed], torch.Tensor]) -> np.ndarray:
        """Likewise, for a model whose output has a row for each token."""
        order = longest_first(tokens, np.arange(len(tokens.lengths)))
        with self.turn:
            wait = download(torch.cat([model(packed) for _, packed in self.batches(tokens, order)]))
        starts = bounds_from(tokens.lengths[order])[np.argsort(order)]
        return wait()[ranges(starts, tokens.lengths)]


def longest_first(tokens: Tokens, texts: np.ndarray) -> np.ndarray:
    """Texts of one length attend together, and a GPU finishes more evenly when the long ones start first."""
    return texts[np.argsort(-tokens.lengths[texts], kind="stable")]
