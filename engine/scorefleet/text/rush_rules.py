"""Compiles PyRuSH's rules into the automaton that the sentence kernel runs.

A rule is a row of characters. A backslash starts a class, `+` repeats what is before it, and brackets enclose the mark.
PyRuSH walks a tree of the rules' raw characters, and this keeps what follows from that: `+` takes one character or as
many as it can and nothing between, and a backslash or a plus in a text can match the one in a rule.
"""

import csv
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from scorefleet_kernels.lexical.sentences import BEGIN, BLANK, END, FINAL, MOST, SPACE, TARGET, USUAL_STATE, Automaton
from scorefleet_kernels.ragged import bounds_from

_KINDS = {"stbegin": BEGIN, "stend": END}
_MOST_REPEATS = 50
_MOST_CLASSES = 255
_CLASSES = {
    "s": lambda character: character in " \t\xa0",
    "n": lambda character: character in "\n\r",
    "d": str.isdigit,
    "C": str.isupper,
    "c": str.islower,
    "p": lambda character: character in string.punctuation,
    "a": lambda character: not character.isspace(),
    "u": lambda character: character > "~" and character != "\xa0",
    "w": lambda character: character > "~" or character.isspace(),
}
_ESCAPED = "()\\"
_AT_END = "end"
_ANYWHERE = "any"
# With ASCII and the rules' own characters, these have every combination of classes and traits that there is.
_OTHERS = "\xa0\u2003éÉ²中§Ⓐⓐ"


@dataclass(eq=False)
class _Node:
    children: dict[str, "_Node"] = field(default_factory=dict)
    mark: int | None = None


class _State(NamedTuple):
    node: _Node
    repeats: str | None
    """What a `+` here would repeat: a character, or a backslash and a class's letter."""
    is_first: bool = False


class _Move(NamedTuple):
    takes: str
    """A character, a backslash and a class's letter, _AT_END or _ANYWHERE."""
    target: _State | int
    """A state, or a mark."""
    most: int = 0
    opens: bool = False
    closes: bool = False


class Rules:
    def __init__(self, table: str) -> None:
        """`table` has a rule, its score and its kind on each line. An odd score makes a mark that only cancels."""
        root = _Node()
        self._literals: set[str] = set()
        for row in csv.reader(table.splitlines(), delimiter="\t"):
            if len(row) >= 3 and not row[0].startswith(("#", "@")):
                node = root
                for character in row[0]:
                    node = node.children.setdefault(character, _Node())
                node.mark = 2 * _KINDS[row[2].strip()] + int(row[1]) % 2
                self._literals.update(row[0])
        characters = sorted({*map(chr, range(128)), *_OTHERS, *self._literals})
        examples = {self._likeness(character): character for character in characters}
        if not self._literals or len(examples) > _MOST_CLASSES:
            raise ValueError("there are no rules, or they have too many different characters")
        self._numbers = {likeness: number for number, likeness in enumerate(examples)}
        self.automaton = _automaton(root, list(examples.values()))
        self.ascii_classes = np.array([self.class_of(chr(point)) for point in range(128)], np.uint8)

    def class_of(self, character: str) -> int:
        return self._numbers[self._likeness(character)]

    def _likeness(self, character: str) -> object:
        """Equal for characters that no rule tells apart."""
        if character in self._literals:
            return character
        return _traits(character), *(test(character) for test in _CLASSES.values())


def _traits(character: str) -> int:
    is_final = character.isalnum() or character in '.!?)]"'
    return SPACE * character.isspace() + BLANK * (character == " ") + FINAL * is_final


