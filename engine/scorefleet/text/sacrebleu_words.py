"""sacrebleu's rarer tokenisers. `zh` and `intl` are asked once a distinct piece of text, and the others once a text.

The rules of those two look at one character on each side. So the words of a piece between spaces depend only on whether
it opens or closes its text. `zh` puts spaces around every Chinese character, which makes each a piece.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import bounds_of, texts_of
from scorefleet.errors import InputError
from scorefleet_kernels.lexical import splitters
from scorefleet_kernels.lexical.rewriting import spell_out
from scorefleet_kernels.lexical.texts import Texts
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary, tokenise

# What stands on each side of a piece: inside a text, at its start, there after whitespace, and those three at its end.
_PLACES = [(before, after) for after in (" x", "") for before in ("x ", "", " ")]
_FIRST = 1
_LAST = 3


@cache
def load(name: str) -> Callable[[str], str]:
    from sacrebleu import BLEU

    try:
        return BLEU(tokenize=name).tokenizer
    except (ImportError, RuntimeError, OSError) as error:
        raise InputError(f"sacrebleu cannot start its {name} tokeniser: {' '.join(str(error).split())}") from None


def release(name: str | None = None) -> str:
    """sacrebleu's version, and for a MeCab tokeniser that of MeCab."""
    import sacrebleu

    mecab = f"+{load(name).signature()}" if name and name.endswith("-mecab") else ""  # type: ignore[attr-defined]
    return f"sacrebleu-{sacrebleu.__version__}{mecab}"


@cache
def _common_chinese() -> splitters.Splitter:
    """A rarer character stays in a longer piece, which sacrebleu then splits."""
    kinds = splitters.kinds_of(splitters.RUN, (splitters.SPACES, splitters.GAP))
    kinds[0x3001:0x3040] = kinds[0x4E00:0x9FA6] = kinds[0xFF00:0xFFF0] = splitters.ALONE
    return splitters.by_kinds(kinds)


_PIECES = {"zh": _common_chinese, "intl": splitters.whitespace}


def tokenise_as_sacrebleu(column: pa.Array, name: str) -> tuple[Tokens, Vocabulary]:
    tokenizer = load(name)
    if name not in _PIECES:
        spaced = (tokenizer(text.rstrip()) for text in column.to_pylist())
        return tokenise(Texts.of_strings(spaced), splitters.whitespace())
    pieces, vocabulary = tokenise(texts_of(column), _PIECES[name]())
    indented = np.diff(bounds_of(column) - bounds_of(pc.utf8_ltrim(column, splitters.SPACES))) > 0
    spelt = vocabulary.words()
    filled = pieces.lengths > 0
    forms = len(_PLACES) * pieces.ids
    forms[pieces.offsets[:-1][filled]] += _FIRST + indented[filled]
    forms[pieces.offsets[1:][filled] - 1] += _LAST

    def words_of(form: int) -> str:
        piece = spelt[form // len(_PLACES)]
        before, after = _PLACES[form % len(_PLACES)]
        if len(piece) == 1 or (piece.isascii() and piece.isalnum()):
            return piece
        return tokenizer(before + piece + after).removeprefix(before).removesuffix(after)

    return spell_out(Tokens(forms, pieces.offsets, len(_PLACES) * pieces.alphabet), words_of)
