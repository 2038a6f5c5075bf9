"""Feeds an encoder by token budget."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch

from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.neural.packed import Packed, download, upload
from scorefleet_kernels.ragged import ranges, within_budget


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

    def vectors(
        self, tokens: Tokens, encode: Callable[[Packed], torch.Tensor], segments: np.ndarray | None = None
    ) -> np.ndarray:
        """A row for each text, from `encode` on each batch. Nothing waits for the device until the end."""
        order = longest_first(tokens, np.arange(len(tokens.lengths)))
        with self.turn:
            rows = torch.cat([encode(packed) for _, packed in self.batches(tokens, order, segments)])
            wait = download(rows[upload(np.argsort(order), self.device)])
        return wait()


def longest_first(tokens: Tokens, texts: np.ndarray) -> np.ndarray:
    """Texts of one length attend together, and a GPU finishes more evenly when the long ones start first."""
    return texts[np.argsort(-tokens.lengths[texts], kind="stable")]
