"""SRR-BERT's F1 as RadEval computes it: each sentence is classified, and a report has all its sentences' findings."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from scorefleet.metrics.base import Context, OfficialScorer, Scores
from scorefleet.metrics.clinical.classifier import JACCARD, Classifier, official_findings
from scorefleet.metrics.clinical.radeval import radeval_module
from scorefleet.metrics.neural.base import official_has_gpu
from scorefleet.models.annotator import Annotator
from scorefleet.models.files import find_encoder, find_weights

Variant = Literal["leaves-with-statuses", "leaves", "upper-with-statuses", "upper"]

_MODELS = {
    "leaves-with-statuses": "StanfordAIMI/SRR-BERT-Leaves-with-Statuses",
    "leaves": "StanfordAIMI/SRR-BERT-Leaves",
    "upper-with-statuses": "StanfordAIMI/SRRG-BERT-Upper-with-Statuses",
    "upper": "StanfordAIMI/SRR-BERT-Upper",
}
_LEAVES = """no-finding lung-lesion edema pneumonia atelectasis aspiration lung-collapse perihilar-airspace-opacity
    air-space-opacity-multifocal mass-solitary-lung-mass nodule-solitary-lung-nodule cavitating-mass-with-content
    cavitating-masses emphysema fibrosis pulmonary-congestion hilar-lymphadenopathy bronchiectasis simple-pneumothorax
    loculated-pneumothorax tension-pneumothorax simple-pleural-effusion loculated-pleural-effusion pleural-scarring
    hydropneumothorax pleural-other cardiomegaly pericardial-effusion inferior-mediastinal-mass
    superior-mediastinal-mass tortuous-aorta calcification-of-the-aorta enlarged-pulmonary-artery hernia
    pneumomediastinum tracheal-deviation acute-humerus-fracture acute-rib-fracture acute-clavicle-fracture
    acute-scapula-fracture compression-fracture shoulder-dislocation subcutaneous-emphysema suboptimal-central-line
    suboptimal-endotracheal-tube suboptimal-nasogastric-tube suboptimal-pulmonary-arterial-catheter pleural-tube
    picc-line port-catheter pacemaker implantable-defibrillator lvad intraaortic-balloon-pump
    pneumoperitoneum""".split()
_UPPER = """pleural-effusion upper-abdominal-finding widened-cardiac-silhouette lung-finding no-finding
    widened-aortic-contour pleural-thickening vascular-finding consolidation pneumothorax subdiaphragmatic-gas
    masslike-opacity chest-wall-finding focal-air-space-opacity segmental-collapse fracture mediastinal-mass
    solitary-masslike-opacity support-devices mediastinal-finding pleural-finding air-space-opacity
    diffuse-air-space-opacity multiple-masslike-opacities musculoskeletal-finding""".split()
_STATUSES = ("present", "uncertain", "absent")
_WEIGHTED = ["srr-bert-weighted-f1", "srr-bert-weighted-precision", "srr-bert-weighted-recall"]


def official_srr_bert(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
    from unittest import mock

    package = radeval_module("SRRBert.srr_bert")
    variant = options["variant"].replace("-", "_")
    tokenizer = package.BertTokenizer.from_pretrained(options["encoder"])
    has_gpu = official_has_gpu(options)
    # It has the names of its files written in, and takes any GPU that there is.
    with (
        mock.patch.dict(package.SRRBert.MODEL_CONFIGS[variant], model_path=options["model"]),
        mock.patch.object(package.BertTokenizer, "from_pretrained", return_value=tokenizer),
        mock.patch("torch.cuda.is_available", return_value=has_gpu),
    ):
        model = package.SRRBert(variant)
    names = sorted(model.mapping, key=model.mapping.get)

    def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
        from radeval import utils

        # It returns no report's labels, so they are taken as they pass.
        with mock.patch.object(utils, "multilabel_prf_per_sample", wraps=utils.multilabel_prf_per_sample) as by_row:
            _, precision, recall, f1 = model.evaluate([row[0] for row in references], predictions)
        expected, predicted = by_row.call_args.args
        return dict(zip(_WEIGHTED, (f1.tolist(), precision.tolist(), recall.tolist()), strict=True)) | {
            "srr-bert-prediction": official_findings(names, predicted),
            "srr-bert-reference": official_findings(names, expected),
        }

    return score


@dataclass(frozen=True)
class SrrBert(Classifier):
    """RadEval's weighted F1 over SRR-BERT's chest X-ray findings, 0 to 1."""

    name = "srr-bert"

    variant: Variant = "leaves-with-statuses"
    model: str | None = None
    encoder: str = "microsoft/BiomedVLP-CXR-BERT-general"

    @property
    def findings(self) -> list[str]:
        return _findings(self.variant)

    @property
    def score_names(self) -> list[str]:
        return list(dict.fromkeys([*_WEIGHTED, *super().score_names]))

    @property
    def annotators(self) -> tuple[Annotator, ...]:
        from scorefleet.models.classifier import SentenceClassifier

        return (SentenceClassifier(self.files, str(self.precision)),)

    def resolve(self, context: Context) -> Self:
        from scorefleet.models.classifier import check_classifier
        from scorefleet.text.nltk_words import download

        model = self.model or _MODELS[self.variant]
        files = find_weights(model, self.option("model")), find_encoder(self.encoder, self.option("encoder"))
        check_classifier(files[0], len(self.findings), "Give srr-bert:variant= the one that this model is")
        download()
        return replace(self, model=model, files=files, precision=self.precision_in(context))

    def row_columns(self, statistics: np.ndarray) -> Scores:
        """Under each of the three weighted names, RadEval gives a row its Jaccard index."""
        return super().row_columns(statistics) | dict.fromkeys(_WEIGHTED, statistics[:, JACCARD])

    def is_headline(self, score: str) -> bool:
        return score == "srr-bert-weighted-f1"

    official = staticmethod(official_srr_bert)

    def official_options(self) -> dict[str, Any]:
        model, encoder = self.files
        return {"variant": self.variant, "model": str(model.folder), "encoder": str(encoder.folder)}


@cache
def _findings(variant: str) -> list[str]:
    """In the order of the model's outputs."""
    findings = _LEAVES if variant.startswith("leaves") else _UPPER
    if not variant.endswith("statuses"):
        return findings
    return [*(f"{name}-{status}" for status in _STATUSES for name in findings if name != "no-finding"), "no-finding"]
