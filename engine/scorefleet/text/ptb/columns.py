"""PTB tokens for a column of texts, with the lexer asked once a distinct chunk and not once a text.

A chunk is what lies between whitespace. Its tokens seldom depend on the next one. The texts in which they may go to
the lexer whole.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import texts_of
from scorefleet.text.ptb.lexer import ptb_words
from scorefleet.text.ptb.rules import BEFORE_A_NUMBER, OPENS_SENTENCE, SPECIAL_WORDS
from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.rewriting import spell_out_except
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary, tokenise

# How a chunk ends, and how the next starts, where a rule reads across the space between them.
_TIES = [
    (re.compile(end), re.compile(start))
    for end, start in [
        (r"\d\)?$", r"\d(?:\d\d|\d*[-/⁄\\]|\d$)"),  # 1 1/2, and telephone numbers
        (rf"{BEFORE_A_NUMBER}\.$", r"\d"),
        (r"(?<![A-Za-z])[A-Za-z]\.$", f"<|{OPENS_SENTENCE}$"),
        (r"\.$", r"\.[^A-Za-z]"),
        ("<[A-Za-z/!?][^>]{0,200}$", ""),
    ]
]
_ORDINARY = re.compile("(?P<word>[a-z]{2,}(?:-[a-z]{2,})*)(?P<mark>[.,;:!?]?)")
_REMEMBERED = 1 << 18


class _Chunk(NamedTuple):
    words: str
    ends: int
    """A bit for each of the ties."""
    starts: int


def _ties(chunk: str) -> tuple[int, int]:
    ends = sum(1 << bit for bit, (end, _) in enumerate(_TIES) if end.search(chunk[-200:]))
    starts = sum(1 << bit for bit, (_, start) in enumerate(_TIES) if start.match(chunk))
    return ends, starts


_TIES_BY_LAST_MARK = {mark: _ties(f"word{mark}") for mark in ("", *".,;:!?")}


@lru_cache(_REMEMBERED)
def _read(chunk: str) -> _Chunk:
    ordinary = _ORDINARY.fullmatch(chunk.lower()) if chunk.isascii() else None
    if ordinary and ordinary["word"] not in SPECIAL_WORDS:
        return _Chunk(ordinary["word"], *_TIES_BY_LAST_MARK[ordinary["mark"]])
    return _Chunk(ptb_words(chunk), *_ties(chunk))


def _tied_texts(chunks: Tokens, read: list[_Chunk]) -> list[int]:
    ends = np.fromiter((chunk.ends for chunk in read), np.uint8, len(read))
    starts = np.fromiter((chunk.starts for chunk in read), np.uint8, len(read))
    before = np.flatnonzero(ends.take(chunks.ids[:-1]))
    before = before[ends[chunks.ids[before]] & starts[chunks.ids[before + 1]] > 0]
    texts = chunks.offsets.searchsorted(before, "right") - 1
    return np.unique(texts[before + 1 < chunks.offsets[texts + 1]]).tolist()


def tokenise_as_ptb(column: pa.Array, keep_joined: bool) -> tuple[Tokens, Vocabulary]:
    """Such as `1 1/2` is one token with U+00A0 in it. Unless `keep_joined`, it is split again, as `str.split` would."""
    chunks, vocabulary = tokenise(texts_of(column), splitters.whitespace())
    read = list(map(_read, vocabulary.words()))
    whole = {text: ptb_words(column[text].as_py()) for text in _tied_texts(chunks, read)}
    if not keep_joined:
        whole = {text: " ".join(words.split()) for text, words in whole.items()}
    return spell_out_except(chunks, lambda chunk: read[chunk].words, whole)
