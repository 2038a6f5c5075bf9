"""Greedy answers to many prompts at once.

Rows go through the model end to end, with no padding, and a finished row makes room for the next. The prefix that all
prompts share is read once. Each pass also checks a draft of each row's next tokens.
"""

import threading
from collections import abc, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from scorefleet.errors import ScorefleetError
from scorefleet.models.device import Device
from scorefleet.models.files import ModelFiles
from scorefleet.models.llm.answers import Ending
from scorefleet.models.llm.decoder import Decoder
from scorefleet.models.llm.drafts import Drafter
from scorefleet_kernels.neural.cached_attention import Span

MOST_ROWS = {"cuda": 256, "mps": 32, "cpu": 32}
_MOST_STEP_TOKENS = 4096
_LONGEST_DRAFT = 31
_HOST_CACHE_BYTES = 4 << 30
_GPU_SCRATCH_BYTES = 2 << 30
_GPU_CACHE_SHARE = 0.9
_TURN_SECONDS = 0.05


class Rules(NamedTuple):
    """What holds for all of a judge's prompts."""

    prefix: list[int]
    """The tokens that they begin with."""
    layout: list[int]
    """A sample of an answer, for the first drafts."""
    ends: set[int]
    is_settled: Callable[[list[int], int], bool]
    """Whether an answer, of whose tokens this many are new, need not go on."""
    usual_answer: int
    longest_answer: int
    longest_row: int
    """The prompt and the answer together."""


class Completion(NamedTuple):
    place: int
    """Of its prompt."""
    tokens: list[int]
    ending: Ending


@dataclass(eq=False)
class _Caller:
    rules: Rules
    finished: deque[Completion] = field(default_factory=deque)
    has_left: bool = False


@dataclass(eq=False)
class _Row:
    caller: _Caller
    place: int
    prompt: list[int]
    longest_answer: int
    room: int
    """How much of an answer its slots hold."""
    answer: list[int] = field(default_factory=list)
    slots: range = range(0)
    shared: int = 0
    cached: int = 0
    """How many of its tokens the model has read."""

    def unread(self) -> list[int]:
        return self.prompt[self.cached :] + self.answer[max(0, self.cached - len(self.prompt)) :]


class _Feed(NamedTuple):
    """What a row gives the model in one step."""

    row: _Row
    known: list[int]
    draft: list[int]
    is_answered: bool
    """False for a part of a prompt that has more to come."""


