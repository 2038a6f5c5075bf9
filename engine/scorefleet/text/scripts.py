"""Refuses a default tokeniser that would make nonsense of the references' script.

Only references are judged: a model that answers English references in Chinese has earned its low score.
"""

import logging
from functools import cache

import numpy as np

from scorefleet.columns import texts_of
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet_kernels.lexical.texts import CODE_POINTS, count_marked, every_character

LETTERS = r"\p{L}"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_ASSIGNED_PLANES = (0, 0x40000), (0xE0000, 0xE1000)

log = logging.getLogger(__name__)


@cache
def characters_in(members: str) -> np.ndarray:
    """A table of the code points in a character class."""
    import regex

    table = np.zeros(CODE_POINTS, np.bool_)
    for start, end in _ASSIGNED_PLANES:
        for run in regex.finditer(f"[{members}]+", every_character(), pos=start, endpos=end):
            table[run.start() : run.end()] = True
    return table


def require_spaces(corpus: Corpus, metric: str, tokenizer: str) -> None:
    problem = f"are of a script without spaces, which the {tokenizer} tokeniser cannot split into words"
    fix = f"{metric}:tokenize=zh for Chinese, =ja-mecab for Japanese or =char for any script"
    # One such letter is about a word, so a quarter of the letters is most of the words.
    require_served(corpus, UNSPACED, 0.25, metric, problem, f"{fix} (={tokenizer} keeps the default)")


def require_ascii(corpus: Corpus, metric: str) -> None:
    problem = "are outside a-z, and the default tokeniser drops them"
    fix = f"{metric}:tokenize=unicode, which serves any script (=ascii keeps the default)"
    require_served(corpus, "^A-Za-z", 0.5, metric, problem, fix)


def require_served(corpus: Corpus, unserved: str, most: float, metric: str, problem: str, fix: str) -> None:
    """Refuses if more than the share `most` of the letters are in the character class `unserved`."""
    texts = texts_of(corpus.references.flatten())
    if texts.is_ascii():
        return
    letters = count_marked(texts, characters_in(LETTERS))
    lost = count_marked(texts, characters_in(LETTERS) & characters_in(unserved))
    if lost.sum() > most * letters.sum():
        raise InputError(f"{metric}: {lost.sum() / letters.sum():.0%} of the references' letters {problem}. Use {fix}.")
    count = np.count_nonzero(lost > most * letters)
    if count:
        log.warning("%s: in %d of the references, many letters %s. Consider %s.", metric, count, problem, fix)
