"""The sentences that SRR-BERT reads: a report without the numbers of its lists, split by Punkt."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import arrow_of, column_of, mask_of, scalar_of
from scorefleet.text.nltk_words import chunks_of
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.ragged import bounds_from, owners

_NUMBER = r"\d+\.(?!\d)\s*"
# In order. They also take a real number before a full stop, so that "T12." becomes "T.".
_REWRITES = [
    (re.compile(rf"^\s*{_NUMBER}"), ""),
    (re.compile(rf"(\w)\.{_NUMBER}"), r"\1. "),
    (re.compile(rf"(\w){_NUMBER}"), r"\1. "),
    (re.compile(rf"(\w)\s+{_NUMBER}"), r"\1. "),
    (re.compile(rf"([.!?])\s*{_NUMBER}"), r"\1 "),
    (re.compile(r"\.(?=[A-Z])"), ". "),
]
_MAY_CHANGE = r"[0-9\x80-\x{10FFFF}]\.([^0-9]|$)|\.[A-Z]|[^.!?]$|^$"


def srr_sentences(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The sentences of all the texts, and each text's bounds among them. Every text has at least one.

    Whitespace that BERT's tokenizer takes for a space may have become one.
    """
    from nltk.tokenize import sent_tokenize

    column = _without_list_numbers(column)
    chunks = chunks_of(column)
    words = _column(chunks.spelt).take(arrow_of(chunks.tokens.ids))
    stops = np.flatnonzero(chunks.ends) + 1
    by_sentence = pa.LargeListArray.from_arrays(arrow_of(np.append(0, stops)), words)
    sentences = pc.binary_join(by_sentence, scalar_of(" "))
    counts = np.diff(stops.searchsorted(chunks.tokens.offsets, "right"))
    if not chunks.unusual:
        return sentences, bounds_from(counts)

    whole = [sent_tokenize(column[text].as_py()) for text in chunks.unusual]
    texts = owners(counts)
    is_kept = ~np.isin(texts, chunks.unusual)
    sentences = pa.concat_arrays([sentences.filter(arrow_of(is_kept)), _column([s for own in whole for s in own])])
    texts = np.append(texts[is_kept], np.repeat(chunks.unusual, list(map(len, whole))))
    return sentences.take(arrow_of(texts.argsort(kind="stable"))), bounds_from(np.bincount(texts))


def _without_list_numbers(column: pa.Array) -> pa.Array:
    may_change = pc.match_substring_regex(column, _MAY_CHANGE)
    if not mask_of(may_change).any():
        return column
    rewritten = _column(list(map(_rewritten, column.filter(may_change).to_pylist())))
    return pc.replace_with_mask(column, may_change, rewritten)


def _rewritten(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text if text.rstrip().endswith((".", "!", "?")) else text.strip() + "."


def _column(texts: list[str]) -> pa.Array:
    return column_of(Texts.of_strings(texts))
