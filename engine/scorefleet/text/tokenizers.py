"""The tokenisers of the lexical metrics, by name."""

from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, lowercased, texts_of
from scorefleet.text import nltk_words, sacrebleu_words
from scorefleet.text.scripts import LETTERS, UNSPACED, characters_in
from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.texts import lower
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary, tokenise

SacrebleuTokenizer = Literal[
    "13a", "none", "zh", "intl", "char", "ja-mecab", "ko-mecab", "spm", "flores101", "flores200", "spBLEU-1K"
]
SplitTokenizer = Literal["whitespace", "13a", "nltk", "ptb", "unicode", "zh", "intl", "char", "ja-mecab", "ko-mecab"]

_MARKUP_13A = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}


@cache
def _any_script() -> splitters.Splitter:
    """Runs of letters, marks and digits. In scripts that have no spaces, each character is a token."""
    kinds = splitters.kinds_of(splitters.GAP)
    kinds[characters_in(LETTERS + r"\p{M}\p{N}")] = splitters.RUN
    kinds[characters_in(UNSPACED) & (kinds == splitters.RUN)] = splitters.ALONE
    return splitters.by_kinds(kinds)


_NATIVE: dict[str, Callable[[], splitters.Splitter]] = {
    "13a": splitters.mteval_13a,
    "whitespace": splitters.whitespace,
    "none": splitters.whitespace,
    "space": lambda: splitters.single_spaces,
    "ascii": splitters.alphanumeric,
    "unicode": _any_script,
    "char": splitters.each_character,
    "chrf": splitters.chrf_words,
}

PTB_JOINED = "ptb-joined"
"""For the metrics that split at the space alone, and so see `1 1/2` as the one token that the jar makes of it."""
_OUR_OWN = {*_NATIVE, "ptb", PTB_JOINED}


def check_installed(tokenizer: str) -> None:
    if tokenizer == "nltk":
        nltk_words.load()
    elif tokenizer not in _OUR_OWN:
        sacrebleu_words.load(tokenizer)


def supplier(tokenizer: str | None) -> str | None:
    """For the signature: the release of the package that decides the tokens, or None where our own code does."""
    if tokenizer is None or tokenizer in _OUR_OWN:
        return None
    return nltk_words.load().release if tokenizer == "nltk" else sacrebleu_words.release(tokenizer)


def download_tokenizer(tokenizer: str | None) -> None:
    if tokenizer == "nltk":
        nltk_words.download()
    elif tokenizer:
        check_installed(tokenizer)  # sacrebleu fetches a SentencePiece model when it starts the tokeniser.


def _without_markup(column: pa.Array) -> pa.Array:
    """What 13a replaces before it splits. Few texts have any of it, and only those are rewritten."""
    data, offsets = texts_of(column)
    found = np.flatnonzero((data == ord("<")) | (data == ord("&")) | (data == ord("\n")))
    found = found[(data[found] != ord("\n")) | (data[found - 1] == ord("-"))]
    if not len(found):
        return column
    marked = np.zeros(len(column), np.bool_)
    marked[offsets.searchsorted(found, "right") - 1] = True
    mask = arrow_of(marked)
    texts = pc.utf8_rtrim(column.filter(mask), splitters.SPACES)
    for old, new in _MARKUP_13A.items():
        texts = pc.replace_substring(texts, old, new)
    return pc.replace_with_mask(column, mask, texts)


def tokenise_column(column: pa.Array, tokenizer: str, lowercase: bool) -> tuple[Tokens, Vocabulary]:
    if tokenizer in _NATIVE and tokenizer != "13a":
        texts = texts_of(column)
        return tokenise(lower(texts) if lowercase else texts, _NATIVE[tokenizer]())
    if lowercase:
        column = lowercased(column)
    if tokenizer in ("ptb", PTB_JOINED):
        from scorefleet.text.ptb.columns import tokenise_as_ptb  # Its rules take a while to compile.

        return tokenise_as_ptb(column, keep_joined=tokenizer == PTB_JOINED)
    if tokenizer == "nltk":
        return nltk_words.tokenise_as_nltk(column)
    if tokenizer not in _NATIVE:
        return sacrebleu_words.tokenise_as_sacrebleu(column, tokenizer)
    return tokenise(texts_of(_without_markup(column)), _NATIVE[tokenizer]())
