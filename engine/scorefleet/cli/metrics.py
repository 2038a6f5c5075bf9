"""`scorefleet metrics`."""

from typing import Annotated

import typer

from scorefleet.metrics.registry import accepted, all_metrics, metric_class, written


def metrics(names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None) -> None:
    """List the metrics and their options."""
    for metric in [metric_class(name) for name in names or all_metrics()]:
        print(f"{metric.name}: {str(metric.__doc__).splitlines()[0]}")
        for option in metric.option_fields():
            default = getattr(metric, "default_tokenizer", None) if option.name == "tokenize" else option.default
            print(f"    {option.name}: {accepted(option)}" + ("" if default is None else f" [{written(default)}]"))
