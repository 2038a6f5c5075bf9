"""Parameters that several commands have."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from enum import StrEnum
from typing import Annotated, Any

import typer

Command = Callable[..., None]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


FormatOption = Annotated[
    Format, typer.Option("--format", help="json and csv have every score, the rest the main ones.")
]
MetricOption = Annotated[
    list[str] | None,
    typer.Option("--metric", "-m", metavar="NAME[:KEY=VALUE,...]", help="Repeatable. See `scorefleet metrics`."),
]
ReferenceOption = Annotated[
    list[str] | None,
    typer.Option("--reference", "-r", metavar="FILE", help="Repeat it for several references a row."),
]
SourceOption = Annotated[str | None, typer.Option("--source", metavar="FILE", help="Sources, for COMET.")]


def with_options(*groups: type) -> Callable[[Command], Command]:
    """Gives a command's `**options` a flag for each field of these dataclasses."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *parameters, _ = signature.parameters.values()
        for option in (option for group in groups for option in fields(group)):
            flag: Any = typer.Option("--" + option.name.replace("_", "-"), **option.metadata)
            details = {"default": option.default, "annotation": Annotated[option.type, flag]}
            parameters.append(inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, **details))
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
