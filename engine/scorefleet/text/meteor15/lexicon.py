"""What the tables say of a word: whether it is a function word, its stem, its synsets, its place among the phrases."""

import threading
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import count

import numpy as np

from scorefleet.text.meteor15.cache import cached
from scorefleet.text.meteor15.normaliser import Normaliser
from scorefleet.text.meteor15.stemmer import stem
from scorefleet.text.meteor15.tables import Arrays, installed, lines_of
from scorefleet_kernels.lexical.meteor15_links import Paraphrases, Words
from scorefleet_kernels.lexical.rewriting import numbered
from scorefleet_kernels.lexical.tokens import Tokens
from scorefleet_kernels.ragged import flattened

# WordNet's endings for nouns, verbs and adjectives. The first that leaves a lemma wins, whatever its part of speech.
_RULES = "s> ses>s xes>x zes>z ches>ch shes>sh men>man ies>y es>e es> ed>e ed> ing>e ing> er> est> er>e est>e"
_ENDINGS = [rule.split(">") for rule in _RULES.split()]
_loading = threading.Lock()


class Lexicon:
    def __init__(self, arrays: Arrays) -> None:
        self.normalise = Normaliser(lines_of(arrays["abbreviations"]))
        self.paraphrases = Paraphrases(*(arrays[name] for name in Paraphrases._fields))
        self._functions = frozenset(lines_of(arrays["functions"]))
        self._nodes = dict(zip(lines_of(arrays["phrase_words"]), count()))
        self._lemmas = dict(zip(lines_of(arrays["lemmas"]), count()))
        self._synsets = arrays["synsets"].data
        self._synset_bounds = arrays["synset_bounds"].data
        self._irregular: dict[str, list[str]] = {}
        lines = lines_of(arrays["exceptions"])
        for base, forms in zip(lines[::2], lines[1::2], strict=True):
            for form in forms.split():
                self._irregular.setdefault(form, []).append(base)
        self._entry: Callable[[str], tuple[str, tuple[int, ...]]] = lru_cache(1 << 16)(self._stem_and_synsets)

    def describe(self, words: list[str]) -> Words:
        entries = list(map(self._entry, words))
        ids, bounds = flattened([synsets for _, synsets in entries])
        return Words(
            is_function=np.array([word in self._functions for word in words], np.bool_),
            stems=numbered((stemmed for stemmed, _ in entries), {}),
            synsets=Tokens(ids, bounds, int(ids.max(initial=0)) + 1),
            nodes=np.array([self._nodes.get(word, -1) for word in words], np.int32),
        )

    def _stem_and_synsets(self, word: str) -> tuple[str, tuple[int, ...]]:
        synsets: set[int] = set()
        for lemma in (word, *self._bases(word)):
            row = self._lemmas.get(lemma)
            if row is not None:
                synsets.update(self._synsets[self._synset_bounds[row] : self._synset_bounds[row + 1]])
        return stem(word), tuple(synsets)

    def _bases(self, word: str) -> list[str]:
        if word in self._irregular:
            return self._irregular[word]
        if len(word) > 2 and not word.endswith("ss"):
            for ending, replacement in _ENDINGS:
                base = word.removesuffix(ending) + replacement
                if word.endswith(ending) and base in self._lemmas:
                    return [base]
        return []


@cache
def _load() -> Lexicon:
    return Lexicon(cached(installed()))


def lexicon() -> Lexicon:
    """The one that all threads of a process share."""
    with _loading:
        return _load()
