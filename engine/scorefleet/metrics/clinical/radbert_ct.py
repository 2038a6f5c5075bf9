"""F1RadBERT-CT as RadEval computes it, over CT-RATE's 18 findings and a 19th for a report with none."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from scorefleet.metrics.base import Context, OfficialScorer
from scorefleet.metrics.clinical.classifier import Classifier, official_findings
from scorefleet.metrics.clinical.radeval import radeval_module
from scorefleet.metrics.neural.base import official_has_gpu
from scorefleet.models.annotator import Annotator
from scorefleet.models.files import find_encoder, find_weights

FINDINGS = """medical-material arterial-wall-calcification cardiomegaly pericardial-effusion
    coronary-artery-wall-calcification hiatal-hernia lymphadenopathy emphysema atelectasis lung-nodule lung-opacity
    pulmonary-fibrotic-sequela pleural-effusion mosaic-attenuation-pattern peribronchial-thickening consolidation
    bronchiectasis interlobular-septal-thickening no-finding""".split()
_NO_FINDING = -1
_HEADLINES = ["radbert-ct-micro-f1", "radbert-ct-macro-f1", "radbert-ct-weighted-f1", "radbert-ct-accuracy"]


def official_radbert_ct(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
    from unittest import mock

    package = radeval_module("f1Radbert_ct.f1Radbert_ct")
    tokenizer = package.AutoTokenizer.from_pretrained(options["encoder"])
    with mock.patch.object(package.AutoTokenizer, "from_pretrained", return_value=tokenizer):
        model = package.F1RadbertCT(options["model"], device="cuda" if official_has_gpu(options) else "cpu")
    names = [*model.LABELS, model.NO_FINDING]

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        # It returns no report's labels, so they are taken as they pass.
        with mock.patch.object(package, "accuracy_score", wraps=package.accuracy_score) as accuracy:
            _, by_row, _ = model(predictions, [row[0] for row in references])
        expected, predicted = accuracy.call_args.args
        return {
            "radbert-ct-accuracy": by_row,
            "radbert-ct-prediction": official_findings(names, predicted),
            "radbert-ct-reference": official_findings(names, expected),
        }

    return score


@dataclass(frozen=True)
class RadbertCt(Classifier):
    """RadEval's F1 and exact match over RadBERT-CT's chest CT findings, 0 to 1."""

    name = "radbert-ct"

    model: str = "IAMJB/RadBERT-CT"
    encoder: str | None = None

    @property
    def findings(self) -> list[str]:
        return FINDINGS

    @property
    def annotators(self) -> tuple[Annotator, ...]:
        from scorefleet.models.classifier import ReportClassifier

        return (ReportClassifier(self.files, str(self.precision)),)

    def resolve(self, context: Context) -> Self:
        from scorefleet.models.classifier import check_classifier

        model = find_weights(self.model, self.option("model"))
        check_classifier(model, len(FINDINGS) - 1, f"Give {self.option('model')}= a classifier of CT-RATE's findings")
        tokenizer = find_encoder(self.encoder or self.model, self.option("encoder"))
        return replace(self, files=(model, tokenizer), precision=self.precision_in(context))

    def found(self, annotations: pa.Table) -> np.ndarray:
        found = super().found(annotations)
        found[:, _NO_FINDING] = ~found.any(1)
        return found

    def is_headline(self, score: str) -> bool:
        return score in _HEADLINES

    official = staticmethod(official_radbert_ct)

    def official_options(self) -> dict[str, Any]:
        model, tokenizer = self.files
        return {"model": str(model.folder), "encoder": str(tokenizer.folder)}
