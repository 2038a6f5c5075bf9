"""nltk's Porter stemmer, run once a distinct word."""

from collections.abc import Callable
from functools import cache, lru_cache


@cache
def stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    return lru_cache(1 << 18)(PorterStemmer().stem)
