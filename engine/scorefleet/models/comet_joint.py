"""CometKiwi and UniTE, which read a prediction and its other texts as one sequence."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from scorefleet.models.comet import CometEncoder, CometHead
from scorefleet.models.device import Device
from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.ragged import bounds_from, ranges

_MOST_SEGMENTS = 3
_ABSENT = -1


def joint_scores(
    encoder: CometEncoder,
    head: CometHead,
    texts: pa.Array,
    segments: np.ndarray,
    device: Device,
    advance: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    """For each column of `segments`, its score and whether it was cut. A column has the indices in `texts` of a
    prediction and of one or two others.

    The prediction is read with each of the others, and then with both. The score is the mean of those passes.
    """
    tokens, text_truncated = encoder.tokens(texts)
    kept = tokens.ids != encoder.padding
    tokens = Tokens(tokens.ids[kept], bounds_from(kept)[tokens.offsets], tokens.alphabet)

    predictions, *others = segments
    absent = np.full_like(predictions, _ABSENT)
    passes = [np.column_stack([predictions, other, absent]) for other in others]
    if len(segments) == _MOST_SEGMENTS:
        passes.append(segments.T)
    # Equal passes are run once, as when the reference is the source.
    distinct, places = np.unique(np.concatenate(passes), axis=0, return_inverse=True)
    places = places.reshape(len(passes), -1)

    joined, token_types, truncated = _joined(encoder, tokens, distinct)
    truncated |= (text_truncated[distinct] & (distinct != _ABSENT)).any(1)
    feed = device.feed(len(joined.ids), advance)
    (scores,) = feed.outputs(joined, lambda packed: [head(encoder(packed))], token_types)
    return scores[places].mean(0, dtype=np.float64), truncated[places].max(0)


def _joined(encoder: CometEncoder, tokens: Tokens, passes: np.ndarray) -> tuple[Tokens, np.ndarray | None, np.ndarray]:
    """Each pass as `<s> a </s></s> b </s>` or `[CLS] a [SEP] b [SEP]`, BERT's token types, and whether it was cut."""
    is_later = np.arange(_MOST_SEGMENTS) > 0
    skipped = is_later * encoder.is_bert  # A later text's [CLS].
    starts = tokens.offsets[passes] + skipped
    lengths = np.where(passes == _ABSENT, 0, tokens.lengths[passes] - skipped)
    ends = np.minimum(np.cumsum(lengths, axis=1), encoder.positions)
    kept = np.diff(ends, axis=1, prepend=0)
    ids = tokens.ids[ranges(starts.ravel(), kept.ravel())]
    token_types = None
    if encoder.is_bert:
        token_types = np.repeat(np.tile(is_later, len(passes)), kept.ravel()).astype(np.int64)
    else:  # A later text's own opening token becomes the second separator.
        openings = bounds_from(kept.ravel())[:-1].reshape(passes.shape)
        ids[openings[is_later & (kept > 0)]] = encoder.pieces.after[-1]
    return Tokens(ids, bounds_from(ends[:, -1]), tokens.alphabet), token_types, lengths.sum(1) > encoder.positions
