"""CheXbert's F1 as f1chexbert computes it, and SembScore, from one pass."""

import contextlib
import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, column_of, matrix_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, OfficialScorer, Scores, Tolerance
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.clinical.findings import Counts
from scorefleet.metrics.neural.annotated import annotate_all, annotated
from scorefleet.metrics.neural.base import NeuralMetric, official_has_gpu, require_one_reference
from scorefleet.models.annotation_columns import flags_of
from scorefleet.models.annotator import Annotator
from scorefleet.models.files import find_encoder, find_file
from scorefleet_kernels.lexical.texts import Texts

FINDINGS = """enlarged-cardiomediastinum cardiomegaly lung-opacity lung-lesion edema consolidation pneumonia atelectasis
    pneumothorax pleural-effusion pleural-other fracture support-devices no-finding""".split()
_FIVE = ["cardiomegaly", "edema", "consolidation", "atelectasis", "pleural-effusion"]
GROUPS = {"14": list(range(len(FINDINGS))), "5": [FINDINGS.index(finding) for finding in _FIVE]}
LABELS = ["blank", "positive", "negative", "uncertain"]

# The statistics: the three blocks of `Counts`, two blocks of labels, the scores that are means over rows, and
# `TRUNCATED`. The labels are there for the per-row output, and their sums mean nothing.
_PREDICTION_LABELS, _REFERENCE_LABELS = (slice(block * len(FINDINGS), (block + 1) * len(FINDINGS)) for block in (3, 4))
_GROUP_MEANS = ("example-f1", "example-precision", "example-recall", "accuracy")
_MEAN_NAMES = [f"chexbert-{size}-{name}" for size in GROUPS for name in _GROUP_MEANS] + ["sembscore"]
_MEANS = {name: column for column, name in enumerate(_MEAN_NAMES, _REFERENCE_LABELS.stop)}
SEMBSCORE = _MEANS["sembscore"]

_HEADLINES = [f"chexbert-{size}-{average}-f1" for size in GROUPS for average in ("micro", "macro")] + ["sembscore"]


def official_chexbert_model(options: dict[str, Any]) -> Any:
    from f1chexbert import f1chexbert

    # It looks for its files under fixed names.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("chexbert.pth").symlink_to(options["checkpoint"])
        encoder = Path("bert-base-uncased")
        encoder.mkdir()
        for file in Path(options["encoder"]).iterdir():
            (encoder / file.name).symlink_to(file)
        if not (encoder / "vocab.txt").exists():  # transformers 5 does not save one.
            ids = json.loads((encoder / "tokenizer.json").read_bytes())["model"]["vocab"]
            (encoder / "vocab.txt").write_text("\n".join(sorted(ids, key=ids.get)) + "\n", "utf-8")
        f1chexbert.CACHE_DIR = folder
        return f1chexbert.F1CheXbert(device="cuda" if official_has_gpu(options) else "cpu")


