"""Parameters that several commands have."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, fields
from enum import StrEnum
from functools import wraps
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
PresetOption = Annotated[
    str | None,
    typer.Option("--preset", metavar="NAME_OR_FILE", help="iu-rr, r2gen, rexgradient, rexrank or a YAML file."),
]
ChangeOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="METRIC:KEY=VALUE,...", help="Set options of a preset's metric, such as its model."),
]
CleanOption = Annotated[
    list[str] | None,
    typer.Option("--clean", metavar="STEP", help="Repeatable: reasoning, tags, sentence-marks, bpe, none and more."),
]
TestSetOption = Annotated[
    str | None,
    typer.Option("--test-set", metavar="NAME", help="By default, after the references' file, split and section."),
]
ChosenTestSetOption = Annotated[
    str | None, typer.Option("--test-set", metavar="NAME", help="One test set of the run. By default, each.")
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN_DIR", help="A directory that `score` or `sweep` wrote.")]
GroupOption = Annotated[
    str | None, typer.Option("--group", metavar="COLUMN", help="Resample by this column, such as the patient.")
]
ByOption = Annotated[str | None, typer.Option("--by", metavar="COLUMN", help="Also score each value of this column.")]
BaselineOption = Annotated[str | None, typer.Option("--baseline", metavar="SYSTEM", help="By default, the first.")]
WatchOption = Annotated[bool, typer.Option("--watch", help="Keep models warm and score files as they appear.")]
IntervalOption = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Between the passes of --watch.")]
SourceOption = Annotated[str | None, typer.Option("--source", metavar="FILE", help="Sources, for COMET.")]


def with_options(*groups: type) -> Callable[[Command], Command]:
    """Gives a command's `**options` a flag for each field of these dataclasses. It gets those that were changed."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        defaults = {}
        *parameters, _ = signature.parameters.values()
        for option in (option for group in groups for option in fields(group)):
            flag: Any = typer.Option("--" + option.name.replace("_", "-"), **option.metadata)
            details = {"default": option.default, "annotation": Annotated[option.type, flag]}
            parameters.append(inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, **details))
            defaults[option.name] = option.default

        @wraps(command)
        def with_flags(**given: Any) -> None:
            command(**{name: value for name, value in given.items() if value != defaults.get(name, MISSING)})

        with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate
