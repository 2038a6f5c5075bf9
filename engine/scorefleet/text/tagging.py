"""Reports as Yuan et al. (2019) score them: sentences between <start> and <end>, with <unk> for rare words."""

import json
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import TEXT, scalar_of
from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.arrays import lists_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.text.tokenizers import check_installed, tokenise_column
from scorefleet_kernels.ragged import bounds_from, owners

METADATA_KEY = "scorefleet.iu-rr"
START, END, UNKNOWN = "<start>", "<end>", "<unk>"
# Noncharacters stand for the tags while 13a splits the text, since it would split their brackets off.
_BREAK, _UNKNOWN = "\ufdd0", "\ufdd1"


class Sentences(NamedTuple):
    words: list[str]
    ids: np.ndarray
    lengths: np.ndarray
    """The words of each sentence."""
    counts: np.ndarray
    """The sentences of each text."""


@dataclass(frozen=True)
class Tagger:
    tokenizer: str
    sentences: str
    vocabulary: tuple[str, ...] = ()

    @classmethod
    def of_references(cls, corpus: Corpus) -> "Tagger":
        texts = corpus.references.flatten()
        if METADATA_KEY not in corpus.metadata or not pc.all(pc.starts_with(texts, START)).as_py():
            raise InputError(
                "These references were not prepared for iu-rr, so its vocabulary is unknown. Run `scorefleet prepare "
                "iu-rr REPORTS_CSV PROJECTIONS_CSV -o DIR`, and give -r DIR/test.parquet."
            )
        saved = json.loads(corpus.metadata[METADATA_KEY])
        return cls(saved["tokenizer"], saved["sentences"], tuple(saved["vocabulary"]))

    @property
    def saved(self) -> str:
        return json.dumps(asdict(self))

    @property
    def digest(self) -> str:
        return digest(self.saved)[:8]

    def _keeps(self, word: str) -> bool:
        return word != _BREAK and (self.tokenizer == "punctuation" or any(map(str.isalnum, word)))

    def split(self, texts: pa.Array) -> Sentences:
        """A tag ends a sentence too, so tagged text comes out as the raw text that it was made from."""
        if self.sentences == "punkt":
            check_installed("nltk")
            from nltk import sent_tokenize

            texts = pa.array([t if START in t else END.join(sent_tokenize(t)) for t in texts.to_pylist()], TEXT)
        for tag, stand_in in ((START, _BREAK), (END, _BREAK), (UNKNOWN, _UNKNOWN)):
            texts = pc.replace_substring(texts, tag, f" {stand_in} ")
        tokens, vocabulary = tokenise_column(texts, "13a", True)
        words = [UNKNOWN if word == _UNKNOWN else word for word in vocabulary.words()]
        stops = (_BREAK, ".", "!", "?") if self.sentences == "stops" else (_BREAK,)
        ends = np.array([word in stops for word in words], np.bool_)[tokens.ids]
        has_letter = np.array([any(map(str.isalpha, word)) for word in words], np.bool_)[tokens.ids]
        kept = np.array([self._keeps(word) for word in words], np.bool_)[tokens.ids]
        text = owners(tokens.lengths)
        opens = np.append(True, ends[:-1] | (text[1:] != text[:-1]))[: len(text)]
        sentence = np.cumsum(opens) - 1
        # What has no letter, such as a list's "1.", is no sentence.
        real = np.bincount(sentence, has_letter, opens.sum()) > 0
        kept = kept & real[sentence]
        lengths = np.bincount(sentence[kept], minlength=len(real))[real]
        return Sentences(words, tokens.ids[kept], lengths, np.bincount(text[opens][real], minlength=len(texts)))

    def tag(self, texts: pa.Array) -> pa.Array:
        words, ids, lengths, counts = self.split(texts)
        known = set(self.vocabulary)
        bounds = bounds_from(lengths + 2)
        spelt = pa.array([*(word if word in known else UNKNOWN for word in words), START, END], TEXT)
        start_id, end_id = len(words), len(words) + 1
        tagged = np.full(bounds[-1], start_id)
        tagged[np.arange(len(ids)) + 2 * owners(lengths) + 1] = ids
        tagged[bounds[1:] - 1] = end_id
        return pc.binary_join(lists_of(spelt.take(tagged), bounds[bounds_from(counts)]), scalar_of(" "))
