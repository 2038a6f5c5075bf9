"""rouge-score's ROUGE-1, -2, -L and -Lsum."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pyarrow.compute as pc

from scorefleet.columns import TEXT_LISTS, bounds_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, MeanMetric, f1
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.tokenizers import SplitTokenizer, check_installed, download_tokenizer, tokenise_column, words
from scorefleet.text.scripts import require_ascii
from scorefleet_kernels.lexical.lcs import lcs_lengths, union_lcs_hits
from scorefleet_kernels.lexical.ngrams import clipped_matches
from scorefleet_kernels.lexical.porter import stems
from scorefleet_kernels.lexical.rewriting import merge_words
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary


@dataclass(frozen=True)
class Rouge(MeanMetric):
    """The mean of rouge-score's F1, precision and recall, 0 to 1."""

    name = "rouge"
    default_tokenizer = "ascii"

    tokenize: Literal["ascii", SplitTokenizer] | None = None
    stem: bool = False
    lsum: bool = False

    def check(self, corpus: Corpus) -> None:
        if not self.tokenize:
            require_ascii(corpus, self.name)

    def resolve(self, context: Context) -> Self:
        if self.tokenize:
            check_installed(self.tokenize)
            return self
        return replace(self, tokenize="ascii")

    def download(self) -> None:
        download_tokenizer(self.tokenize)

    @property
    def score_names(self) -> list[str]:
        kinds = ["1", "2", "l", "lsum"] if self.lsum else ["1", "2", "l"]
        return [f"rouge-{kind}{part}" for kind in kinds for part in ("", "-precision", "-recall")]

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        tokens = self._stemmed(*batch.shared(words, self.tokenize, True))
        pairs = batch.pair_predictions, batch.references
        ours, theirs = (tokens.lengths[side] for side in pairs)
        unigrams, bigrams = clipped_matches(tokens, *pairs, 2).T
        kinds = [(unigrams, ours, theirs), (bigrams, ours - 1, theirs - 1), (lcs_lengths(tokens, *pairs), ours, theirs)]
        if self.lsum:
            kinds.append(self._summary_level(batch))
        hits, predicted, expected = np.array(kinds, np.float64).transpose(1, 0, 2)
        precision, recall = hits / np.maximum(predicted, 1), hits / np.maximum(expected, 1)
        scores = np.array([f1(precision, recall), precision, recall]).transpose(1, 0, 2)
        return np.concatenate([batch.best(kind.T, kind[0]).T for kind in scores]).T

    def _stemmed(self, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        return merge_words(tokens, stems(vocabulary.texts(), shortest=4)) if self.stem else tokens

    def _summary_level(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lines = pc.split_pattern(batch.texts, "\n").cast(TEXT_LISTS)
        sentences, bounds = self._stemmed(*tokenise_column(lines.flatten(), str(self.tokenize), True)), bounds_of(lines)
        lengths = np.diff(sentences.offsets[bounds])
        hits = union_lcs_hits(sentences, bounds, batch.pair_predictions, batch.references)
        return hits, lengths[batch.pair_predictions], lengths[batch.references]
