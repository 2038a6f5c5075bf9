"""What the distance between two tokens adds to their attention, in DeBERTa and MPNet.

Both put distances in buckets. Here each table is spelt out with a row for every distance, a query's place less a
key's, up to the reach past which nothing changes. The kernels then need no buckets.
"""

import math
from typing import NamedTuple

import torch

_MPNET_REACH = 128


class Relative(NamedTuple):
    """Either `bias`, or both of the others. Row `reach + d` is for the distance d."""

    bias: torch.Tensor | None = None
    """[heads, distances] in fp32: added to the scaled logits."""
    keys: torch.Tensor | None = None
    """[heads, distances, head width]: met by the token's query, before the logits are scaled."""
    queries: torch.Tensor | None = None
    """Likewise, met by the token's key."""

    @property
    def reach(self) -> int:
        return next(table for table in self if table is not None).shape[1] // 2

    def to(self, dtype: torch.dtype) -> "Relative":
        if self.keys is None or self.queries is None:
            return self
        return Relative(None, self.keys.to(dtype), self.queries.to(dtype))

    def logits(self, queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
        """What is added to the scaled logits of texts of one length. Both are [texts, heads, length, head width]."""
        texts, _, length, width = queries.shape
        places = torch.arange(length, device=queries.device)
        reach = min(self.reach, length - 1)
        near = slice(self.reach - reach, self.reach + reach + 1)
        rows = (places[:, None] - places).clamp_(-reach, reach) + reach
        if self.bias is not None:
            return self.bias[None, :, near][:, :, rows].to(queries.dtype)
        assert self.keys is not None and self.queries is not None

        def picked(vectors: torch.Tensor, table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
            products = torch.einsum("thld,hrd->thlr", vectors, table[:, near])
            return products.gather(3, rows.expand(texts, len(table), -1, -1))

        return picked(queries, self.keys, rows).add_(picked(keys, self.queries, rows.T).mT).mul_(width**-0.5)


def mpnet_bias(table: torch.Tensor) -> Relative:
    """From [32, heads]: in each direction, 8 exact distances and 8 buckets that widen."""
    distances = torch.arange(-_MPNET_REACH, _MPNET_REACH + 1)
    sizes = distances.abs()
    far = 8 + (torch.log(sizes.clamp(min=8) / 8) / math.log(_MPNET_REACH / 8) * 8).long()
    buckets = torch.where(sizes < 8, sizes, far.clamp(max=15)) + 16 * (distances < 0)
    return Relative(bias=table[buckets.to(table.device)].T.contiguous())


def deberta_rows(reach: int, buckets: int) -> torch.Tensor:
    """Each distance's row among DeBERTa's position vectors. With `buckets`, the farther half of those are shared."""
    distances = torch.arange(-reach, reach + 1)
    if buckets <= 0:
        return (distances + reach).clamp(max=2 * reach - 1)
    exact = buckets // 2
    # In fp32 and in this order, as the model was trained, since it is rounded up.
    share = torch.log(distances.abs().clamp(min=exact) / exact) / torch.log(torch.tensor((reach - 1) / exact))
    far = (torch.ceil(share * (exact - 1)).long() + exact) * distances.sign()
    return (torch.where(distances.abs() <= exact, distances, far) + buckets).clamp(0, 2 * buckets - 1)
