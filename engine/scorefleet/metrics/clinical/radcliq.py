"""RadCliQ-v1 as CXR-Report-Metric computes it (Yu et al., 2023)."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import lists_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, OfficialScorer, Scores, Tolerance, inverse
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.chexbert import SEMBSCORE, Chexbert, official_chexbert
from scorefleet.metrics.clinical.radgraph import REXRANK, RadGraph, official_radgraph
from scorefleet.metrics.fitting import Counted, FittedBySlices
from scorefleet.metrics.neural.base import TRUNCATED, NeuralMetric, require_one_reference
from scorefleet.metrics.neural.bertscore import F1, BertScore, NoBaseline, official_bertscore
from scorefleet.models.annotator import Annotator
from scorefleet.models.files import ModelFiles
from scorefleet_kernels.lexical.ngrams import clipped_matches, ngram_totals
from scorefleet_kernels.lexical.splitters import spaces
from scorefleet_kernels.lexical.texts import lower
from scorefleet_kernels.lexical.tokens import tokenise

# The published regression: each part's mean, scale and weight.
_REGRESSION = {
    "radcliq-radgraph": (0.5379231241, 0.3028258411, -0.3770836826),
    "radcliq-bertscore": (0.6175725628, 0.2243093846, -0.3703000997),
    "radcliq-sembscore": (0.7647942121, 0.2539439110, -0.2526162179),
    "radcliq-bleu-2": (0.4473833540, 0.2989271671, 4.315e-12),
}
_INTERCEPT = 2.467e-10
_MEANS = ["radcliq-v1", *_REGRESSION]


def combine(parts: np.ndarray) -> np.ndarray:
    """RadCliQ-v1 from [rows, 4] parts."""
    means, scales, weights = np.array(list(_REGRESSION.values())).T
    return (parts - means) / scales @ weights + _INTERCEPT


class Parts(NamedTuple):
    radgraph: RadGraph
    bertscore: BertScore
    chexbert: Chexbert


@dataclass(frozen=True)
class RadCliQ(NeuralMetric, FittedBySlices):
    """RadCliQ-v1, where lower is better, with its inverse and its four parts."""

    name = "radcliq"
    lower_is_better = ("radcliq-v1",)
    inverses = {"radcliq-v1-inverse": "radcliq-v1"}  # noqa: RUF012 (The base class declares it a ClassVar.)

    radgraph: str | None = None
    radgraph_encoder: str | None = None
    chexbert: str = Chexbert.model
    chexbert_encoder: str = Chexbert.encoder
    bertscore: str = "distilroberta-base"
    idf: bool = False
    keep_spaces: bool = False
    resolved_parts: tuple[NeuralMetric, ...] = field(default=(), repr=False, metadata={"internal": True})

    @property
    def parts(self) -> Parts:
        """In this metric's precision."""
        parts: list[Any] = [replace(part, precision=self.precision) for part in self.resolved_parts]
        return Parts(*parts)

    @property
    def annotators(self) -> tuple[Annotator, ...]:
        return tuple(annotator for part in self.parts for annotator in part.annotators)

    @property
    def score_names(self) -> list[str]:
        return [*_MEANS, *self.inverses]

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        means = {name: sums[:, column] / rows for column, name in enumerate(_MEANS)}
        return means | {name: inverse(means[other]) for name, other in self.inverses.items()}

    def is_headline(self, score: str) -> bool:
        return score not in _REGRESSION

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)
        self._asked_parts().radgraph.check(corpus)

    def _asked_parts(self) -> Parts:
        return Parts(
            RadGraph(
                model=self.radgraph,
                encoder=self.radgraph_encoder,
                variant="radgraph",
                definition="rexrank",
                part_of=self.name,
            ),
            BertScore(model=self.bertscore, layer=5, rescale=True, idf=self.idf, part_of=self.name),
            Chexbert(model=self.chexbert, encoder=self.chexbert_encoder, part_of=self.name),
        )

    def resolve(self, context: Context) -> Self:
        try:
            # Not in `context`, which would start the workers before the last part's files are found.
            parts = tuple(part.resolve(Context()) for part in self._asked_parts())
        except NoBaseline:
            fix = "must name distilroberta-base, or a copy of it in a folder of that name."
            raise InputError(f"radcliq:bertscore= {fix}") from None
        files = tuple(files for part in parts for files in part.files)
        return replace(self, resolved_parts=parts, files=files, precision=self.precision_in(context))

    def with_files(self, moved: dict[ModelFiles, ModelFiles]) -> Self:
        parts = tuple(part.with_files(moved) for part in self.resolved_parts)
        return replace(super().with_files(moved), resolved_parts=parts)

    def identity(self) -> dict[str, object]:
        parts = self.parts
        return {
            "model": super().identity()["model"],
            "parts": ".".join(str(part.version) for part in parts),
            "baseline": parts.bertscore.identity()["baseline"],
            "idf": self.idf,
            "keep_spaces": self.keep_spaces or None,
            "precision": self.precision,
        }

    @property
    def is_fitted(self) -> bool:
        return self.idf

    def _spaced(self, texts: pa.Array) -> pa.Array:
        """For BERTScore. CXR-Report-Metric makes one space of several, and RadEval does not."""
        return texts if self.keep_spaces else pc.replace_substring_regex(texts, "  +", " ")

    def count_slices(self, slices: Iterable[pa.LargeListArray]) -> Iterator[tuple[int, np.ndarray]]:
        return self.parts.bertscore.count_slices(lists_of(self._spaced(rows.flatten())) for rows in slices)

    def merge_counts(self, counted: Counted) -> Fitted:
        return self.parts.bertscore.merge_counts(counted)

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        parts = self.parts
        third = replace(batch, advance=lambda share: batch.advance(share / len(parts)))  # It has the same shared work.
        bertscore = parts.bertscore.compute(third.with_texts(self._spaced(batch.texts)), fitted)
        chexbert = parts.chexbert.compute(third, {})
        radgraph = parts.radgraph.compute(third, {})
        scores = np.column_stack([radgraph[:, REXRANK], bertscore[:, F1], chexbert[:, SEMBSCORE], bleu_2(batch)])
        truncated = np.maximum(bertscore[:, TRUNCATED], chexbert[:, TRUNCATED])
        return np.column_stack([combine(scores), scores, truncated])

    @staticmethod
    def official(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
        """The four parts, prepared as CXR-Report-Metric prepares them. nltk stands in for its port, fast_bleu."""
        from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

        def spaced(texts: list[str]) -> list[str]:
            return texts if options["keep_spaces"] else [re.sub(" +", " ", text) for text in texts]

        def words(text: str) -> list[str]:
            return [word for word in text.lower().replace(".", " .").split(" ") if word]

        def bleu(prediction: str, references: list[str]) -> float:
            return sentence_bleu([words(references[0])], words(prediction), (0.5, 0.5), SmoothingFunction().method1)

        device = {"device": options.get("device")}
        radgraph = official_radgraph(options["radgraph"] | device, [])
        chexbert = official_chexbert(options["chexbert"] | device, [])
        bertscore = official_bertscore(options["bertscore"] | device, list(map(spaced, all_references)))

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
            matches = bertscore(spaced(predictions), list(map(spaced, references)), None)
            return {
                "radcliq-radgraph": radgraph(predictions, references, None)["radgraph-rexrank"],
                "radcliq-bertscore": matches["bertscore-f1"],
                "radcliq-sembscore": chexbert(predictions, references, None)["sembscore"],
                "radcliq-bleu-2": list(map(bleu, predictions, references)),
            }

        return score

    def official_options(self) -> dict[str, Any]:
        return {part.name: part.official_options() for part in self.parts} | {"keep_spaces": self.keep_spaces}

    def tolerance(self, column: str) -> Tolerance:
        parts = self.parts
        of_parts = {
            "radcliq-radgraph": parts.radgraph.tolerance("radgraph-rexrank"),
            "radcliq-bertscore": parts.bertscore.tolerance("bertscore-f1"),
            "radcliq-sembscore": parts.chexbert.tolerance("sembscore"),
        }
        return of_parts.get(column, super().tolerance(column))


def bleu_2(batch: Batch) -> np.ndarray:
    """fast_bleu's, which counts a tenth of a match where there is none, on lower case with full stops split off."""
    tokens, _ = tokenise(lower(texts_of(pc.replace_substring(batch.texts, ".", " ."))), spaces())
    prediction_lengths = tokens.lengths[batch.predictions]
    reference_lengths = tokens.lengths[batch.references]
    matches = clipped_matches(tokens, batch.predictions, batch.references, 2)
    precisions = np.maximum(matches, 0.1) / np.maximum(ngram_totals(prediction_lengths, 2), 1)
    brevity_penalty = np.exp(np.minimum(0, 1 - reference_lengths / np.maximum(prediction_lengths, 1)))
    shares_a_word = matches[:, 0] > 0
    return brevity_penalty * np.sqrt(precisions.prod(1)) * shares_a_word
