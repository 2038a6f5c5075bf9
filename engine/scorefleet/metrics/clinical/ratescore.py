"""RaTEScore as its package computes it: entities matched by their vectors, and weighted by their kinds."""

import json
import math
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of, column_of
from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, MeanMetric, OfficialScorer, Tolerance, f1
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.annotated import annotate_all, annotated
from scorefleet.metrics.neural.base import NeuralMetric, device_of, official_has_gpu, require_one_reference
from scorefleet.models.annotation_columns import flags_of, record_lists
from scorefleet.models.files import find_encoder, find_weights
from scorefleet.models.package_text import Release, read_text
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.ragged import owners

if TYPE_CHECKING:
    from scorefleet.models.ratescore import EntityAnnotator

MEDSPACY = Release(
    "medspacy", "medspacy-1.3.1.tar.gz", "976599d9446e98018b311951cfa926be5a59d0c140967b828fe98bc4bada40fe"
)
RULES = "resources/en/rush_rules.tsv"

_KINDS = ["abnormality", "anatomy", "disease", "non-abnormality", "non-disease"]
# A matrix is a weight for each entity's kind and its match's kind, and then the penalty for a match of opposites.
_KEYS = [f"{ours}_{theirs}" for ours in _KINDS for theirs in _KINDS] + ["neg_weight"]
# fmt: off
_MATRICES: dict[str, tuple[float, ...]] = {
    "long": (
        0.4276119164393705, 0.6240929990607657, 0.0034478181112993847, 0.5431049700217344, 0.27005425386213877,
        0.7487824274337533, 0.2856134859160784, 0.4592143222158069, 0.02097055139911715, 0.00013736314126696204,
        0.8396510075734789, 0.9950209388542061, 0.8460555030578727, 0.9820689020512646, 0.3789136708096537,
        0.16546764653692908, 0.018670610691852826, 0.719397354576018, 0.0009357166071730684, 0.0927333564267591,
        0.7759420231214385, 0.1839139293714062, 0.10073046076318157, 0.03860183811876373, 0.34065681486566446,
        0.8716553966489615,
    ),
    "short": (
        0.4070293318365468, 0.6952639610605605, 0.28342529466226446, 0.9479148658006686, 0.23875064111146294,
        0.5829759950441763, 0.7709590751917746, 0.0006059634829551632, 0.794672584951181, 0.27982942400798977,
        0.8840397619834857, 0.9637659445696822, 0.19018958438059513, 0.6962283914800402, 0.943727057946997,
        0.1712744286898638, 0.4485149671497294, 0.00045065329822896076, 0.0007887930317199857, 0.8555432840895761,
        0.9555801066212176, 0.13122106162635216, 0.6072996585919443, 0.05650711141169969, 0.3214769399791204,
        0.3611577852354489,
    ),
}
# fmt: on
_POLARITY = np.array([1, 0, 1, -1, -1])
_WITHOUT_ENTITIES = 0.5
_TAGGING_SHARE = 0.8
_SCORE, _HAS_NO_SENTENCE, _HAS_NO_ENTITY = range(3)


def first_of_ties() -> Any:
    """A context in which the package takes the first of two matches with one vector, and not either by chance."""
    from unittest import mock

    import torch
    from RaTEScore import utils

    best_matches = utils.topk_similarity

    def first_best_matches(ours: Any, theirs: Any, k: int) -> Any:
        places, cosines = best_matches(ours, theirs, k)
        return [torch.isclose(theirs, theirs[place], atol=1e-4).all(1).nonzero()[0, 0] for place in places], cosines

    return mock.patch.object(utils, "topk_similarity", first_best_matches)