def official_chexbert(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
    import torch

    model = official_chexbert_model(options)
    vectors = []
    model.model.bert.register_forward_hook(lambda module, inputs, output: vectors.append(output[0][0, 0]))
    names = {"": "blank", 1: "positive", 0: "negative", -1: "uncertain"}

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        vectors.clear()
        columns: dict[str, list[Any]] = {}
        for side, texts in (("prediction", predictions), ("reference", [row[0] for row in references])):
            labels = [model.get_label(text.strip(), mode="classification") for text in texts]
            for finding, column in zip(model.target_names, zip(*labels, strict=True), strict=True):
                columns[f"chexbert-{finding.lower().replace(' ', '-')}-{side}"] = [names[label] for label in column]
        of_predictions, of_references = torch.stack(vectors).chunk(2)
        return columns | {"sembscore": torch.cosine_similarity(of_predictions, of_references).tolist()}

    return score


@dataclass(frozen=True)
class Chexbert(NeuralMetric):
    """f1chexbert's precision, recall and F1 over 14 and 5 findings, and SembScore, 0 to 1."""

    name = "chexbert"

    model: str = "StanfordAIMI/RRG_scorers"
    encoder: str = "google-bert/bert-base-uncased"
    uncertain: Literal["positive", "negative"] = "positive"

    @property
    def score_names(self) -> list[str]:
        return list(self.scores(np.zeros((1, SEMBSCORE + 1)), np.ones(1)))

    @property
    def annotators(self) -> tuple[Annotator, ...]:
        from scorefleet.models.chexbert import ChexbertAnnotator

        return (ChexbertAnnotator(self.files, str(self.precision)),)

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)

    def resolve(self, context: Context) -> Self:
        from scorefleet.models.chexbert import check_checkpoint

        checkpoint = find_file(self.model, "chexbert.pth", self.option("model"))
        encoder = find_encoder(self.encoder, self.option("encoder"))
        check_checkpoint(checkpoint)
        return replace(self, files=(checkpoint, encoder), precision=self.precision_in(context))

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        found = batch.shared(annotated, *self.annotators)
        predictions = found.rows[batch.predictions]
        references = found.rows[batch.references]

        labels = matrix_of(found.table["labels"])
        is_present = labels == LABELS.index("positive")
        if self.uncertain == "positive":
            is_present |= labels == LABELS.index("uncertain")
        counts = Counts.of(is_present[predictions], is_present[references])
        means: list[np.ndarray] = []
        for group in map(counts.among, GROUPS.values()):
            means += group.pooled().values()
            means.append((group.predicted == group.expected).all(1))

        vectors = matrix_of(found.table["vector"])
        means.append(np.einsum("ij,ij->i", vectors[predictions], vectors[references], dtype=np.float64))
        truncated = flags_of(found.table["truncated"])
        blocks = [*counts, labels[predictions], labels[references]]
        return np.column_stack([*blocks, *means, truncated[predictions] | truncated[references]])

    def labels(self, batch: Batch) -> pa.Table:
        labels = matrix_of(annotate_all(batch, *self.annotators)["labels"])
        return pa.table(_label_columns(labels))

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        counts = Counts.leading(sums, len(FINDINGS))
        scores: Scores = {}
        for size, group in GROUPS.items():
            scores |= counts.among(group).averages(f"chexbert-{size}")
        scores |= {name: sums[:, column] / rows for name, column in _MEANS.items()}
        return scores | counts.by_finding("chexbert", FINDINGS)

    def row_columns(self, statistics: np.ndarray) -> Scores:
        scores = self.scores(statistics, np.ones(len(statistics)))
        overall = (*(f"chexbert-{size}-" for size in GROUPS), "sembscore")
        columns = {name: values for name, values in scores.items() if name.startswith(overall)}
        columns |= _label_columns(statistics[:, _PREDICTION_LABELS], "-prediction")
        columns |= _label_columns(statistics[:, _REFERENCE_LABELS], "-reference")
        return columns

    def is_headline(self, score: str) -> bool:
        return score in _HEADLINES

    official = staticmethod(official_chexbert)

    def official_options(self) -> dict[str, Any]:
        checkpoint, encoder = self.files
        return {"checkpoint": str(checkpoint.path), "encoder": str(encoder.folder)}

    def tolerance(self, column: str) -> Tolerance:
        return self.cosine_tolerance() if column == "sembscore" else self.decision_tolerance()


def _label_columns(labels: np.ndarray, suffix: str = "") -> dict[str, pa.Array]:
    """From [texts, findings] classes, a column of their names for each finding."""
    names = column_of(Texts.of_strings(LABELS)).cast(pa.string())
    return {
        f"chexbert-{finding}{suffix}": names.take(arrow_of(classes.astype(np.int8)))
        for finding, classes in zip(FINDINGS, labels.T, strict=True)
    }
