"""rouge-score's ROUGE-1, -2, -L and -Lsum."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow.compute as pc

from scorefleet.columns import TEXT_LISTS, bounds_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, MeanMetric, OfficialScorer, f1
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.official import Columns, Options, columns_of, spaced
from scorefleet.metrics.tokenizers import words
from scorefleet.text.scripts import require_ascii
from scorefleet.text.tokenizers import SplitTokenizer, check_installed, download_tokenizer, supplier, tokenise_column
from scorefleet_kernels.lexical.lcs import lcs_lengths, union_lcs_hits
from scorefleet_kernels.lexical.ngrams import clipped_matches
from scorefleet_kernels.lexical.porter import stems
from scorefleet_kernels.lexical.rewriting import merge_words
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary

log = logging.getLogger(__name__)


def _note_single_lines(corpus: Corpus) -> None:
    sides = {"the references": corpus.references.flatten(), **corpus.systems}
    unbroken = [name for name, texts in sides.items() if not pc.any(pc.match_substring(texts, "\n")).as_py()]
    if unbroken:
        log.warning(
            "rouge-lsum splits sentences at line feeds, and there is none in %s, so each text is one sentence. "
            "--clean sentence-marks turns <t>, <q> and <n> into line feeds.",
            ", ".join(unbroken),
        )


@dataclass(frozen=True)
class Rouge(MeanMetric):
    """The mean of rouge-score's F1, precision and recall, 0 to 1."""

    name = "rouge"
    default_tokenizer = "ascii"

    tokenize: Literal["ascii", SplitTokenizer] | None = None
    stem: bool = False
    lsum: bool = False

    def identity(self) -> dict[str, object]:
        return self.options | {"tokenizer": supplier(self.tokenize)}

    def check(self, corpus: Corpus) -> None:
        if not self.tokenize:
            require_ascii(corpus, self.name)
        if self.lsum:
            _note_single_lines(corpus)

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
        precision = hits / np.maximum(predicted, 1)
        recall = hits / np.maximum(expected, 1)
        scores = np.array([f1(precision, recall), precision, recall]).transpose(1, 0, 2)
        return np.concatenate([batch.best(kind.T, kind[0]).T for kind in scores]).T

    def _stemmed(self, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        return merge_words(tokens, stems(vocabulary.texts(), shortest=4)) if self.stem else tokens

    def _summary_level(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lines = pc.split_pattern(batch.texts, "\n").cast(TEXT_LISTS)
        sentences = self._stemmed(*tokenise_column(lines.flatten(), str(self.tokenize), True))
        bounds = bounds_of(lines)
        lengths = np.diff(sentences.offsets[bounds])
        hits = union_lcs_hits(sentences, bounds, batch.pair_predictions, batch.references)
        return hits, lengths[batch.pair_predictions], lengths[batch.references]

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from types import SimpleNamespace

        from nltk.stem.porter import PorterStemmer
        from rouge_score.rouge_scorer import RougeScorer

        kinds = ["rouge1", "rouge2", "rougeL"] + ["rougeLsum"] * options["lsum"]

        def tokenizer_of(texts: list[str]) -> Any:
            if options["tokenize"] == "ascii":
                return None
            texts = list({*texts, *(line for text in texts for line in text.split("\n"))})
            split = dict(zip(texts, spaced(options | {"lowercase": True}, texts), strict=True))
            stem = PorterStemmer().stem if options["stem"] else str
            return SimpleNamespace(tokenize=lambda text: [stem(w) if len(w) > 3 else w for w in split[text].split()])

        def named(scores: dict[str, Any]) -> dict[str, float]:
            return {
                f"rouge-{kind.removeprefix('rouge').lower()}{part}": value
                for kind, values in scores.items()
                for part, value in zip(("-precision", "-recall", ""), values, strict=True)
            }

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
            tokenizer = tokenizer_of(predictions + [text for row in references for text in row])
            scorer = RougeScorer(kinds, options["stem"], tokenizer=tokenizer)
            return columns_of(map(named, map(scorer.score_multi, references, predictions)))

        return score