def official_ratescore(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
    from RaTEScore import RaTEScore, utils

    with tempfile.TemporaryDirectory() as folder:
        matrix = options["matrix"]
        if isinstance(matrix, dict):
            Path(folder, "matrix.json").write_text(json.dumps(matrix))
            matrix = str(Path(folder, "matrix.json"))
        use_gpu = official_has_gpu(options)
        scorer = RaTEScore(options["model"], options["embedder"], use_gpu=use_gpu, affinity_matrix=matrix)

    def score_row(prediction: str, references: list[str]) -> float | None:
        """A row at a time, since the package drops a text with no sentence and shifts all later rows."""
        if not all(utils.sentence_split([text])[0] for text in (prediction, *references)):
            return None
        with first_of_ties():
            return scorer.compute_score([prediction], references)[0]

    return lambda predictions, references, sources: {"ratescore": list(map(score_row, predictions, references))}


@dataclass(frozen=True)
class RaTEScore(NeuralMetric, MeanMetric):
    """The mean of RaTEScore, which matches medical entities by meaning, 0 to 1."""

    name = "ratescore"

    model: str = "Angelakeke/RaTE-NER-Deberta"
    embedder: str = "FremyCompany/BioLORD-2023-C"
    matrix: str = "long"
    package: str | None = None
    weights: tuple[float, ...] = field(default=(), repr=False, metadata={"internal": True})
    """The matrix, in the order of `_KEYS`."""
    rules: str = field(default="", repr=False, metadata={"internal": True})

    @property
    def _tagger(self) -> "EntityAnnotator":
        from scorefleet.models.ratescore import EntityAnnotator

        return EntityAnnotator(self.files[:1], str(self.precision), self.rules)

    @property
    def annotators(self) -> tuple["EntityAnnotator"]:
        return (self._tagger,)

    def identity(self) -> dict[str, object]:
        names = {weights: name for name, weights in _MATRICES.items()}
        matrix = names.get(self.weights) or digest(repr(self.weights))[:16]
        return super().identity() | {
            "embedder": None,
            "package": None,
            "matrix": matrix,
            "rules": digest(self.rules)[:16],
        }

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)

    def resolve(self, context: Context) -> Self:
        weights = _MATRICES.get(self.matrix.lower()) or _read_matrix(self.matrix)
        rules = _read_rules(self.package)
        from scorefleet.models.ratescore import check_models

        files = []
        for model, option in ((self.model, "ratescore:model"), (self.embedder, "ratescore:embedder")):
            find_encoder(model, option)  # It names a missing tokenizer before the weights are fetched.
            files.append(find_weights(model, option))
        check_models(*files)
        return replace(self, weights=weights, rules=rules, files=tuple(files), precision=self.precision_in(context))

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        from scorefleet.models.ratescore import embed
        from scorefleet_kernels.lexical.entities import match_entities

        device = device_of(batch)
        found = annotated(replace(batch, advance=lambda share: batch.advance(_TAGGING_SHARE * share)), self._tagger)
        entities = self._tagger.spell(found.texts, found.table, device)
        counts = np.diff(entities.bounds)
        pairs = found.rows[np.column_stack([batch.predictions, batch.references])]
        has_entities = counts[pairs].all(1)

        scores = np.full(len(batch), _WITHOUT_ENTITIES)
        overflowed = flags_of(found.table["overflowed"]).copy()
        if has_entities.any():

            def advance(share: float) -> None:
                batch.advance((1 - _TAGGING_SHARE) * share)

            vectors, rows = embed(entities.names, self.files[1], str(self.precision), device, advance)
            rows = rows[entities.rows]
            overflowed[owners(counts)[~np.isfinite(vectors[:, 0])[rows]]] = True
            weights = np.reshape(self.weights[:-1], (len(_KINDS), len(_KINDS)))
            factors = np.where(np.outer(_POLARITY, _POLARITY) < 0, self.weights[-1], 1.0)
            means = match_entities(
                vectors, rows, entities.kinds, entities.bounds, pairs[has_entities], weights, factors
            )
            scores[has_entities] = np.where(means.sum(1) == 0, 0, f1(*means.T))
        scores[overflowed[pairs].any(1)] = np.nan
        has_sentences = flags_of(found.table["has_sentences"])[pairs].all(1)
        truncated = flags_of(found.table["truncated"])[pairs].any(1)
        return np.column_stack([scores, ~has_sentences, has_sentences & ~has_entities, truncated])

    def labels(self, batch: Batch) -> pa.Table:
        entities = self._tagger.spell(batch.texts, annotate_all(batch, self._tagger), device_of(batch))

        def taken(names: list[str], rows: np.ndarray) -> pa.Array:
            return column_of(Texts.of_strings(names)).cast(pa.string()).take(arrow_of(rows))

        texts = taken(entities.names, entities.rows)
        labels = taken([kind.upper() for kind in _KINDS], entities.kinds)
        return pa.table({"ratescore": record_lists(entities.bounds, text=texts, label=labels)})

    def counts(self, total: np.ndarray) -> dict[str, int]:
        return super().counts(total) | {
            "scored 0.5 for no sentence": round(total[_HAS_NO_SENTENCE]),
            "scored 0.5 for no entity": round(total[_HAS_NO_ENTITY]),
        }

    official = staticmethod(official_ratescore)

    def official_options(self) -> dict[str, Any]:
        tagger, embedder = self.files
        is_named = self.matrix.lower() in _MATRICES
        matrix = self.matrix if is_named else dict(zip(_KEYS, self.weights, strict=True))
        return {"model": str(tagger.folder), "embedder": str(embedder.folder), "matrix": matrix}

    def tolerance(self, column: str) -> Tolerance:
        return self.decision_tolerance(in_fp32=1e-5)


def _read_matrix(file: str) -> tuple[float, ...]:
    fix = "Give ratescore:matrix= long, short, or a JSON file of weights in the package's form."
    try:
        given = {key.lower(): value for key, value in json.loads(Path(file).expanduser().read_bytes()).items()}
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. {fix}") from None
    except (ValueError, AttributeError):
        raise InputError(f"{file} does not hold a JSON object. {fix}") from None
    for key in _KEYS:
        value: Any = given.get(key)
        if type(value) not in (int, float) or not math.isfinite(value):
            raise InputError(f"{file} has no number for {key}. {fix}")
    return tuple(float(given[key]) for key in _KEYS)


def _read_rules(package: str | None) -> str:
    from scorefleet.text.sentences import compiled

    rules = read_text(MEDSPACY, RULES, package, "ratescore:package").removeprefix("\ufeff")
    try:
        compiled(rules)
    except (ValueError, KeyError):
        raise InputError(
            f"{package} does not hold PyRuSH's rules. Give ratescore:package= {MEDSPACY.file}, or its {RULES}."
        ) from None
    return rules
