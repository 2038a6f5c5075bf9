"""nltk's `word_tokenize`, with nltk asked once a distinct chunk and not once a text.

A chunk is what lies between whitespace. nltk cuts a text into sentences with Punkt, and each sentence into words with
Treebank rules. Nearly always, Punkt's verdict on a chunk depends on that chunk and the next alone, and a chunk's words
depend only on whether it ends its sentence. The rare texts where more matters go to `word_tokenize` whole.
"""

import re
import string
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import texts_of
from scorefleet.errors import InputError, ScorefleetError
from scorefleet.hashing import digest
from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.numbering import Numbering, halves, join
from scorefleet_kernels.lexical.rewriting import spell_out_except
from scorefleet_kernels.lexical.texts import Texts, count_marked
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary, tokenise

_PUNKT = "punkt_tab"
_REMEMBERED = 1 << 18

_STOP = 1  # It ends a sentence.
_MAYBE_STOP = 2  # The next chunk decides.
_TANGLED = 4  # A sentence may end inside it, or its words depend on whether it starts one.
_TRAILING = 8  # It ends in a stop, and perhaps closing marks.
_CLOSING = 16  # It is closing marks, which nltk joins to a trailing chunk before it.
_QUOTED = 32  # A quotation mark at its edge is read in one way beside a space, and in another beside a line break.

_CLOSERS = r"""[\])}>"'«»‘’“”]"""
_SHAPES = {
    _TANGLED: re.compile("""^(''|"["'])"""),
    _TRAILING: re.compile(rf"[.?!]{_CLOSERS}*$"),
    _CLOSING: re.compile(rf"^{_CLOSERS}+($|--)"),
    _QUOTED: re.compile("""^"|'$"""),
}
_ONE_WORD = re.compile(r"([^\w']*)([^\W\d_]+)([^\w']*)")


class _Nltk:
    """nltk's answers about chunks, each asked for once."""

    def __init__(self) -> None:
        from nltk.tokenize import NLTKWordTokenizer, punkt, word_tokenize

        try:
            self._punkt = punkt.PunktTokenizer()
        except LookupError:
            raise InputError(
                "nltk's Punkt data, which tokenize=nltk and srr-bert need, is not on this machine. Run `scorefleet "
                "download` with the same metrics or preset, or set NLTK_DATA to a folder that holds "
                f"tokenizers/{_PUNKT}."
            ) from None
        self._language = punkt.PunktLanguageVars()
        self._token = punkt.PunktToken
        self._treebank = NLTKWordTokenizer()
        self._collocated = {first for first, _ in self._punkt._params.collocations}
        self.word_tokenize = word_tokenize
        self.kind = lru_cache(_REMEMBERED)(self._kind)
        self.words = lru_cache(_REMEMBERED)(self._words)
        self.breaks = lru_cache(_REMEMBERED)(self._breaks)

    @cached_property
    def release(self) -> str:
        """nltk's version, and a hash of Punkt's data."""
        import nltk

        data = self._punkt._params
        # Looking a word up adds it to `ortho_context`, with no flag set.
        contexts = [entry for entry in list(data.ortho_context.items()) if entry[1]]
        tables = data.abbrev_types, data.collocations, data.sent_starters, contexts
        return f"nltk-{nltk.__version__}+punkt-{digest(*(repr(sorted(table)) for table in tables))[:8]}"

    def _kind(self, chunk: str) -> int:
        if chunk.isalnum():
            return 0
        return sum(kind for kind, shape in _SHAPES.items() if shape.search(chunk)) | self._ending(chunk)

    def _ending(self, chunk: str) -> int:
        stops = [stop.end() for stop in self._language.period_context_re().finditer(chunk + " x")]
        if len(stops) != 1:
            return _TANGLED if stops else 0
        if stops[0] < len(chunk):
            if not self._language.re_boundary_realignment.fullmatch(chunk[stops[0] :]):
                return _TANGLED
            return _STOP if self._punkt.text_contains_sentbreak(chunk[: stops[0] + 1]) else 0
        # No abbreviation, initial or number ends a sentence before a comma. What does is undone only by a collocation.
        last = self._token(self._language.word_tokenize(chunk)[-1])
        return _STOP if self._breaks(chunk, ",") and last.type_no_period not in self._collocated else _MAYBE_STOP

    def _breaks(self, chunk: str, following: str) -> bool:
        return self._punkt.text_contains_sentbreak(f"{chunk} {following}")

    def _is_contraction(self, word: str) -> bool:
        return any(rule.search(word + " ") for rule in self._treebank.CONTRACTIONS2)

    def _words(self, chunk: str, final: bool) -> str:
        """Its words, joined by spaces."""
        if chunk.isalnum() and not self._is_contraction(chunk):
            return chunk
        found = _ONE_WORD.fullmatch(chunk)
        if found and found[2] != "x" and not self._is_contraction(found[2]):
            # The marks around a word are split in the same way whatever its letters are.
            return self.words(f"{found[1]}x{found[3]}", final).replace("x", found[2])
        if final:
            return " ".join(self._treebank.tokenize(f"x {chunk}")[1:])
        return " ".join(self._treebank.tokenize(f"x {chunk} x")[1:-1])


