"""nltk's METEOR."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from scorefleet.columns import TEXT_LISTS, bounds_of, column_of, mask_of
from scorefleet.metrics.base import Fitted, MeanMetric, OfficialScorer, Tolerance, ratio, within
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.official import Options, on_words
from scorefleet.metrics.tokenizers import WordMetric, words
from scorefleet.text.wordnet import synonyms
from scorefleet_kernels.lexical.porter import stems
from scorefleet_kernels.lexical.rewriting import number_texts
from scorefleet_kernels.lexical.staged_matching import Lexicon, matches_and_chunks
from scorefleet_kernels.lexical.texts import lower
from scorefleet_kernels.lexical.tokens import Vocabulary
from scorefleet_kernels.ragged import bounds_from


def _lexicon(vocabulary: Vocabulary) -> Lexicon:
    lowered = lower(vocabulary.texts())
    stemmed = column_of(stems(lowered)).dictionary_encode()
    # nltk's synonym stage is handed what its stem stage left over, so it looks up stems and compares with stems.
    related = pc.split_pattern(synonyms(stemmed.dictionary), " ").cast(TEXT_LISTS)
    places = pc.index_in(related.flatten(), stemmed.dictionary)
    bounds = bounds_from(mask_of(places.is_valid()))[bounds_of(related)]
    stem_ids, found = (np.from_dlpack(ids).copy() for ids in (stemmed.indices, places.drop_null()))
    return Lexicon(number_texts(lowered), stem_ids, found, bounds)


@dataclass(frozen=True)
class NltkMeteor(WordMetric, MeanMetric):
    """The mean of nltk's meteor_score on split text, 0 to 1."""

    name = "nltk-meteor"

    alpha: float = within(0.9, 0, 1)
    beta: float = within(3.0, 0, 1000)
    gamma: float = within(0.5, 0, 1)

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        tokens, vocabulary = batch.shared(words, self.tokenize, self.lowercase)
        pairs = batch.pair_predictions, batch.references
        matches, chunks = matches_and_chunks(tokens, _lexicon(vocabulary), *pairs)
        precision, recall = (ratio(matches, tokens.lengths[side]) for side in pairs)
        mean = ratio(precision * recall, self.alpha * precision + (1 - self.alpha) * recall)
        return batch.by_row(np.maximum, (1 - self.gamma * ratio(chunks, matches) ** self.beta) * mean)[:, None]

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from nltk.translate.meteor_score import meteor_score

        settings = {name: options[name] for name in ("alpha", "beta", "gamma")}
        return on_words(options, lambda *row: {"nltk-meteor": meteor_score(*row, **settings)})

    def tolerance(self, column: str) -> Tolerance:
        return Tolerance(1e-9)
