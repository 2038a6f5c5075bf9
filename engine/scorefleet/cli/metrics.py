"""`scorefleet metrics`."""

from dataclasses import MISSING
from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.errors import InputError
from scorefleet.metrics.registry import all_metrics, metric_class
from scorefleet.metrics.spec import accepted, written


def metrics(names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None) -> None:
    """List the metrics and their options."""
    for name in names or all_metrics():
        try:
            output.write(_described(name) + "\n")
        except InputError as error:
            if names:
                raise
            output.write(f"{name}: unusable. {error}\n")


def _described(name: str) -> str:
    metric = metric_class(name)
    lines = [f"{name}: {str(metric.__doc__).strip().splitlines()[0]}"]
    for option in metric.option_fields():
        default = getattr(metric, "default_tokenizer", option.default) if option.name == "tokenize" else option.default
        shown = "" if default in (None, MISSING) else f" [{written(default)}]"
        lines.append(f"    {option.name}: {accepted(metric, option)}{shown}")
    return "\n".join(lines)