def _moves(state: _State) -> Iterator[_Move]:
    """Before the end of a text, in the order that PyRuSH tries them."""
    children = state.node.children
    for letter, child in children["\\"].children.items() if "\\" in children else ():
        if letter in _CLASSES:
            yield _Move("\\" + letter, _State(child, "\\" + letter), 1)
        elif letter in _ESCAPED:
            yield _Move(letter, _State(child, None), 1)
        elif letter == "b" and state.is_first:
            yield from _moves(_State(child, None))
    if "(" in children and state.repeats != "\\":
        yield from (move._replace(opens=True) for move in _moves(_State(children["("], "(")))
    if ")" in children and state.repeats != "\\":
        yield from (move._replace(closes=True) for move in _moves(_State(children[")"], ")")))
    if state.node.mark is not None:
        yield _Move(_ANYWHERE, state.node.mark)
    for character, child in children.items():
        if character not in "()":
            yield _Move(character, _State(child, character), 1)
    if "+" in children:
        after = _State(children["+"], "+")
        yield from _moves(after)
        if state.repeats:
            yield _Move(state.repeats, after, _MOST_REPEATS)


def _last_moves(node: _Node, closes: bool = False) -> list[_Move]:
    """At the end of a text, where PyRuSH tries only the first that is there."""
    if node.mark is not None:
        return [_Move(_AT_END, node.mark, closes=closes)]
    if ending := _escaped(node, "e"):
        return _last_moves(ending, closes)
    if closed := node.children.get(")"):
        if closed.mark is not None:
            return _last_moves(closed, True)
        return _last_moves(closed.children["\\"], True) if _escaped(closed, "e") else []
    return _last_moves(node.children["+"], closes) if "+" in node.children else []


def _escaped(node: _Node, letter: str) -> _Node | None:
    return node.children["\\"].children.get(letter) if "\\" in node.children else None


def _members(takes: str, examples: list[str]) -> list[bool]:
    """For each class, and then for the end of a text, whether a move takes it."""
    if takes in (_AT_END, _ANYWHERE):
        return [takes == _ANYWHERE] * len(examples) + [takes == _AT_END]
    test = _CLASSES[takes[1]] if len(takes) == 2 else takes.__eq__
    return [*map(test, examples), False]


def _automaton(root: _Node, examples: list[str]) -> Automaton:
    states = [_State(root, None, is_first=True), _State(root, None)]
    numbers = {state: number for number, state in enumerate(states)}
    sets: dict[str, int] = {}
    rows = []
    for source, state in enumerate(states):  # It grows as it is read.
        for takes, target, *rest in reversed([*_moves(state), *_last_moves(state.node)]):
            if isinstance(target, _State):
                if target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
                target = numbers[target]
            rows.append((source, sets.setdefault(takes, len(sets)), target, *rest))
    table = np.array(rows, np.int32)
    sources, taken, moves = table[:, 0], table[:, 1], table[:, 2:]
    members = np.array([_members(takes, examples) for takes in sets])
    classes = members.shape[1]

    # A copy of each move for each class that it takes.
    copies, class_of_copy = np.nonzero(members[taken])
    cells = sources[copies] * classes + class_of_copy
    copies = copies[np.argsort(cells, kind="stable")]
    counts = np.bincount(cells, minlength=len(states) * classes)
    bounds = bounds_from(counts).astype(np.int32)
    return Automaton(
        moves=moves[copies],
        bounds=bounds,
        repeated=taken[copies],
        members=members,
        openings=_openings(moves[copies], bounds, members[taken[copies]]),
        traits=np.array([*map(_traits, examples), 0], np.uint8),
        depth=len(table) + 1,
    )


def _openings(moves: np.ndarray, bounds: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Which three classes a match can start with. Most places in a text are passed over on that alone."""
    classes = members.shape[1]
    has_moves = np.diff(bounds).reshape(-1, classes) > 0
    openings = np.zeros((classes,) * 3, np.bool_)

    def moves_of(state: int, taken: int) -> range:
        return range(*bounds[state * classes + taken :][:2])

    for first, second in product(range(classes), repeat=2):
        for move in moves_of(USUAL_STATE, first):
            if moves[move, MOST] != 1:
                openings[first] = True
                continue
            for following in moves_of(moves[move, TARGET], second):
                target, most = moves[following, [TARGET, MOST]]
                openings[first, second] |= has_moves[target] if most else True
                if most > 1:
                    openings[first, second] |= members[following]
    return openings
