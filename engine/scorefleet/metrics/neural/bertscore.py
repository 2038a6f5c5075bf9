"""BERTScore as bert-score computes it on transformers 4."""

import contextlib
import csv
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from scorefleet.errors import InputError
from scorefleet.metrics.base import Context, Fitted, MeanMetric, OfficialScorer, Tolerance, f1, ratio, within
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.fitting import Counted, FittedBySlices
from scorefleet.metrics.neural.base import NeuralMetric, device_of, official_has_gpu
from scorefleet.models.files import ModelFiles, find_encoder, find_weights, without_revision
from scorefleet_kernels.ragged import owners

F1 = 0
"""Its place among the statistics, which are the scores and then whether the row was truncated."""

_EMPTY_LENGTHS = (0, 2)  # bert-score takes two tokens to mean an empty text.


class NoBaseline(InputError):
    """There is nothing to rescale this model and layer by."""


def official_bertscore(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
    import torch
    import transformers
    from bert_score import BERTScorer

    if not transformers.__version__.startswith("4."):  # On 5 it runs, and drops RoBERTa's leading space.
        raise ImportError(name="transformers 4")
    # It takes any path with "t5" in it for a T5 model, and the hub's cache has hashes in its paths.
    is_t5 = "t5" in json.loads(Path(options["model"], "config.json").read_bytes())["model_type"]
    name = "t5" if is_t5 else "model"
    fitted_on = [text for row in all_references for text in row] if options["idf"] else None
    device = "cuda" if official_has_gpu(options) else "cpu"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path(name).symlink_to(options["model"])
        scorer = BERTScorer(name, options["layer"], nthreads=0, idf=bool(fitted_on), idf_sents=fitted_on, device=device)
    floors = torch.tensor(options["floors"] or [0, 0, 0])[:, None]

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        scores = torch.stack(scorer.score(predictions, references)).nan_to_num()
        rescaled = (scores - floors) / (1 - floors)
        return dict(zip(["bertscore-precision", "bertscore-recall", "bertscore-f1"], rescaled.tolist(), strict=True))

    return score


@dataclass(frozen=True)
class BertScore(NeuralMetric, FittedBySlices, MeanMetric):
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

    def identity(self) -> dict[str, object]:
        return super().identity() | {"lang": None, "baseline": "/".join(map(repr, self.floors)) or None}

    def resolve(self, context: Context) -> Self:
        from bert_score.utils import lang2model, model2layers

        from scorefleet.models.checkpoints import read_config

        model = self.model or lang2model[self.lang.lower()]
        known_as = without_revision(model)
        if known_as not in model2layers:  # The package's tables know the hub's older names, which have no owner.
            known_as = Path(known_as).name
        layer = model2layers.get(known_as) if self.layer is None else self.layer
        if layer is None:
            raise InputError(f"bert-score has no tuned layer for {model}. Choose one with bertscore:layer=N.")
        floors = self._baseline(known_as, layer) if self.rescale or self.baseline else ()
        depth = getattr(read_config(find_encoder(model, self.option("model"))), "num_hidden_layers", 0)
        if layer > depth:
            raise InputError(f"{model} has {depth} layers. Give bertscore:layer= a number from 0 to {depth}.")
        return replace(
            self,
            model=model,
            layer=layer,
            rescale=bool(floors),
            floors=floors,
            files=(find_weights(model, self.option("model")),),
            precision=self.precision_in(context),
        )

    def _baseline(self, model: str, layer: int) -> tuple[float, ...]:
        shipped = package_files("bert_score") / f"rescale_baseline/{self.lang.lower()}/{model}.tsv"
        file = Path(self.baseline) if self.baseline else shipped
        try:
            _header, *layers = csv.reader(file.read_text("utf-8-sig").splitlines())
            _, precision, recall, f_score = map(float, layers[layer])
        except (OSError, ValueError, IndexError):
            where = self.baseline or f"bert-score's tables for {model} and lang={self.lang}"
            fix = "Give bertscore:baseline= a CSV file of LAYER,P,R,F, or leave out rescale."
            raise NoBaseline(f"There is no baseline for layer {layer} in {where}. {fix}") from None
        return precision, recall, f_score

    @property
    def is_fitted(self) -> bool:
        return self.idf

    def count_slices(self, slices: Iterable[pa.LargeListArray]) -> Iterator[tuple[int, np.ndarray]]:
        """How many texts each has, and how many of those hold each piece."""
        from scorefleet.models.bertscore import BertScoreTokenizer

        tokenizer = BertScoreTokenizer(*self.files)
        size = tokenizer.pieces.size
        for references in slices:
            tokens, _ = tokenizer.tokens(references.flatten())
            present = np.unique(owners(tokens.lengths) * size + tokens.ids)
            yield len(tokens.lengths), np.bincount(present % size, minlength=size)

    def merge_counts(self, counted: Counted) -> Fitted:
        texts = 0
        holding = np.zeros(1, np.int64)
        for more_texts, more_holding in counted.slices():
            texts += more_texts
            holding = holding + more_holding
        return {"idf": np.log((texts + 1) / (holding + 1)).astype(np.float32)}

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        # RadCliQ's part and a BERTScore with its model and weights share one pass.
        idf = fitted["idf"].tobytes() if self.idf else None
        scores, truncated = batch.shared(_best_matches, *self.files, self.layer, self.precision, idf)
        if self.floors:
            scores = (scores - self.floors) / (1 - np.array(self.floors))
        precision, recall, f_score = scores.T
        return np.column_stack([f_score, precision, recall, truncated])

    official = staticmethod(official_bertscore)

    def official_options(self) -> dict[str, Any]:
        return {"model": str(self.files[0].folder), "layer": self.layer, "idf": self.idf, "floors": self.floors}

    def tolerance(self, column: str) -> Tolerance:
        """Rescaling widens every gap."""
        limit = 1e-3 if self.precision == "bf16" else self.cosine_tolerance().limit
        return Tolerance(limit / (1 - max(self.floors, default=0)))


def _pool_matcher(pooled: Batch, *settings: object) -> Callable[..., np.ndarray]:
    """The settings only tell one model's from another's."""
    from scorefleet_kernels.neural.matching import PoolMatcher

    return PoolMatcher()


def _best_matches(
    batch: Batch, files: ModelFiles, layer: int, precision: str, idf: bytes | None
) -> tuple[np.ndarray, np.ndarray]:
    """[rows, 3]: the highest precision, recall and F1 over each row's references. And whether the row was cut."""
    from scorefleet.models.bertscore import BertScoreModel
    from scorefleet_kernels.neural.matching import match_pairs

    device = device_of(batch)
    model = device.loaded(BertScoreModel, files, layer, precision)
    tokens, truncated = model.tokenizer.tokens(batch.texts)
    weights = model.tokenizer.weights if idf is None else np.frombuffer(idf, np.float32)
    total_weights = np.bincount(owners(tokens.lengths), weights[tokens.ids], len(batch.texts))

    pairs = np.stack([batch.pair_predictions, batch.references], 1)
    is_scored = ~np.isin(tokens.lengths[pairs], _EMPTY_LENGTHS).any(1)
    predictions, references = pairs[is_scored].T
    feed = device.feed(tokens.lengths[np.union1d(predictions, references)].sum(), batch.advance)
    sums = np.zeros((len(pairs), 2))
    match = match_pairs if batch.pooled is None else batch.pooled.shared(_pool_matcher, files, layer, precision, idf)
    sums[is_scored] = match(model.encoder, tokens, weights, predictions, references, feed)

    precisions, recalls = ratio(sums, total_weights[pairs]).T
    with np.errstate(invalid="ignore"):  # A row that overflowed stays NaN.
        best = batch.by_row(np.maximum, np.column_stack([precisions, recalls, f1(precisions, recalls)]))
    return best, batch.by_row(np.maximum, truncated[pairs].any(1))
