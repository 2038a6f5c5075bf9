"""nltk's Porter stemmer, run once a distinct word."""

from collections.abc import Callable
from functools import cache, lru_cache


@cache
def stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stem = lru_cache(1 << 18)(PorterStemmer().stem)
    # Every suffix ends in a letter, and numbers and codes are most of a large corpus's distinct words.
    return lambda word: word.lower() if word[-1:].isdigit() else stem(word)
