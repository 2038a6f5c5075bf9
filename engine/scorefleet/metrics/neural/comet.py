"""COMET as unbabel-comet's Python API computes it: reference-based, reference-free and joint models."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pyarrow as pa

from scorefleet.columns import TEXT
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, MeanMetric
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.base import NeuralMetric, encode_texts, feed_for
from scorefleet.models.files import ModelFiles, find, find_encoder, require
from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.ragged import bounds_from, ranges

if TYPE_CHECKING:
    from scorefleet.models.comet import CometModel

_CHECKPOINT, _HEAD_ROWS = "checkpoints/model.ckpt", 1024

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comet(NeuralMetric, MeanMetric):
    """The mean of unbabel-comet's scores, for COMET, COMET-QE, CometKiwi and UniTE checkpoints."""

    name = "comet"

    model: str = "Unbabel/wmt22-comet-da"
    encoder: str | None = None
    source: Literal["column", "reference", "empty"] | None = None

    @property
    def reads_sources(self) -> bool:
        return self.source == "column"

    def check(self, corpus: Corpus) -> None:
        if self.source is None and corpus.sources is None:
            log.warning("comet: there are no sources, so each reference serves as one. comet:source= pins the choice.")

    def resolve(self, context: Context) -> Self:
        source = self.source or ("column" if context.has_sources else "reference")
        return replace(super().resolve(context), source=source)

    def located(self) -> Self:
        from scorefleet.models.comet import read_settings

        if "xcomet" in Path(self.model).name.lower():
            raise InputError("scorefleet does not run XCOMET models. Use one such as Unbabel/wmt22-comet-da.")
        if (path := Path(self.model).expanduser().absolute()).is_file():
            folder, names = path.parents[1], [f"{path.parent.name}/{path.name}", "hparams.yaml"]
            files = ModelFiles.of(folder.name, folder, [name for name in names if (folder / name).exists()])
        else:
            files = require(
                find(self.model, [_CHECKPOINT, "hparams.yaml"], "comet:model"), [_CHECKPOINT], "comet:model"
            )
        settings = read_settings(require(files, ["hparams.yaml"], "comet:model"))
        config = tokenizer = find_encoder(self.encoder or settings.pretrained_model, "comet:encoder")
        if settings.encoder_model == "MiniLM" and not self.encoder:
            tokenizer = find_encoder("xlm-roberta-base", "comet:encoder")
        return replace(self, files=(files, config, tokenizer))

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        from scorefleet.models.comet import CometModel

        model, sources = self.model_on(batch, CometModel), batch.references
        if batch.sources is not None and self.reads_sources:
            sources = batch.by_pair(batch.sources)
        elif self.source == "empty":
            sources = np.full_like(sources, len(batch.texts))
            batch = batch.with_texts(pa.concat_arrays([batch.texts, pa.array([""], TEXT)]))
        sides = {"src": sources, "ref": batch.references}
        others = [texts for side, texts in sides.items() if side in model.settings.input_segments]
        scores, cut = (_joint if model.settings.joint else _separate)(model, batch, others)
        return np.column_stack([batch.by_row(np.add, scores) / np.diff(batch.bounds), batch.by_row(np.maximum, cut)])


def _tokens(model: "CometModel", texts: pa.Array) -> tuple[Tokens, np.ndarray]:
    return model.pieces.wrap(model.pieces.of_texts(texts), model.positions - 2)


def _separate(model: "CometModel", batch: Batch, others: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each text has its own vector. `others` is each pair's source, and then its reference if the model reads one."""
    import torch
    import torch.nn.functional as F

    from scorefleet_kernels.neural.packed import download, upload
    from scorefleet_kernels.neural.pooling import pooled

    def encode(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        tokens, cut = _tokens(model, texts)
        feed = feed_for(batch, len(tokens.ids))
        rows = feed.vectors(tokens, lambda packed: F.pad(pooled(model.encoder, packed, model.mix), (0, 1)))
        rows[:, -1] = cut
        return rows, np.ones(len(texts), np.int64)

    encodings = encode_texts(batch, model, np.concatenate(others), encode)
    places = encodings.bounds[np.stack([batch.pair_predictions, *others])]
    waits = []
    for start in range(0, places.shape[1], _HEAD_ROWS):
        ours, source, *reference = upload(
            encodings.rows[places[:, start : start + _HEAD_ROWS], :-1], model.encoder.device
        )
        compared = [part for theirs in (*reference, source) for part in (ours * theirs, (ours - theirs).abs())]
        waits.append(download(model.estimate(torch.cat([ours, *(reference or [source]), *compared], 1))))
    return np.concatenate([wait() for wait in waits], dtype=np.float64), encodings.rows[places, -1].max(0)


def _joint(model: "CometModel", batch: Batch, others: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The prediction is read together with each of `others`, and then with both. The score is the passes' mean."""
    from scorefleet_kernels.neural.pooling import pooled

    tokens, cut = _tokens(model, batch.texts)
    kept = tokens.ids != model.padding
    tokens = Tokens(tokens.ids[kept], bounds_from(kept)[tokens.offsets], tokens.alphabet)
    passes = [[other] for other in others] + [others] * (len(others) > 1)
    # A row a pass of a pair, filled out with -1. Equal passes are run once, as when the reference is the source.
    absent = [np.full_like(batch.references, -1)]
    rows = np.concatenate([np.column_stack([batch.pair_predictions, *sides, *absent][:3]) for sides in passes])
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    joined, segments, too_long = _joined(model, tokens, distinct)
    scores = feed_for(batch, len(joined.ids)).vectors(
        joined, lambda packed: model.estimate(pooled(model.encoder, packed, model.mix)), segments
    )
    too_long |= np.append(cut, False)[distinct].any(1)
    places = places.reshape(len(passes), -1)
    return scores[places].mean(0, dtype=np.float64), too_long[places].max(0)


def _joined(model: "CometModel", tokens: Tokens, rows: np.ndarray) -> tuple[Tokens, np.ndarray | None, np.ndarray]:
    """`<s> a </s></s> b </s>`, or `[CLS] a [SEP] b [SEP]`, cut to the encoder's positions."""
    is_bert = model.settings.encoder_model == "BERT"
    later = np.arange(rows.shape[1]) > 0
    starts, lengths = tokens.offsets[rows] + later * is_bert, (tokens.lengths[rows] - later * is_bert) * (rows >= 0)
    ends = np.minimum(np.cumsum(lengths, axis=1), model.positions)
    kept = np.diff(ends, axis=1, prepend=0)
    ids, opening = tokens.ids[ranges(starts.ravel(), kept.ravel())], bounds_from(kept.ravel())[:-1].reshape(rows.shape)
    if not is_bert:  # A later text's own opening token becomes the second separator.
        ids[opening[later & (kept > 0)]] = model.pieces.after[-1]
    segments = np.repeat(np.tile(later, len(rows)), kept.ravel()).astype(np.int64) if is_bert else None
    return Tokens(ids, bounds_from(ends[:, -1]), tokens.alphabet), segments, lengths.sum(1) > model.positions
