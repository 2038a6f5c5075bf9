"""Stand-ins for pycocoevalcap's scorers, and for the `compute_scores` that R2Gen's descendants build on them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from scorefleet.api.scoring import Scorer
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import lists_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.stats.result import Result
from scorefleet.training.completions import scorable_column
from scorefleet_kernels.ragged import bounds_over

Captions = Mapping[Any, Sequence[str]]

# Each tokeniser is named, so that any script is split as pycocoevalcap splits it, and none is refused.
_BLEU = "coco-bleu:tokenize=whitespace"
_METEOR = "coco-meteor"
_ROUGE = "coco-rouge:tokenize=space"
_CIDER = "cider:tokenize=whitespace"


def _scored(metrics: list[str], gts: Captions, res: Captions) -> Result:
    """The rows are in the order of `gts`."""
    if gts.keys() != res.keys():
        raise InputError(f"gts and res must have the same keys, and {len(gts.keys() ^ res.keys()):,} are in one alone.")
    if not gts:
        raise InputError("gts and res are empty.")
    for row, key in enumerate(gts, 1):
        if not (_is_texts(gts[key]) and _is_texts(res[key]) and len(res[key]) == 1):
            raise InputError(f"Row {row} must have a list of strings in gts, and a list of one string in res.")
    references = lists_of(scorable_column([text for key in gts for text in gts[key]]), bounds_over(list(gts.values())))
    # As a corpus, since `score` would leave out a blank reference and pycocoevalcap counts it.
    corpus = Corpus(references, {"predictions": scorable_column([res[key][0] for key in gts])})
    with Scorer(metrics, clean="none", ray="off") as scorer:
        return scorer.score_corpus(corpus).result


def _is_texts(cell: object) -> bool:
    return isinstance(cell, list | tuple) and bool(cell) and all(isinstance(text, str) for text in cell)


class _OneScore:
    metric: ClassVar[str]
    score: ClassVar[str]
    name: ClassVar[str]

    def compute_score(self, gts: Captions, res: Captions, verbose: int = 0) -> tuple[float, Any]:
        """The corpus's score, and each row's. It prints nothing."""
        result = _scored([self.metric], gts, res)
        return result[self.score], np.array(result.rows[self.score].to_pylist())

    def method(self) -> str:
        return self.name


class Meteor(_OneScore):
    metric = _METEOR
    score = "coco-meteor"
    name = "METEOR"

    def compute_score(self, gts: Captions, res: Captions, verbose: int = 0) -> tuple[float, list[float]]:
        value, rows = super().compute_score(gts, res)
        return value, rows.tolist()


class Rouge(_OneScore):
    metric = _ROUGE
    score = "coco-rouge-l"
    name = "Rouge"


class Cider(_OneScore):
    metric = _CIDER
    score = "cider"
    name = "CIDEr"

    def __init__(self, test: None = None, refs: None = None, n: int = 4, sigma: float = 6.0) -> None:
        if (n, sigma) != (4, 6.0):
            raise InputError("Cider is defined here for n=4 and sigma=6, its defaults.")


class Bleu:
    def __init__(self, n: int = 4) -> None:
        if n not in range(1, 5):
            raise InputError("Bleu takes n from 1 to 4.")
        self._scores = [f"coco-bleu-{order}" for order in range(1, n + 1)]

    def compute_score(self, gts: Captions, res: Captions, verbose: int = 0) -> tuple[list[float], list[list[float]]]:
        """For each order, the corpus's score, and each row's. It prints nothing."""
        result = _scored([_BLEU], gts, res)
        return [result[score] for score in self._scores], [result.rows[score].to_pylist() for score in self._scores]

    def method(self) -> str:
        return "Bleu"


def compute_scores(gts: Captions, res: Captions) -> dict[str, float]:
    """R2Gen's: BLEU_1 to BLEU_4, METEOR and ROUGE_L."""
    result = _scored([_BLEU, _METEOR, _ROUGE], gts, res)
    bleus = {f"BLEU_{order}": result[f"coco-bleu-{order}"] for order in range(1, 5)}
    return bleus | {"METEOR": result["coco-meteor"], "ROUGE_L": result["coco-rouge-l"]}
