"""RadGraph-F1 as the radgraph package computes it, and as CXR-Report-Metric does."""

import json
import tarfile
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast, get_args

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, bounds_of
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, MeanMetric, OfficialScorer, Tolerance
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.report_graphs import ReportGraphs
from scorefleet.metrics.neural.annotated import annotate_all, annotated
from scorefleet.metrics.neural.base import NeuralMetric, device_of, official_has_gpu, require_one_reference
from scorefleet.models.annotation_columns import flags_of
from scorefleet.models.files import find_encoder
from scorefleet.models.radgraph_archive import describe, find_archive
from scorefleet.text.radgraph_words import report_words

if TYPE_CHECKING:
    from scorefleet.models.radgraph import RadGraphAnnotator

Variant = Literal["radgraph-xl", "radgraph", "modern-radgraph-xl"]

REXRANK = 0
"""The place of `radgraph-rexrank` among the statistics of that definition."""

_REPOSITORY = "StanfordAIMI/RRG_scorers"
# Every pair of a text's entities is scored, so its time grows with the square of its length.
_MOST_WORDS = 4096


def official_radgraph_model(options: dict[str, Any]) -> Any:
    from radgraph import RadGraph

    archive = Path(options["archive"])
    with tempfile.TemporaryDirectory() as cache:
        folder = Path(cache, options["variant"])
        folder.mkdir()
        if archive.name == "weights.th":
            for name in ("weights.th", "vocabulary"):
                (folder / name).symlink_to(archive.with_name(name))
            config = json.loads(archive.with_name("config.json").read_bytes())
        else:
            with tarfile.open(archive) as members:
                members.extractall(folder, filter="data")
            config = json.loads((folder / "config.json").read_bytes())
        for part in (config["dataset_reader"]["token_indexers"], config["model"]["embedder"]["token_embedders"]):
            part["bert"]["model_name"] = options["encoder"]
        (folder / "config.json").write_text(json.dumps(config))
        gpu = 0 if official_has_gpu(options) else -1
        return RadGraph(model_type=options["variant"], model_cache_dir=cache, cuda=gpu)


def _official_rexrank_rewards(prediction: dict[str, Any], reference: dict[str, Any]) -> tuple[float, float, float]:
    """CXR-Report-Metric's scores of two graphs. It is not a package, so its rule is restated here."""

    def sets(entities: dict[str, Any]) -> tuple[set[Any], set[Any]]:
        named = {number: (entity["tokens"], entity["label"]) for number, entity in entities.items()}
        links = {(named[n], named[to], kind) for n, entity in entities.items() for kind, to in entity["relations"]}
        return set(named.values()), links

    sides = zip(sets(prediction["entities"]), sets(reference["entities"]), strict=True)
    entity, relation = (2 * len(a & b) / max(len(a) + len(b), 1) for a, b in sides)
    return (entity + relation) / 2, entity, relation