@cache
def load() -> _Nltk:
    """Raises InputError if Punkt's data is absent."""
    return _Nltk()


def download() -> None:
    import nltk

    try:
        load()
    except InputError:
        if not nltk.download(_PUNKT, quiet=True):
            raise ScorefleetError(
                f"nltk could not fetch {_PUNKT}. Check the network, or copy an nltk_data folder here and set NLTK_DATA."
            ) from None


@cache
def _whitespace_but(usual: str) -> np.ndarray:
    return splitters.kinds_of(0, (splitters.SPACES, 1), (usual, 0)).view(np.bool_)


def _unusual(texts: Texts, chunks: Tokens, kinds: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Which texts cannot be taken a chunk at a time."""

    def holding(marked: np.ndarray) -> np.ndarray:
        return np.diff(np.flatnonzero(marked).searchsorted(chunks.offsets)) > 0

    tangled = kinds & _TANGLED > 0
    tangled[:-1] |= (kinds[:-1] & _TRAILING > 0) & (kinds[1:] & _CLOSING > 0) & ~last[:-1]
    # Punkt looks back from a stop as far as ASCII whitespace, and so across any other kind.
    unusual = holding(tangled) | (count_marked(texts, _whitespace_but(string.whitespace)) > 0)
    quoted = holding(kinds & _QUOTED > 0)
    if quoted.any():
        unusual |= quoted & (count_marked(texts, _whitespace_but(" ")) > 0)
    return unusual & (chunks.lengths > 0)


def _sentence_ends(chunks: Tokens, spelt: list[str], kinds: np.ndarray, last: np.ndarray) -> np.ndarray:
    ends = last | (kinds & _STOP > 0)
    doubts = np.flatnonzero((kinds & _MAYBE_STOP > 0) & ~last)
    neighbours = Numbering()
    breaks = load().breaks
    places = neighbours.add(join(chunks.ids[doubts], chunks.ids[doubts + 1]))
    before, after = (side.tolist() for side in halves(neighbours.keys))
    ends[doubts] = np.array([breaks(spelt[a], spelt[b]) for a, b in zip(before, after, strict=True)], np.bool_)[places]
    return ends


class Chunks(NamedTuple):
    tokens: Tokens
    spelt: list[str]
    ends: np.ndarray
    """For each chunk, whether it ends its sentence."""
    unusual: list[int]
    """The texts that must go to nltk whole."""


def chunks_of(column: pa.Array) -> Chunks:
    nltk = load()
    texts = texts_of(column)
    chunks, vocabulary = tokenise(texts, splitters.whitespace())
    spelt = vocabulary.words()
    kinds = np.fromiter(map(nltk.kind, spelt), np.uint8, len(spelt)).take(chunks.ids)
    last = np.zeros(len(kinds), np.bool_)
    last[chunks.offsets[1:][chunks.lengths > 0] - 1] = True
    unusual = np.flatnonzero(_unusual(texts, chunks, kinds, last)).tolist()
    return Chunks(chunks, spelt, _sentence_ends(chunks, spelt, kinds, last), unusual)


def tokenise_as_nltk(column: pa.Array) -> tuple[Tokens, Vocabulary]:
    nltk = load()
    chunks, spelt, ends, unusual = chunks_of(column)
    # Piece 2i is chunk i inside a sentence, and 2i + 1 at its end.
    pieces = Tokens(2 * chunks.ids + ends, chunks.offsets, 2 * len(spelt))
    whole = {text: " ".join(nltk.word_tokenize(column[text].as_py())) for text in unusual}
    return spell_out_except(pieces, lambda piece: nltk.words(spelt[piece // 2], piece % 2 == 1), whole)
