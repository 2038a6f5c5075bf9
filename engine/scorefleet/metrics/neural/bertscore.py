"""BERTScore as bert-score computes it on transformers 4."""

import csv
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import scalar_of
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, MeanMetric, f1, ratio, within
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.base import NeuralMetric, feed_for
from scorefleet.models.files import TOKENIZER_FILES, ModelFiles, find, find_encoder, require
from scorefleet.models.pieces import Pieces, auto_tokenizer, tokenizer_settings
from scorefleet_kernels.lexical.splitters import SPACES
from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.ragged import owners

# bert-score puts a space before the text for two tokenizer classes. transformers 4 gives those to these model types.
_SPACED_CLASSES = ("RobertaTokenizer", "GPT2Tokenizer")
_SPACED_TYPES = ("roberta", "roberta-prelayernorm", "data2vec-text", "ibert", "gpt2", "gpt_neo", "gptj", "opt")
_FIT_ROWS = 1 << 15


class NoBaseline(InputError):
    """There is nothing to rescale this model and layer by."""


@dataclass(frozen=True)
class BertScore(NeuralMetric, MeanMetric):
    """The mean of bert-score's F1, precision and recall."""

    name = "bertscore"

    model: str | None = None
    lang: str = "en"
    layer: int | None = within(None, 0, 1000)
    idf: bool = False
    rescale: bool = False
    baseline: str | None = None
    floors: tuple[float, ...] = field(default=(), metadata={"internal": True})
    """The baseline's precision, recall and F1."""

    @property
    def score_names(self) -> list[str]:
        return ["bertscore-f1", "bertscore-precision", "bertscore-recall"]

    def located(self, option: str = "bertscore:model") -> Self:
        from bert_score.utils import lang2model, model2layers

        from scorefleet.models.checkpoints import read_config

        model = self.model or lang2model[self.lang.lower()]
        # The package's tables know the hub's older names, which have no owner.
        short = model if model in model2layers else Path(model).name
        layer = model2layers.get(short) if self.layer is None else self.layer
        if layer is None:
            raise InputError(f"bert-score has no tuned layer for {model}. Choose one with bertscore:layer=N.")
        floors = self._baseline(short, layer) if self.rescale or self.baseline else ()
        if layer > (depth := getattr(read_config(find_encoder(model, option)), "num_hidden_layers", 0)):
            raise InputError(f"{model} has {depth} layers. Give bertscore:layer= a number from 0 to {depth}.")
        files = _find_weights(model, option)
        return replace(self, model=model, layer=layer, rescale=bool(floors), floors=floors, files=(files,))

    def _baseline(self, model: str, layer: int) -> tuple[float, ...]:
        shipped = package_files("bert_score") / f"rescale_baseline/{self.lang.lower()}/{model}.tsv"
        try:
            lines = (Path(self.baseline) if self.baseline else shipped).read_text("utf-8-sig").splitlines()
            _, precision, recall, f_score = map(float, list(csv.reader(lines))[1 + layer])
        except (OSError, ValueError, IndexError):
            where = self.baseline or f"bert-score's tables for {model} and lang={self.lang}"
            fix = "Give bertscore:baseline= a CSV file of LAYER,P,R,F, or leave out rescale."
            raise NoBaseline(f"There is no baseline for layer {layer} in {where}. {fix}") from None
        return precision, recall, f_score

    def identity(self) -> dict[str, object]:
        return super().identity() | {"lang": None, "baseline": "/".join(map(repr, self.floors)) or None}

    def fit(self, corpus: Corpus) -> Fitted:
        return self.fit_texts(corpus.references.flatten()) if self.idf else {}

    def fit_texts(self, references: pa.Array) -> Fitted:
        reader = _reader(*self.files)
        documents = np.zeros(reader.pieces.size, np.int64)
        for start in range(0, len(references), _FIT_ROWS):
            tokens, _ = reader.tokens(references[start : start + _FIT_ROWS])
            present = np.unique(owners(tokens.lengths) * len(documents) + tokens.ids)
            documents += np.bincount(present % len(documents), minlength=len(documents))
        return {"idf": np.log((len(references) + 1) / (documents + 1)).astype(np.float32)}

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        # RadCliQ's part and a BERTScore with its settings share one pass.
        key = self.files, self.layer, self.precision, self.idf, self.floors
        return batch.once(key, lambda: self._match(batch, fitted)).copy()

    def _match(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        from scorefleet_kernels.neural.matching import match_pairs

        encoder, reader = self.model_on(batch, _load, self.layer), _reader(*self.files)
        (tokens, cut), weights = reader.tokens(batch.texts), fitted.get("idf", reader.weights)
        totals = np.bincount(owners(tokens.lengths), weights[tokens.ids], len(batch.texts))
        pairs = np.stack([batch.pair_predictions, batch.references], 1)
        # bert-score takes two tokens to mean an empty text.
        scored, sums = ~np.isin(tokens.lengths[pairs], (0, 2)).any(1), np.zeros((len(pairs), 2))
        feed = feed_for(batch, tokens.lengths[np.unique(pairs[scored])].sum())
        sums[scored] = match_pairs(encoder, tokens, weights, pairs[scored, 0], pairs[scored, 1], feed)
        precision, recall = ratio(sums, totals[pairs]).T
        with np.errstate(invalid="ignore"):
            best = batch.by_row(
                np.maximum, np.column_stack([precision, recall, f1(precision, recall), cut[pairs].any(1)])
            )
        if self.floors:
            best[:, :3] = (best[:, :3] - self.floors) / (1 - np.array(self.floors))
        return best[:, [2, 0, 1, 3]]


def _find_weights(model: str, option: str) -> ModelFiles:
    files = find(model, [*TOKENIZER_FILES, "model*.safetensors*"], option)
    if not any("safetensors" in name for name in files.names):
        files = find(model, [*TOKENIZER_FILES, "pytorch_model*.bin*"], option)
    return require(files, ["model*.safetensors", "pytorch_model*.bin"], option)


class _Reader:
    """Texts as the ids that bert-score gives the model."""

    def __init__(self, files: ModelFiles) -> None:
        from scorefleet.models.checkpoints import read_config

        config, tokenizer = read_config(files), auto_tokenizer(files)
        self.pieces = Pieces(files, as_python=True)
        named = tokenizer_settings(files).get("tokenizer_class") or getattr(config, "tokenizer_class", None)
        self._spaced = named.removesuffix("Fast") in _SPACED_CLASSES if named else config.model_type in _SPACED_TYPES
        positions = getattr(config, "max_position_embeddings", 0)
        if "roberta" in config.model_type or config.model_type in ("camembert", "mpnet", "longformer"):
            positions -= config.pad_token_id + 1
        self._limit = min((limit for limit in (tokenizer.model_max_length, positions) if 0 < limit < 1e9), default=None)
        self.weights = np.ones(self.pieces.size, np.float32)
        self.weights[[token for token in (tokenizer.cls_token_id, tokenizer.sep_token_id) if token is not None]] = 0

    def tokens(self, texts: pa.Array) -> tuple[Tokens, np.ndarray]:
        texts = pc.utf8_trim(texts, SPACES)
        if self._spaced:
            spaced = pc.binary_join_element_wise(scalar_of(""), texts, scalar_of(" "))
            texts = pc.if_else(pc.equal(texts, ""), texts, spaced)
        return self.pieces.wrap(self.pieces.of_texts(texts), self._limit)


_reader = cache(_Reader)


def _load(files: ModelFiles, device: Any, dtype: Any, layer: int) -> Any:
    from scorefleet.models.hub_encoder import hub_encoder

    return hub_encoder(files, device, dtype, layer, _reader(files).pieces)
