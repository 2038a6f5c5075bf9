"""What a language model is asked and what it answers, wherever it runs."""

from enum import Enum, auto
from typing import NamedTuple

Messages = list[dict[str, str]]
"""A chat, each message with its `role` and its `content`."""


class Ending(Enum):
    FINISHED = auto()
    CUT_OFF = auto()
    TOO_LONG = auto()
    """The prompt left no room for an answer."""


class Answer(NamedTuple):
    text: str
    ending: Ending