def official_radgraph(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
    from radgraph.rewards import compute_reward
    from radgraph.utils import preprocess_reports

    model = official_radgraph_model(options)

    def graph(text: str) -> dict[str, Any]:
        if not preprocess_reports([text], options["variant"])[0]["sentences"][0]:
            return {"entities": {}}  # The package raises on a text without words.
        found = model([text])["0"]
        if options["definition"] == "lowercase":
            for entity in found["entities"].values():
                entity["tokens"] = entity["tokens"].lower()
        return found

    def rewards(prediction: str, reference: str) -> tuple[float, float, float]:
        if options["definition"] == "rexrank":
            return _official_rexrank_rewards(graph(prediction), graph(reference))
        return compute_reward(graph(prediction), graph(reference), "all")

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        rows = [rewards(prediction, row[0]) for prediction, row in zip(predictions, references, strict=True)]
        return {name: [row[column] for row in rows] for column, name in enumerate(options["scores"])}

    return score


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

    @property
    def annotators(self) -> tuple["RadGraphAnnotator"]:
        from scorefleet.models.radgraph import RadGraphAnnotator

        return (RadGraphAnnotator(self.files, str(self.precision), str(self.variant)),)

    def is_headline(self, score: str) -> bool:
        return not score.endswith("-f1")

    def counts(self, total: np.ndarray) -> dict[str, int]:
        return {}  # A long text is read in chunks, and none is cut.

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)
        variant = self._model_and_variant()[1] or self._usual_variant
        for system, predictions in corpus.systems.items():
            _require_few_words(predictions, variant, corpus, f"the prediction of {system}")
        _require_few_words(
            corpus.references.flatten(), variant, corpus, "the reference" if corpus.systems else "the text"
        )

    def resolve(self, context: Context) -> Self:
        model, variant = self._model_and_variant()
        usual = self._usual_variant
        archive = find_archive(model, variant or usual, self.option("model"))
        description = describe(archive)
        # A local archive says which variant it is by the name that its labels are under.
        variant = variant or next(filter(description.dataset_of, (usual, *get_args(Variant))), usual)
        if not description.dataset_of(variant):
            held = ", ".join(description.datasets) or "nothing"
            raise archive.refusal(f"it has no labels for {variant}, only for {held}")
        encoder = find_encoder(self.encoder or description.encoder, self.option("encoder"))
        return replace(self, variant=variant, files=(archive, encoder), precision=self.precision_in(context))

    @property
    def _usual_variant(self) -> Variant:
        return "radgraph" if self.definition == "rexrank" else "radgraph-xl"

    def _model_and_variant(self) -> tuple[str, Variant | None]:
        """`model` may be the name of a published variant, with or without a revision of their repository."""
        model = self.model or _REPOSITORY
        name, at, revision = model.partition("@")
        if name in get_args(Variant):
            return _REPOSITORY + at + revision, cast(Variant, name)
        return model, self.variant

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        found = batch.shared(annotated, *self.annotators)
        graphs = ReportGraphs(found.texts, found.table, str(self.variant))
        pairs = found.rows[np.stack([batch.predictions, batch.references])]
        if self.definition == "rexrank":
            scores = graphs.rexrank_rewards(pairs)
        else:
            scores = graphs.rewards(pairs, lowercase=self.definition == "lowercase")
        scores[flags_of(found.table["overflowed"])[pairs].any(0)] = np.nan
        return scores

    def labels(self, batch: Batch) -> pa.Table:
        (annotator,) = self.annotators
        graphs = ReportGraphs(batch.texts, annotate_all(batch, annotator), annotator.variant)
        model = annotator.model(device_of(batch))
        return pa.table({"radgraph": graphs.readable(model.entity_labels, model.relation_labels)})

    official = staticmethod(official_radgraph)

    def official_options(self) -> dict[str, Any]:
        archive, encoder = self.files
        return {
            "archive": str(archive.path),
            "encoder": str(encoder.folder),
            "variant": self.variant,
            "definition": self.definition,
            "scores": self.score_names,
        }

    def tolerance(self, column: str) -> Tolerance:
        return self.decision_tolerance()


def _require_few_words(texts: pa.Array, variant: str, corpus: Corpus, whose: str) -> None:
    """`texts` has one for each row of the corpus."""
    long_rows = np.flatnonzero(np.diff(bounds_of(texts)) > _MOST_WORDS)  # A word has at least one byte.
    if not len(long_rows):
        return
    words, _ = report_words(texts.take(arrow_of(long_rows)), variant)
    too_long = np.flatnonzero(words.lengths > _MOST_WORDS)
    if len(too_long):
        first = too_long[0]
        raise InputError(
            f"RadGraph reads at most {_MOST_WORDS:,} words and punctuation marks a text, and {whose} "
            f"{_place_of(corpus, long_rows[first])} has {words.lengths[first]:,} (texts over the limit: "
            f"{len(too_long):,}). Shorten them, or leave the metric out."
        )


def _place_of(corpus: Corpus, row: int) -> str:
    if corpus.ids is not None:
        return f"with the id {corpus.ids[row].as_py()!r}"
    return f"in row {row + 1 if corpus.row_numbers is None else corpus.row_numbers[row]}"
