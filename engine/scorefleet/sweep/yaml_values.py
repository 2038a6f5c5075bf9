"""YAML whose values know their lines, and are read as the type that their key asks for.

YAML's own guesses would make `ray: off` false, `split: 010` eight, and a repeated key a silent replacement.
"""

import difflib
import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, get_args

import yaml

from scorefleet.errors import InputError
from scorefleet.report.formats import printable

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
# Anything else may be a report, in a file that was given by mistake, and is not quoted.
_LOOKS_LIKE_A_KEY = r"[\w-]{1,32}"
# By what PyYAML says of the problem, or of what it was reading.
_SYNTAX_FIXES = {
    "alias": 'Put a value that starts with * in quotes, such as "*/val.jsonl".',
    "'\\t'": "Indent with spaces, and not with tabs.",
    "escape": "Write a path with / in place of \\, or put it in single quotes.",
    "mapping values": "Check the indentation, and put a value that holds `: ` in quotes.",
    "flow": "Close each [ and {, and put a value inside them in quotes if it holds any of , ? [ ] { }.",
    "quoted scalar": "Close the quotation marks.",
    "single document": "Remove the `---`: a file holds one job.",
}


@dataclass(frozen=True)
class Value:
    file: str
    key: str
    line: int
    node: yaml.Node

    def error(self, message: str) -> InputError:
        return InputError(f"{self.file}, line {self.line}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this line to a refusal from code that knows the key as a flag."""
        try:
            yield
        except InputError as error:
            message = re.sub(r"(?<![\w-])--([a-z][a-z-]*)", lambda flag: flag[1].replace("-", "_"), str(error))
            raise self.error(message) from None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_null(self) -> bool:
        """Whether it says `null` or `~`. A key with nothing after it is more likely a slip."""
        return self.node.tag == _NULL and self.node.value != ""

    @property
    def truth(self) -> bool | None:
        """What it says, if it is a word such as `true` or `off` without quotes."""
        is_plain = isinstance(self.node, yaml.ScalarNode) and not self.node.style
        return _TRUTHS.get(self.node.value.lower()) if is_plain else None

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            found = "a mapping" if self.is_mapping else "a list"
            raise self.error(
                f"{self.key} takes one value, and not {found}. Put it in quotes if it holds any of : [ {{."
            )
        if self.node.tag == _NULL or not self.node.value.strip():
            raise self.error(f"{self.key} has no value. Give it one, or remove the key.")
        if "\0" in self.node.value:
            raise self.error(f"{self.key} holds a null character. {_SYNTAX_FIXES['escape']}")
        return str(self.node.value).rstrip("\n")

    def typed(self, annotation: Any) -> Any:
        """As a bool, an int, a float or a str, any of which may be optional."""
        kind, *_ = get_args(annotation) or [annotation]
        text = self.text()
        if kind is bool:
            if text.lower() not in _TRUTHS:
                raise self.error(f"{self.key} takes true or false.")
            return _TRUTHS[text.lower()]
        if kind not in (int, float):
            return text
        try:
            number = kind(text)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise self.error(f"{self.key} takes {'a whole number' if kind is int else 'a number'}, such as 4.")
        return number

    def items(self) -> list["Value"]:
        """One value stands for a list of it."""
        if not isinstance(self.node, yaml.SequenceNode):
            return [self]
        return [Value(self.file, self.key, node.start_mark.line + 1, node) for node in self.node.value]

    def named(self) -> dict[str, "Value"]:
        """A mapping whose keys are the user's own names."""
        if not self.is_mapping:
            raise self.error(f"{self.key} must hold lines of `key: value`, with a space after each colon.")
        merged: dict[str, Value] = {}
        own: dict[str, Value] = {}
        for key, node in self.node.value:
            line = key.start_mark.line + 1
            name = Value(self.file, "a key", line, key).text()
            value = Value(self.file, printable(name), line, node)
            if key.tag == _MERGE:
                for item in value.items():
                    merged = item.named() | merged
            else:
                _add_once(own, name, value)
        return merged | own

    def fields(self, keys: Collection[str], elsewhere: dict[str, str] | None = None) -> dict[str, "Value"]:
        """A mapping of these keys, spelt with `_` or `-`. `elsewhere` says what to do about some others."""
        fields: dict[str, Value] = {}
        for name, value in self.named().items():
            key = name.lstrip("-").replace("-", "_")
            if key not in keys:
                raise value.error(_unknown(name, key, keys, elsewhere or {}))
            _add_once(fields, key, value)
        return fields


def _add_once(values: dict[str, Value], key: str, value: Value) -> None:
    if key in values:
        name = key if re.fullmatch(_LOOKS_LIKE_A_KEY, key) else "this key"
        raise value.error(f"{name} is already on line {values[key].line}. Give it once.")
    values[key] = value


def _unknown(name: str, key: str, keys: Collection[str], elsewhere: dict[str, str]) -> str:
    if key in elsewhere:
        return f"{name} is no key here. {elsewhere[key]}"
    if key.partition(":")[0] in keys:
        return f"put a space after the colon of {key.partition(':')[0]}."
    shown = name if re.fullmatch(_LOOKS_LIKE_A_KEY, name) else "this"
    nearest = difflib.get_close_matches(key.lower(), [*keys, *elsewhere], 1)
    if not nearest:
        return f"{shown} is no key here. The keys are {', '.join(keys)}."
    return f"{shown} is no key here. Did you mean {nearest[0]}? {elsewhere.get(nearest[0], '')}".rstrip()


def parse(data: bytes, file: str) -> Value:
    """It builds no objects, so a tag can run nothing."""
    try:
        node = yaml.compose(data, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        # An open bracket or quotation mark is found out only lines later.
        is_left_open = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
        mark = (error.context_mark if is_left_open else None) or error.problem_mark
        fixes = (fix for sign, fix in _SYNTAX_FIXES.items() if sign in f"{error.context} {error.problem}")
        fix = next(fixes, "Check the indentation, and that each key has a colon and a space after it.")
        raise InputError(f"{file}, line {mark.line + 1 if mark else 1}: this is not valid YAML. {fix}") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not text in UTF-8. Save it as that.") from None
    if node is None:
        raise InputError(f"{file} is empty. A job needs at least `out` and `test_sets`.")
    return Value(file, "a job file", node.start_mark.line + 1, node)
