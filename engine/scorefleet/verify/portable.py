"""A function as source that runs in another Python, which need not have scorefleet."""

import ast
import dis
import inspect
import textwrap
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any


def source_of(function: Callable[..., Any]) -> str:
    """With the functions of ours that it names, however deep, and their constants and imports."""
    values: dict[str, Any] = {}
    statements = ["from __future__ import annotations"]

    def add_function(function: Any) -> None:
        definition = _bare_definition(function)
        statements.append(ast.unparse(definition))
        for name in _globals_of(function.__code__):
            if name in function.__globals__:  # Else it is built in.
                add(name, function.__globals__[name])

    def add(name: str, value: Any) -> None:
        if name in values:
            assert values[name] == value, f"two modules' {name} are used"
            return
        values[name] = value
        if isinstance(value, FunctionType) and value.__module__.startswith("scorefleet"):
            add_function(value)
        else:
            statements.append(_statement(name, value))

    add_function(function)
    return "\n".join(statements)


def _bare_definition(function: Any) -> ast.stmt:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    return definition


def _globals_of(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _globals_of(inner)


def _statement(name: str, value: Any) -> str:
    if isinstance(value, ModuleType):
        return f"import {value.__name__} as {name}"
    if callable(value):
        assert not value.__module__.startswith("scorefleet"), f"{name} is not a plain function"
        return f"from {value.__module__} import {value.__name__} as {name}"
    assert ast.literal_eval(repr(value)) == value
    return f"{name} = {value!r}"
