"""Large files whose rows line up. Any process that reaches them can make a corpus of any range of their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from scorefleet.errors import InputError
from scorefleet.hashing import BLOCK_ROWS, MOST_ROWS_HASHED_WHOLE
from scorefleet.inputs.assemble import join_references
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.load import Opener, checked_corpus, prediction_roles
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import is_path
from scorefleet.inputs.read import Rows
from scorefleet.inputs.spans import Extent, extent_of, read_steps
from scorefleet.inputs.systems import are_files, by_name, several

MOST_SYSTEMS = 64
"""A worker holds a step of each."""


class CannotStream(Exception):
    """The inputs must be read whole. The message says why, and follows a "since"."""


class Step(NamedTuple):
    rows: range
    inputs: list[Rows]
    """As they were read, in the order of `FilesInStep.inputs`."""
    corpus: Corpus


class Input(NamedTuple):
    role: str
    """reference, source or prediction."""
    extent: Extent
    names: list[str]
    metadata: dict[str, str]
    system: str = ""


@dataclass(frozen=True)
class FilesInStep:
    """Plain data, with no text. That the rows do line up is known only once all have been read."""

    inputs: list[Input]
    options: ReadOptions
    references_optional: bool
    given_names: frozenset[str]

    @property
    def rows(self) -> int:
        return self.inputs[0].extent.rows

    @property
    def systems(self) -> list[str]:
        return [each.system for each in self.inputs if each.system]

    def part(self, rows: range) -> Self:
        """Enough to read these rows."""
        return replace(self, inputs=[each._replace(extent=each.extent.part(rows)) for each in self.inputs])

    def steps(self, rows: range, size: int = BLOCK_ROWS) -> Iterator[Step]:
        # No row may be left out, and none may be looked for beyond its step.
        strict = replace(self.options, unmatched="refuse", drop_unreferenced=False)
        readers = [read_steps(each.extent, rows, size) for each in self.inputs]
        for start, *read in zip(range(0, len(rows), size), *readers, strict=True):
            for own, each in zip(read, self.inputs, strict=True):
                own.names = each.names
                own.metadata = each.metadata
            step = rows[start : start + size]
            try:
                corpus = self.corpus_of(read, strict)
            except InputError:
                raise CannotStream(f"{rows_named(step)} of the files do not line up, or need a closer look") from None
            yield Step(step, read, corpus)

    def corpus_of(self, read: list[Rows], options: ReadOptions) -> Corpus:
        pairs = list(zip(self.inputs, read, strict=True))
        references = [rows for each, rows in pairs if each.role == "reference"]
        source = next((rows for each, rows in pairs if each.role == "source"), None)
        systems = {each.system: rows for each, rows in pairs if each.system}
        joined = join_references(references, source, options, self.references_optional)
        corpus = checked_corpus(joined, systems, options)
        return replace(corpus, given_names=self.given_names)


def rows_named(rows: range) -> str:
    return f"rows {rows.start + 1:,} to {rows.stop:,}"


def files_in_step(
    predictions: Any, references: Any, sources: Any, opener: Opener, references_optional: bool
) -> FilesInStep:
    """Raises CannotStream. What it has opened stays in `opener`, so that nothing is read or decided twice."""
    options = opener.options
    reference_files = [] if references is None else several(references, "references")
    source_files = [] if sources is None else [sources]
    if not (all(map(is_path, reference_files + source_files)) and are_files(predictions)):
        raise CannotStream("the inputs are not all files")
    if options.split or options.system_column or options.metadata:
        raise CannotStream("--split, --system-column and --metadata need all the rows at once")

    inputs: list[Input] = []

    def add(given: Any, roles: Sequence[str], system: str = "", **choices: bool) -> None:
        table, plan = opener.open_and_keep(given, roles, **choices)
        extent = extent_of(table, plan, MOST_ROWS_HASHED_WHOLE + 1)
        if extent is None:
            raise CannotStream(f"{table.name} has at most {MOST_ROWS_HASHED_WHOLE:,} rows, or cannot be read in parts")
        if inputs and extent.rows != inputs[0].extent.rows:
            raise CannotStream(f"{table.name} and {inputs[0].extent.name} differ in length")
        inputs.append(Input(roles[0], extent, table.names, table.metadata(), system))

    for given in reference_files:
        add(given, ("reference",), alone=len(reference_files) == 1)
    for given in source_files:
        add(given, ("source",))
    systems, given_names = by_name(predictions, None)
    if len(systems) > MOST_SYSTEMS:
        raise CannotStream(f"there are over {MOST_SYSTEMS} systems")
    for system, given in systems.items():
        add(given, prediction_roles(bool(reference_files)), system, references_optional=references_optional)
    return FilesInStep(inputs, options, references_optional, frozenset(given_names))
