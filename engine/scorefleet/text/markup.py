"""Finds markup in a corpus, and refuses predictions whose scores it would make nonsense of."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import arrow_of
from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet_kernels.lexical.markup import flag_suspects

log = logging.getLogger(__name__)

_STRINGS_AT_ONCE = 1 << 12

_HINT_ROWS = 1024


class Kind(NamedTuple):
    name: str
    """In the counts."""
    described: str
    step: str
    """The step of `--clean` that removes it."""
    refused: bool = True


REASONING = Kind("reasoning", "reasoning blocks (<think>, <answer>)", "reasoning")
CHAT_TOKENS = Kind("chat-tokens", "chat control tokens (<|im_end|>, </s>)", "reasoning")
TAGS = Kind("tags", "paired tags (<x>...</x>)", "tags")
SENTENCE_MARKS = Kind("sentence-marks", "sentence marks (<t>, <q>, <n>)", "sentence-marks", refused=False)
SUBWORDS = Kind("bpe", "subword marks or escapes (@@, &apos;)", "bpe", refused=False)


def suspects(texts: pa.Array) -> np.ndarray | None:
    """Which texts may hold markup, or None if none does. Every call to score runs it, so it reads the raw buffers."""
    _, offsets, data = texts.buffers()
    suspect = np.zeros(len(texts), np.bool_)
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    characters = np.frombuffer(data or b"", np.uint8)
    # Numba would compile the kernel again for writable arrays. The keyword `write` would cost a tenth of the time.
    bounds.setflags(False)  # type: ignore[call-arg]
    characters.setflags(False)  # type: ignore[call-arg]
    return suspect if flag_suspects(characters, bounds, suspect) else None


def _suspect_strings(texts: pa.Array, suspect: np.ndarray) -> Iterator[str]:
    rows = np.flatnonzero(suspect)
    for start in range(0, len(rows), _STRINGS_AT_ONCE):
        yield from texts.take(arrow_of(rows[start : start + _STRINGS_AT_ONCE])).to_pylist()


def find_markup(texts: pa.Array) -> dict[Kind, np.ndarray]:
    """For each kind that there is, the texts that hold it."""
    suspect = suspects(texts)
    if suspect is None:
        return {}
    from scorefleet.text import marks  # Its patterns take a while to compile.

    tests: dict[Kind, Callable[[str], bool]] = {
        REASONING: marks.has_reasoning,
        CHAT_TOKENS: marks.has_chat_tokens,
        TAGS: marks.has_tags,
        SENTENCE_MARKS: marks.has_sentence_marks,
        SUBWORDS: marks.has_subwords,
    }
    verdicts = (test(text) for text in _suspect_strings(texts, suspect) for test in tests.values())
    holds = np.fromiter(verdicts, np.bool_).reshape(-1, len(tests)).T
    rows = np.flatnonzero(suspect)
    return {kind: rows[held] for kind, held in zip(tests, holds, strict=True) if held.any()}


def _refuse_if_most(corpus: Corpus, found: dict[str, dict[Kind, np.ndarray]], usual: set[Kind]) -> None:
    """`usual` are the kinds that most references hold too."""
    problem = ""
    kinds: set[Kind] = set()
    for system, rows_by_kind in found.items():
        foreign = {kind: rows for kind, rows in rows_by_kind.items() if kind.refused and kind not in usual}
        count = len(np.unique(np.concatenate(list(foreign.values())))) if foreign else 0
        if 2 * count > len(corpus):
            kinds.update(foreign)
            held = " or ".join(kind.described for kind in foreign)
            problem = problem or f"{count:,} of the {len(corpus):,} predictions of {system} hold {held}"
    if problem:
        steps = sorted({kind.step for kind in kinds})
        options = " ".join(f"--clean {step}" for step in steps)
        raise InputError(
            f"{problem}, unlike the references, and that would be scored as words. Add {options} to remove it "
            f"(clean={steps} in Python), or give --clean none alone to score the texts as they are."
        )


def check_markup(corpus: Corpus, accepted: bool) -> dict[str, dict[str, int]]:
    """For each system that has any, how many predictions hold each kind of markup.

    Unless the user has `accepted` it, refuses where most do and the references do not, and names the step for the rest.
    """
    found = {}
    for system, texts in corpus.systems.items():
        kinds = find_markup(texts)
        if kinds:
            found[system] = kinds
    # Where the predictions have none, the references' can only earn a hint, and the first rows are enough for that.
    if not accepted:
        references = (corpus.references if found else corpus.references[:_HINT_ROWS]).flatten()
        in_references = find_markup(references)
        if not (found or in_references):
            return {}
        usual = {kind for kind, rows in in_references.items() if 2 * len(rows) > len(references)}
        _refuse_if_most(corpus, found, usual)
        for kind in sorted(set(in_references).union(*found.values())):
            log.warning("Texts hold %s, scored as words. --clean %s removes them.", kind.described, kind.step)
    return {system: {kind.name: len(rows) for kind, rows in kinds.items()} for system, kinds in found.items()}
