"""METEOR 1.5 for English, as pycocoevalcap runs it."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, bounds_of, column_of, scalar_of, texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.arrays import lists_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, Metric, OfficialScorer, Scores, Tolerance, ratio
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.lexical.coco import refuse_raw_captions
from scorefleet.metrics.lexical.official import Columns, Options, require_java, spaced, spaced_rows
from scorefleet.metrics.tokenizers import words
from scorefleet.text.meteor15.cache import cached, sources_digest
from scorefleet.text.meteor15.lexicon import lexicon
from scorefleet.text.meteor15.normaliser import with_cleaned
from scorefleet.text.meteor15.tables import installed
from scorefleet.text.tokenizers import PTB_JOINED
from scorefleet_kernels.lexical.meteor15_links import link
from scorefleet_kernels.lexical.meteor15_search import UNMATCHED, align
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.ragged import owners, within_budget

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCH_WEIGHTS = 1.0, 0.6, 0.8, 0.6  # Exact, stem, synonym, paraphrase.
WORD_WEIGHTS = DELTA, 1 - DELTA  # Content, function.
MOST_MATCHES = 30_000_000
"""The search weighs each way to match a word of the reference, so two texts that loop take quadratic time."""
_CHUNKS = -1  # The column that follows the counts of words.
_BLOCK_BYTES = 3 << 20  # Pairs are aligned about this much text at a time, which bounds the memory.


def _weighted_share(counts: np.ndarray) -> np.ndarray:
    """The precision or the recall. Sums are in the jar's order, since the last bit can choose between references."""
    matched, length = np.zeros((2, counts.shape[-1]))
    for by_kind, word_weight in zip(counts, WORD_WEIGHTS, strict=True):
        length += word_weight * by_kind.sum(axis=0)
        for kind, match_weight in enumerate(MATCH_WEIGHTS):
            matched += by_kind[kind] * match_weight * word_weight
    return ratio(matched, length)


def _meteor(statistics: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(statistics.T, np.float64)
    counts = columns[:_CHUNKS].reshape(2, 2, UNMATCHED + 1, len(statistics))
    chunks = columns[_CHUNKS]
    precision, recall = map(_weighted_share, counts)
    with np.errstate(divide="ignore"):
        mean = 1 / ((1 - ALPHA) / precision + ALPHA / recall)
    fragmentation = ratio(chunks, counts[:, :, :UNMATCHED].sum(axis=(0, 1, 2)) / 2)
    return mean * (1 - GAMMA * fragmentation**BETA)


def _pair_statistics(column: pa.Array, pairs: np.ndarray) -> np.ndarray:
    """The counts of `align` and then the chunks, for each column of `pairs`: a prediction and a reference."""
    english = lexicon()
    needed, places = np.unique(pairs.ravel(), return_inverse=True)
    predictions, references = places.reshape(pairs.shape)
    texts, predictions = with_cleaned(texts_of(column.take(arrow_of(needed))), predictions)
    tokens, vocabulary = english.normalise(texts)
    described = english.describe(vocabulary.words())
    terms, links = link(tokens, described, english.paraphrases)
    counts, chunks = align(tokens, described.is_function, terms, links, predictions, references)
    # A pair that matches whole and in one chunk has no penalty, and adds no chunk to the corpus.
    chunks[(chunks == 1) & ~counts[..., UNMATCHED].any(axis=(1, 2))] = 0
    return np.column_stack([counts.reshape(len(chunks), -1), chunks])


def _ptb_texts(batch: Batch) -> pa.Array:
    tokens, vocabulary = batch.shared(words, PTB_JOINED, False)
    spelt = column_of(vocabulary.texts()).take(arrow_of(tokens.ids))
    return pc.binary_join(lists_of(spelt, tokens.offsets), scalar_of(" "))


def _possible_matches(prediction: str, reference: str) -> int:
    english = lexicon()
    tokens, vocabulary = english.normalise(Texts.of_strings([prediction, reference]))
    terms, links = link(tokens, english.describe(vocabulary.words()), english.paraphrases)
    sides = np.split(terms.ids, terms.bounds[tokens.offsets[1:]])[:2]
    in_prediction, in_reference = (np.bincount(side, minlength=len(links.bounds) - 1) for side in sides)
    return int(np.repeat(in_reference, np.diff(links.bounds)) @ in_prediction[links.partners])


def _refuse_loops(corpus: Corpus) -> None:
    references = corpus.references.flatten()
    sizes = np.diff(bounds_of(references))
    rows = owners(np.diff(bounds_of(corpus.references)))
    for system, predictions in corpus.systems.items():
        # A word has at least a byte, so shorter pairs cannot be far over the limit.
        for pair in np.flatnonzero(np.diff(bounds_of(predictions))[rows] * sizes > MOST_MATCHES):
            prediction = predictions[rows[pair]].as_py()
            reference = references[pair].as_py()
            if prediction != reference and _possible_matches(prediction, reference) > MOST_MATCHES:
                raise InputError(
                    f"coco-meteor: in row {rows[pair] + 1} of {system}, the prediction and a reference repeat the same "
                    f"words so often that they match in over {MOST_MATCHES:,} ways, which is the limit. Shorten the "
                    "texts, or leave that row out."
                )


@dataclass(frozen=True)
class CocoMeteor(Metric):
    """pycocoevalcap's Meteor (METEOR 1.5), from the summed statistics of each row's best reference, 0 to 1."""

    name = "coco-meteor"

    tokenize: Literal["none", "ptb"] | None = None
    """What comes before METEOR's own normaliser."""

    def check(self, corpus: Corpus) -> None:
        if not self.tokenize:
            refuse_raw_captions(corpus, self.name, "none")
        _refuse_loops(corpus)

    def resolve(self, context: Context) -> Self:
        installed()
        return self

    def download(self) -> None:
        cached(installed())

    def identity(self) -> dict[str, object]:
        return {"tokenize": "ptb" if self.tokenize == "ptb" else None, "tables": sources_digest(installed())}

    def statistics(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        pairs = np.stack([batch.pair_predictions, batch.references])
        texts = _ptb_texts(batch) if self.tokenize == "ptb" else batch.texts
        sizes = np.diff(bounds_of(texts))
        blocks = within_budget(sizes[pairs].sum(axis=0), _BLOCK_BYTES)
        statistics = np.concatenate([_pair_statistics(texts, pairs[:, block]) for block in blocks])
        return batch.best(statistics, _meteor(statistics))

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        return {self.name: _meteor(sums)}

    @staticmethod
    def official(options: Options, all_references: list[list[str]]) -> OfficialScorer:
        from pycocoevalcap.meteor.meteor import Meteor

        require_java()
        jar = Meteor()

        def one_line(text: str) -> str:
            return text.replace("\n", " ").replace("\r", " ")

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> Columns:
            if options["tokenize"] == "ptb":
                predictions = spaced(options | {"lowercase": False}, predictions)
                references = spaced_rows(options | {"lowercase": False}, references)
            # A line break, or the separator of its fields, would hang the pipe to the jar.
            theirs = {n: [one_line(text).replace("|", " | ") for text in row] for n, row in enumerate(references)}
            ours = {n: [one_line(text)] for n, text in enumerate(predictions)}
            return {"coco-meteor": jar.compute_score(theirs, ours)[1]}

        return score

    def tolerance(self, column: str) -> Tolerance:
        return Tolerance(1e-9)
