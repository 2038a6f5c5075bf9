"""`compute_metrics` for Hugging Face's trainers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scorefleet.api.scoring import Metrics
from scorefleet.errors import InputError
from scorefleet.text.marks import without_reasoning
from scorefleet.training.accumulator import Accumulator
from scorefleet.training.completions import scorable

IGNORED = -100
"""Trainers pad labels with it, and predictions too where batches differ in length."""


class ComputeMetrics:
    """Decodes an evaluation's token ids and scores them. Give it as a trainer's `compute_metrics`.

    `options` are those of `Scorer`. Reasoning is removed unless `clean` is "none".
    """

    def __init__(
        self, tokenizer: Any, metrics: Metrics = None, *, clean: str | Sequence[str] = (), **options: Any
    ) -> None:
        if not hasattr(tokenizer, "batch_decode"):
            raise InputError("ComputeMetrics takes the tokenizer first, and then the metrics.")
        self._tokenizer = tokenizer
        self._removes_reasoning = "none" not in ([clean] if isinstance(clean, str) else clean)
        # Markup that a model writes is scored as words, since refusing it would end the training run.
        self._rows = Accumulator(metrics, clean=clean, refuse_markup=False, **{"ray": "off", **options})

    def __call__(self, evaluation: Any, compute_result: bool = True) -> dict[str, float]:
        """With `batch_eval_metrics`, a trainer calls it for each batch, and sets `compute_result` for the last."""
        generated = _ids(evaluation.predictions)
        labels = _ids(evaluation.label_ids)
        if generated.ndim != 2 or generated.dtype.kind not in "iu":
            raise InputError(
                "The trainer gave logits and not generated tokens. Use Seq2SeqTrainer with predict_with_generate=True, "
                "and set generation_max_length."
            )
        if labels.ndim != 2:
            raise InputError("The trainer gave no labels to score against. Give the evaluation set a column `labels`.")
        try:
            self._rows.update(self._decoded(generated), self._decoded(labels))
            # The trainer has gathered every rank's rows, and dropped the sampler's padding.
            return dict(self._rows.compute(gather=False)) if compute_result else {}
        finally:
            if compute_result:
                self._rows.reset()

    def _decoded(self, ids: np.ndarray) -> list[str]:
        rows = [row[row != IGNORED].tolist() for row in ids]
        texts = self._tokenizer.batch_decode(rows, skip_special_tokens=True)
        return [scorable(without_reasoning(text) if self._removes_reasoning else text).strip() for text in texts]


def _ids(given: Any) -> np.ndarray:
    """A model with several outputs gives a tuple, and `batch_eval_metrics` gives tensors."""
    first = given[0] if isinstance(given, tuple) else given
    return np.asarray(first.cpu() if hasattr(first, "cpu") else first)
