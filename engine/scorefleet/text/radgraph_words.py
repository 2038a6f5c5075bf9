"""Reports as the words that RadGraph's models were trained on."""

from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import texts_of
from scorefleet.text.scripts import characters_in
from scorefleet_kernels.lexical.model_words import PUNCTUATION, word_and_punctuation_runs
from scorefleet_kernels.lexical.splitters import ALONE, GAP, RUN, SPACES, Splitter, by_kinds, kinds_of
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary, tokenise

# Escapes that were left in the training text, as a backslash and letters.
_XL_ESCAPES = {"\\n": " ", "\\f": " ", "\\u2122": " ", '\\"': "``"}
_XL_APART = (").", "%.", ".'", "%,", "%)")


@cache
def _splitter(first_version: bool) -> Splitter:
    if first_version:
        return by_kinds(kinds_of(RUN, (SPACES, GAP), ("/,:.!?()", ALONE)))
    kinds = kinds_of(PUNCTUATION, (SPACES, GAP))
    kinds[characters_in(r"\w")] = RUN
    apart = np.zeros((256, 256), np.bool_)
    for left, right in map(str.encode, _XL_APART):
        apart[left, right] = True
    return partial(word_and_punctuation_runs, kinds, apart)


def report_words(texts: pa.Array, variant: str) -> tuple[Tokens, Vocabulary]:
    if variant != "radgraph" and (texts_of(texts).data == ord("\\")).any():
        for old, new in _XL_ESCAPES.items():
            texts = pc.replace_substring(texts, old, new)
    return tokenise(texts_of(texts), _splitter(variant == "radgraph"))
