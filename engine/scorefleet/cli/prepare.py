"""`scorefleet prepare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scorefleet.cli import output
from scorefleet.inputs.options import ReadOptions
from scorefleet.report.formats import to_table

prepare = typer.Typer(no_args_is_help=True, help="Prepare a data set as a paper did.", rich_markup_mode=None)


class Views(StrEnum):
    exactly = "exactly-one"
    at_least = "at-least-one"


class Tokenizer(StrEnum):
    words = "words"
    punctuation = "punctuation"


class Sentences(StrEnum):
    stops = "stops"
    punkt = "punkt"


@prepare.command("iu-rr")
@output.with_results_apart
def iu_rr(
    reports: Annotated[Path, typer.Argument(help="indiana_reports.csv, or Open-i's folder or archive of XML.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="Gets train.parquet and test.parquet.")],
    projections: Annotated[Path | None, typer.Argument(help="indiana_projections.csv.")] = None,
    views: Annotated[Views, typer.Option(help="Frontal and lateral images that a study needs.")] = Views.exactly,
    seed: Annotated[int, typer.Option(help="For the 80/20 split.")] = 0,
    test_ids: Annotated[Path | None, typer.Option(help="The test split, an id a line, in place of a seed.")] = None,
    min_count: Annotated[int, typer.Option(min=1, help="A word seen less often in train becomes <unk>.")] = 3,
    tokenizer: Annotated[Tokenizer, typer.Option(help="Whether punctuation marks are tokens too.")] = Tokenizer.words,
    sentences: Annotated[Sentences, typer.Option(help="Where sentences end.")] = Sentences.stops,
    encoding: Annotated[str, typer.Option(help="Of the CSV files.")] = "utf-8",
) -> None:
    """Filter, split and tag the IU X-ray collection for --preset iu-rr (Yuan et al. 2019)."""
    from scorefleet.datasets import iu_collection, iu_rr
    from scorefleet.text.tagging import Tagger

    studies = iu_collection.read_studies(reports, projections, ReadOptions(encoding=encoding))
    chosen = iu_collection.read_ids(test_ids, {study.id for study in studies}) if test_ids else None
    tagger = Tagger(tokenizer.value, sentences.value)
    steps = iu_rr.prepare(studies, out, tagger, views is Views.exactly, seed, chosen, min_count)
    rows = [[step, f"{count:,}", f"{paper:,}" if paper else ""] for step, count, paper in steps]
    output.write(to_table([["step", "count", "paper"], *rows]))


class Collection(StrEnum):
    iu_xray = "iu-xray"
    mimic_cxr = "mimic-cxr"


@prepare.command("r2gen")
@output.with_results_apart
def r2gen(
    annotations: Annotated[Path, typer.Argument(help="R2Gen's annotation.json.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="Gets train, val and test.parquet.")],
    collection: Annotated[Collection | None, typer.Option(help="By default, the one that the ids are of.")] = None,
    min_count: Annotated[int | None, typer.Option(min=1, help="R2Gen's --threshold: 3, or 10 for MIMIC-CXR.")] = None,
    max_length: Annotated[int | None, typer.Option(min=2, help="Its --max_seq_length: 60, or 100.")] = None,
) -> None:
    """Clean and cut the references of IU X-ray or MIMIC-CXR as R2Gen's code does, for --preset r2gen."""
    from scorefleet.datasets.r2gen import prepare

    settings, counts = prepare(annotations, out, collection.value if collection else None, min_count, max_length)
    rows = [["--min-count", str(settings.min_count)], ["--max-length", str(settings.max_length)]]
    rows += [[name, f"{count:,}"] for name, count in counts.items()]
    output.write(to_table([[settings.collection, ""], *rows]))
