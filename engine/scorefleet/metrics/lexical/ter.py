"""sacrebleu's TER."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa

from scorefleet.columns import TEXT
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, Metric, OfficialScorer, Scores, Tolerance, ratio
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.official import Options, sacrebleu_scorer
from scorefleet.metrics.tokenizers import words
from scorefleet.text.sacrebleu_words import release
from scorefleet.text.scripts import UNSPACED, require_served
from scorefleet.text.tokenizers import tokenise_column
from scorefleet_kernels.lexical.edit_rate import count_edits
from scorefleet_kernels.lexical.tokens import Tokens


@dataclass(frozen=True)
class Ter(Metric):
    """sacrebleu's TER: edits for each 100 words of reference. Lower is better."""

    name = "ter"
    lower_is_better = ("ter",)

    normalized: bool = False
    no_punct: bool = False
    asian_support: bool | None = None
    case_sensitive: bool = False

    def identity(self) -> dict[str, object]:
        return self.options | {"tokenizer": release() if self._asks_sacrebleu else None}

    @property
    def _asks_sacrebleu(self) -> bool:
        return self.normalized or self.no_punct

    def check(self, corpus: Corpus) -> None:
        if self.asian_support is not None:
            return
        problem = "are of a script without spaces, which TER does not split into words by default"
        fix = "ter:normalized=true,asian_support=true for Chinese or Japanese (asian_support=false keeps the default)"
        require_served(corpus, UNSPACED, 0.25, self.name, problem, fix)

    def resolve(self, context: Context) -> Self:
        return replace(self, asian_support=bool(self.asian_support))

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        tokens, predictions, references = self._pairs(batch)
        edits = batch.by_row(np.minimum, count_edits(tokens, predictions, references, batch.advance))
        return np.array([edits, batch.by_row(np.add, tokens.lengths[references]) / np.diff(batch.bounds)]).T

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        edits, length = sums.T
        return {self.name: 100 * np.where(length > 0, ratio(edits, length), edits > 0)}

    def _pairs(self, batch: Batch) -> tuple[Tokens, np.ndarray, np.ndarray]:
        """The tokens, and the two texts of each pair among them."""
        if not self._asks_sacrebleu:
            tokens, _ = batch.shared(words, "whitespace", not self.case_sensitive)
            return tokens, batch.pair_predictions, batch.references
        tokenizer = _tercom(self)
        texts = [tokenizer(text.rstrip()) for text in batch.texts.to_pylist()]
        # sacrebleu tokenises a reference twice, and the second pass can split what the first one left whole.
        distinct, places = np.unique(batch.references, return_inverse=True)
        again = [tokenizer(texts[text]) for text in distinct.tolist()]
        tokens, _ = tokenise_column(pa.array(texts + again, TEXT), "whitespace", False)
        return tokens, batch.pair_predictions, len(texts) + places

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        return sacrebleu_scorer("TER", "ter", options)

    def tolerance(self, column: str) -> Tolerance:
        return Tolerance(1e-9)


@cache
def _tercom(metric: Ter) -> Callable[[str], str]:
    from sacrebleu import TER

    return TER(**asdict(metric)).tokenizer
