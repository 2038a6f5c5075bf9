"""From what a trainer passes to a reward, to texts."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from scorefleet.columns import column_of
from scorefleet.errors import InputError
from scorefleet.inputs.cells import MAX_CHARACTERS
from scorefleet_kernels.lexical.texts import Texts


def text_of(completion: Any) -> str:
    """A string, a chat message, or a conversation, whose last words from the assistant count."""
    if isinstance(completion, str):
        return completion
    if completion is None:
        return ""
    messages = [completion] if isinstance(completion, Mapping) else completion
    if not isinstance(messages, list | tuple) or not all(isinstance(message, Mapping) for message in messages):
        raise InputError(
            f"A completion is a string or a list of chat messages, and this is another {type(completion).__name__}. "
            "Decode token ids first."
        )
    own = (message for message in reversed(messages) if message.get("role", "assistant") in ("assistant", "model"))
    return next(filter(str.strip, map(_content_of, own)), "")


def _content_of(message: Mapping[str, Any]) -> str:
    """Tool calls, images and thoughts have other keys or types, and are left out."""
    content = message.get("content")
    if not isinstance(content, list | tuple):
        return content if isinstance(content, str) else ""
    parts = (
        part.get("text") if isinstance(part, Mapping) and part.get("type", "text") == "text" else part
        for part in content
    )
    return "\n".join(part for part in parts if isinstance(part, str))


def scorable_column(texts: Iterable[str]) -> pa.Array:
    return column_of(Texts.of_strings(map(scorable, texts)))


def scorable(text: str) -> str:
    """Cut to the length that `score` takes, with `?` for what is not Unicode."""
    text = text[:MAX_CHARACTERS]
    return text if text.isascii() else text.encode(errors="replace").decode()


def references_of(cell: Any) -> list[str]:
    """A row's references, from a string, a list of strings or chat messages. A null has none."""
    if isinstance(cell, str):
        texts = [cell]
    elif cell is None or (isinstance(cell, float) and np.isnan(cell)):
        texts = []
    elif not isinstance(cell, Mapping | list | tuple | np.ndarray):
        raise InputError(f"A reference is a string, a list of strings or chat messages, not a {type(cell).__name__}.")
    elif isinstance(cell, Mapping) or (len(cell) and isinstance(cell[0], Mapping)):
        texts = [_reference_in(cell)]
    else:
        texts = [text for item in cell for text in references_of(item)]
        if len(cell) > 1:  # As `score` reads them, blanks only pad a list.
            texts = list(filter(str.strip, texts))
    for text in texts:
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"A reference has {len(text):,} characters. Cut it to {MAX_CHARACTERS:,} or fewer.")
    return texts


def _reference_in(messages: Any) -> str:
    if not (text := text_of(messages if isinstance(messages, Mapping) else list(messages))):
        raise InputError("A reference holds records, and none is an assistant's message with content. Give its text.")
    return text
