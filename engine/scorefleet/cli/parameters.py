"""Parameters that several commands have."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import fields
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import typer

from scorefleet import presets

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
PlainFormatOption = Annotated[Format, typer.Option("--format")]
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
    typer.Option("--preset", metavar="NAME_OR_FILE", help=f"{', '.join(presets.names())} or a YAML file."),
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
ScoresOption = Annotated[
    list[str] | None, typer.Option("--score", metavar="SCORE", help="Repeatable. By default, the main ones.")
]
SystemsOption = Annotated[
    list[str] | None, typer.Option("--system", metavar="NAME_OR_GLOB", help="Repeatable. By default, all.")
]
MetadataOption = Annotated[
    str | None, typer.Option("--metadata", metavar="FILE", help="A table by id, with columns for --by and --group.")
]
SliceOption = Annotated[
    str | None,
    typer.Option("--by", metavar="COLUMN", help="Also score each value of a column, `normal` or chexbert-FINDING."),
]
BaselineOption = Annotated[str | None, typer.Option("--baseline", metavar="SYSTEM", help="By default, the first.")]
WatchOption = Annotated[bool, typer.Option("--watch", help="Keep models warm and score files as they appear.")]
IntervalOption = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Between the passes of --watch.")]
SourceOption = Annotated[str | None, typer.Option("--source", metavar="FILE", help="Sources, for COMET.")]

FOR_SCORING = ("unmatched", "drop_unreferenced", "several_references", "system_column", "metadata")
"""The reading options that mean nothing for one file without references."""


def with_options(*groups: type, hidden: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command's `**options` a flag for each field of these dataclasses.

    It gets those that the user gave, even with their default values, since a preset may have others.
    """
    options = {option.name: option for group in groups for option in fields(group)}

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *parameters, _ = signature.parameters.values()
        parameters.append(inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context))
        for name, option in options.items():
            flag: Any = typer.Option("--" + name.replace("_", "-"), hidden=name in hidden, **option.metadata)
            details = {"default": option.default, "annotation": Annotated[option.type, flag]}
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **details))

        @wraps(command)
        def with_flags(context: Any, **values: Any) -> None:
            left_out = {name for name in options if context.get_parameter_source(name).name == "DEFAULT"}
            command(**{name: value for name, value in values.items() if name not in left_out})

        with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate
