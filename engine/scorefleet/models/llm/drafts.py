"""Guesses at how an answer goes on, from the answers so far.

Over half of a verdict is headings and names that every verdict has. The model checks a guess in the pass that it would
make anyway, and keeps only the tokens that it would have chosen, so a guess changes no answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

# For each length of context, longest first: how many sightings' worth of doubt is held against what followed it.
_DOUBTS = {8: 0.1, 4: 0.3, 2: 1.0}
_LONGEST_CONTEXT = max(_DOUBTS)
_LEAST_CHANCE = 0.5
"""A wrong token costs as much arithmetic as a right one."""
_MOST_CONTEXTS = 200_000


@dataclass(slots=True)
class _Sequel:
    """The token that mostly follows a context, found by a majority vote that keeps one candidate."""

    token: int
    lead: int = 0
    hits: int = 0
    sightings: int = 0

    def vote(self, token: int) -> None:
        if token != self.token and not self.lead:
            self.token = token
            self.hits = 0
        self.lead += 1 if token == self.token else -1
        self.hits += token == self.token
        self.sightings += 1


class Drafter:
    def __init__(self) -> None:
        self._sequels: dict[tuple[int, ...], _Sequel] = {}

    def learn(self, tokens: Sequence[int], new: int) -> None:
        """From the last `new` of the tokens."""
        has_room = len(self._sequels) < _MOST_CONTEXTS
        for place in range(len(tokens) - new, len(tokens)):
            for length in _DOUBTS:
                context = tuple(tokens[max(0, place - length) : place])
                if has_room and context not in self._sequels:
                    self._sequels[context] = _Sequel(tokens[place])
                if sequel := self._sequels.get(context):
                    sequel.vote(tokens[place])

    def draft(self, tokens: Sequence[int], most: int) -> list[int]:
        recent = list(tokens[-_LONGEST_CONTEXT:])
        known = len(recent)
        chance = 1.0
        while len(recent) - known < most:
            token, its_chance = self._guess(recent)
            chance *= its_chance
            if chance < _LEAST_CHANCE:
                break
            recent.append(token)
        return recent[known:]

    def _guess(self, recent: list[int]) -> tuple[int, float]:
        for length, doubt in _DOUBTS.items():
            if sequel := self._sequels.get(tuple(recent[-length:])):
                return sequel.token, sequel.hits / (sequel.sightings + doubt)
        return 0, 0.0
