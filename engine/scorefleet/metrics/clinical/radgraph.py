"""RadGraph-F1 as the radgraph package computes it, and as CXR-Report-Metric does."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, get_args

import numpy as np
import pyarrow as pa

from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Fitted, MeanMetric, f1, ratio
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.base import Encodings, NeuralMetric, encode_texts, feed_for, require_one_reference
from scorefleet.models.files import ModelFiles, find, find_encoder, find_file, require
from scorefleet.text.radgraph_words import report_words
from scorefleet_kernels.lexical.rewriting import merge_words
from scorefleet_kernels.lexical.sets import number_runs, set_overlap
from scorefleet_kernels.lexical.texts import lower
from scorefleet_kernels.ragged import owners

if TYPE_CHECKING:
    from scorefleet.models.radgraph import RadGraphModel

Variant = Literal["radgraph-xl", "radgraph", "modern-radgraph-xl"]

_REPOSITORY = "StanfordAIMI/RRG_scorers"
_UNPACKED = ["weights.th", "config.json", "vocabulary/*.txt"]


@dataclass(frozen=True)
class RadGraph(NeuralMetric, MeanMetric):
    """The mean of radgraph's three rewards, 0 to 1."""

    name = "radgraph"

    model: str | None = None
    variant: Variant | None = None
    encoder: str | None = None
    definition: Literal["cased", "lowercase", "rexrank"] = "cased"

    @property
    def score_names(self) -> list[str]:
        if self.definition == "rexrank":
            return ["radgraph-rexrank", "radgraph-entity-f1", "radgraph-relation-f1"]
        return ["radgraph-simple", "radgraph-partial", "radgraph-complete"]

    def is_headline(self, score: str) -> bool:
        return not score.endswith("-f1")

    def counts(self, total: np.ndarray) -> dict[str, int]:
        return {}  # A long text is read in chunks, and none is cut.

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)

    def located(self, option: str = "radgraph:model", encoder_option: str = "radgraph:encoder") -> Self:
        from scorefleet.models.checkpoints import refusing
        from scorefleet.models.radgraph import dataset_of, describe

        model, variant = self.model or _REPOSITORY, self.variant
        if model in get_args(Variant):
            model, variant = _REPOSITORY, model  # type: ignore[assignment]
        usual: Variant = "radgraph" if self.definition == "rexrank" else "radgraph-xl"
        files = _find(model, variant or usual, option)
        # A local archive says which variant it is by the name that its labels are under.
        held = [name.removesuffix("__ner_labels").replace("None", "radgraph") for name in describe(files).labels]
        variant = variant or next((name for name in (usual, *get_args(Variant)) if name in held), usual)
        with refusing(files):
            dataset_of(files, variant)
        encoder = find_encoder(self.encoder or describe(files).encoder, encoder_option)
        return replace(self, variant=variant, files=(files, encoder))

    def graphs(self, batch: Batch) -> Encodings:
        from scorefleet.models.radgraph import RadGraphModel

        return batch.shared(_graphs, self.model_on(batch, RadGraphModel, self.variant), self.variant)

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        from scorefleet.models.radgraph import OVERFLOWED

        graphs, (words, vocabulary) = self.graphs(batch), report_words(batch.texts, str(self.variant))
        text = owners(np.diff(graphs.bounds))
        start, length, label, relation, target_start, target_length, target_label = graphs.rows.T
        related = relation >= 0
        starts = words.offsets[text] + np.stack([start, np.maximum(target_start, 0)])
        ends = starts + np.stack([length, np.maximum(target_length, 0)])

        def phrases(ids: np.ndarray) -> np.ndarray:
            """An id for the words of each row's entity, and of its relation's target."""
            return number_runs(ids, starts.ravel(), ends.ravel()).reshape(2, -1)

        def overlap(*members: np.ndarray, only: np.ndarray | slice = slice(None)) -> np.ndarray:
            sets = text[only], [column[only] for column in members], len(batch.texts)
            shared, ours, theirs = set_overlap(*sets, batch.predictions, batch.references)
            return f1(ratio(shared, ours), ratio(shared, theirs))

        if self.definition == "rexrank":
            entity, target = phrases(words.ids)
            parts = [overlap(entity, label), overlap(entity, label, relation, target, target_label, only=related)]
            scores = np.column_stack([(parts[0] + parts[1]) / 2, *parts])
        else:
            lowered, target = phrases(merge_words(words, lower(vocabulary.texts())).ids)
            entity = lowered if self.definition == "lowercase" else phrases(words.ids)[0]
            complete = overlap(entity + related * (lowered - entity), label, relation, target)
            scores = np.column_stack([overlap(entity, label), overlap(entity, label, related), complete])
        spoilt = text[label == OVERFLOWED]
        scores[np.isin(batch.predictions, spoilt) | np.isin(batch.references, spoilt)] = np.nan
        return scores


def _find(model: str, variant: str, option: str) -> ModelFiles:
    if (Path(model).expanduser() / "weights.th").exists():
        return require(find(model, _UNPACKED, option), ["config.json"], option)
    return find_file(model, f"{variant}.tar.gz", option)


def _graphs(batch: Batch, model: "RadGraphModel", variant: str) -> Encodings:
    def encode(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        return model.graphs(*report_words(texts, variant), lambda tokens: feed_for(batch, tokens))

    return encode_texts(batch, model, batch.references, encode)