class Generator:
    """Threads may call it at once, and their prompts then share its steps. So no call's end leaves the device idle."""

    def __init__(self, device: Device, files: ModelFiles, precision: str) -> None:
        self._device = device
        self._decoder = Decoder(files, device.torch, precision)
        device.run(self._decoder.try_out)
        self._drafter = Drafter()
        self._turn = threading.Lock()
        self._waiting: deque[_Row] = deque()
        self._running: list[_Row] = []
        self._prefix: list[int] = []
        self._capacity = 0

    def generate(self, prompts: Sequence[list[int]], rules: Rules) -> abc.Generator[Completion | None, None, None]:
        """Each completion as it is finished, and None after each step, so that the caller can stop at any time."""
        rules = rules._replace(longest_row=min(rules.longest_row, self._decoder.positions or rules.longest_row))
        caller = _Caller(rules)
        for place, prompt in enumerate(prompts):
            longest = min(rules.longest_answer, rules.longest_row - len(prompt))
            if longest > 0:
                self._waiting.append(_Row(caller, place, prompt, longest, min(longest, rules.usual_answer)))
            else:
                caller.finished.append(Completion(place, [], Ending.TOO_LONG))
        try:
            for _ in prompts:
                while not caller.finished:
                    self._take_turn(caller)
                    yield None
                yield caller.finished.popleft()
        finally:
            caller.has_left = True

    def release(self) -> None:
        """Gives the cache's memory back, unless other calls are under way."""
        if not self._turn.acquire(timeout=_TURN_SECONDS):
            return
        try:
            if all(row.caller.has_left for row in [*self._waiting.copy(), *self._running]):
                self._running = []
                self._capacity = 0
                self._decoder.reserve(0)
                torch.cuda.empty_cache()
        finally:
            self._turn.release()

    def _take_turn(self, caller: _Caller) -> None:
        # A lock is not fair, so a thread that waited without end could hold finished rows for as long.
        if not self._turn.acquire(timeout=_TURN_SECONDS):
            return
        try:
            if not caller.finished:
                self._device.run(lambda: self._step(caller.rules))
        finally:
            self._turn.release()

    def _step(self, rules: Rules) -> None:
        """It changes no row until the model has answered, so that it can be run again if memory ran out."""
        if not self._capacity:
            self._reserve(rules)
        self._running = [row for row in self._running if not row.caller.has_left]
        self._admit()
        tokens: list[int] = []
        spans = []
        wanted: list[int] = []
        feeds = list(self._feeds())
        for row, known, draft, is_answered in feeds:
            tokens += known + draft
            spans.append(Span(row.cached, len(known) + len(draft), row.shared, row.slots.start))
            if is_answered:
                wanted += range(len(tokens) - len(draft) - 1, len(tokens))
        chosen = iter(self._decoder.choose(tokens, spans, wanted))
        for row, known, draft, is_answered in feeds:
            row.cached += len(known)
            if is_answered:
                self._extend(row, draft, [next(chosen) for _ in range(len(draft) + 1)])

    def _reserve(self, rules: Rules) -> None:
        affordable = _cache_bytes(self._device) // self._decoder.slot_bytes
        one_row = len(rules.prefix) + rules.longest_row
        capacity = min(affordable, MOST_ROWS[self._device.type] * one_row)
        if self._device.type != "cuda":
            capacity = max(capacity, one_row)  # The host gives a page only when it is first written.
        if capacity <= len(rules.prefix):
            raise _no_room()
        self._decoder.reserve(capacity)
        self._decoder.choose(rules.prefix or [0], [Span(0, max(1, len(rules.prefix)), 0, 0)], [])
        self._drafter.learn(rules.layout, len(rules.layout))
        self._prefix = rules.prefix
        self._capacity = capacity

    def _admit(self) -> None:
        while self._waiting and len(self._running) < MOST_ROWS[self._device.type]:
            row = self._waiting[0]
            if row.caller.has_left:
                self._waiting.popleft()
                continue
            row.cached = common_length(self._prefix, row.prompt[:-1])
            row.shared = row.cached if self._decoder.reads_prefix_in_place else 0
            row.slots = self._free_slots(len(row.prompt) + row.room - row.shared)
            if not row.slots and not self._running:
                raise _no_room()
            if not row.slots:
                return
            if not row.shared:
                self._decoder.copy_prefix(row.cached, row.slots.start)
            self._running.append(self._waiting.popleft())

    def _free_slots(self, count: int) -> range:
        """The first gap that is large enough, or none."""
        start = len(self._prefix)
        for taken in sorted((row.slots for row in self._running), key=lambda slots: slots.start):
            if taken.start - start >= count:
                break
            start = taken.stop
        return range(start, start + count) if start + count <= self._capacity else range(0)

    def _feeds(self) -> Iterator[_Feed]:
        """The oldest rows come first, so answers go on while newer rows' prompts take what is left of the budget."""
        budget = min(self._device.budget, _MOST_STEP_TOKENS)
        for row in self._running:
            unread = row.unread()
            if len(unread) > budget:
                yield _Feed(row, unread[:budget], [], is_answered=False)
                return
            most = min(_LONGEST_DRAFT, budget - len(unread), row.room - len(row.answer) - 1)
            draft = self._drafter.draft(row.answer, most)
            yield _Feed(row, unread, draft, is_answered=True)
            budget -= len(unread) + len(draft)
            if not budget:
                return

    def _extend(self, row: _Row, draft: list[int], chosen: list[int]) -> None:
        """The model's choices hold up to, and with, the first that differs from the draft."""
        rules = row.caller.rules
        accepted = common_length(draft, chosen)
        row.cached += accepted
        for count, token in enumerate(chosen[: accepted + 1]):
            if token in rules.ends:
                self._drafter.learn(row.answer, count)
                return self._finish(row, Ending.FINISHED)
            row.answer.append(token)
        self._drafter.learn(row.answer, accepted + 1)
        if rules.is_settled(row.answer, accepted + 1):
            self._finish(row, Ending.FINISHED)
        elif len(row.answer) == row.longest_answer:
            self._finish(row, Ending.CUT_OFF)
        elif len(row.answer) == row.room:
            # It is read again into more slots. That is rare, and cheaper than giving every row the most.
            row.room = min(2 * row.room, row.longest_answer)
            self._running.remove(row)
            self._waiting.appendleft(row)
        return None

    def _finish(self, row: _Row, ending: Ending) -> None:
        self._running.remove(row)
        row.caller.finished.append(Completion(row.place, row.answer, ending))


def common_length(first: list[int], second: list[int]) -> int:
    for place, (ours, theirs) in enumerate(zip(first, second, strict=False)):
        if ours != theirs:
            return place
    return min(len(first), len(second))


def _cache_bytes(device: Device) -> int:
    if device.type != "cuda":
        return _HOST_CACHE_BYTES
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(device.torch)
    return int(_GPU_CACHE_SHARE * free) - min(_GPU_SCRATCH_BYTES, free // 3)


def _no_room() -> ScorefleetError:
    return ScorefleetError("The GPU holds the judge, but not a verdict beside it. Free some memory, or give url=.")
