"""Line-aligned text. A line ends at LF alone, and a blank line is an empty text."""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.columns import TEXT_LISTS
from scorefleet.errors import InputError
from scorefleet.inputs.blocks import as_one_text, line_ends
from scorefleet.inputs.formats.reader import Batch, Counted, TextReader
from scorefleet.inputs.names import SECTIONS, kind_of
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.plan import UNNAMED, Layout

log = logging.getLogger(__name__)


class LinesReader(TextReader):
    """Its layout says whether `tabs` part a line into several references."""

    def find_layout(self, options: ReadOptions, roles: Sequence[str]) -> Layout:
        role = roles[0] if roles else "prediction"
        tabs = role == "reference" and options.several_references
        if not options.plain_lines:
            _check_is_lines(self._text.head(), self.name, role)
            if not tabs:
                self._check_tabs(role)
        return {"tabs": tabs}

    def names(self) -> list[str]:
        return [UNNAMED]

    def counted(self) -> list[Counted]:
        """The last byte of a block ends a line, whatever it is."""
        return [
            Counted(start, stop, 1 + line_ends(self._text.block(start, stop)[:-1])) for start, stop in self.partitions()
        ]

    def batches(self, wanted: list[str], start: int, stop: int) -> Iterator[Batch]:
        lines = lines_of(self._text.block(start, stop))
        yield [pc.split_pattern(lines, "\t").cast(TEXT_LISTS) if self.layout["tabs"] else lines]

    def _check_tabs(self, role: str) -> None:
        if not any((np.asarray(self._text.block(*span)) == ord("\t")).any() for span in self.partitions()):
            return
        rows = parted = 0
        for span in self.partitions():
            lines = lines_of(self._text.block(*span))
            rows += len(lines)
            parted += pc.match_substring_regex(lines, r"\S *\t\s*\S").true_count
        found = f"{self.name} has a tab between texts in {parted:,} of its {rows:,} lines"
        several = "Give --several-references if tabs part references"
        if 2 * parted > rows:
            fix = several if role == "reference" else f"If it is a table, {_as_table(role)}"
            raise InputError(f"{found}. {fix}, or --plain-lines if each line is one text.")
        if parted and role == "reference":
            log.warning("%s, and each is read as one reference. %s.", found, several)


def lines_of(block: memoryview) -> pa.Array:
    unended = block[:-1] if block[-1] == ord("\n") else block
    return pc.ascii_rtrim(pc.split_pattern(as_one_text(unended), "\n").flatten(), "\r")


def start_with_ids(rows: Sequence[str], marks: str) -> bool:
    """Whether every row is one word and a delimiter, then the rest."""
    rows = [row for row in rows if row.strip()]
    return len(rows) > 1 and all(re.match(rf"[!-~]+[{marks}]", row) for row in rows)


def _as_table(role: str) -> str:
    return f"give it the suffix .tsv and its columns by number, as in --id-column 1 --{role}-column 2"


def _check_is_lines(start: str, name: str, role: str) -> None:
    if "\n" not in start and "\r" in start.rstrip():
        raise InputError(f"{name} ends its lines with CR alone. Save it with LF or CRLF.")
    if re.search(r"^H-\d+\t-?(\d|inf)", start, re.MULTILINE):
        hypotheses = "D" if re.search(r"^D-\d+\t", start, re.MULTILINE) else "H"
        raise InputError(
            f"{name} is the output of fairseq-generate. Take the texts out of it first: "
            f"`grep ^{hypotheses}- FILE | sort -V | cut -f3 > predictions.txt` and "
            "`grep ^T- FILE | sort -V | cut -f2 > references.txt`."
        )
    lines = start.split("\n")
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*"[^\n]*"\s*,\s*"', "\n".join(lines[:4])):
        found = "it looks like JSON. Give it the suffix .json (or --input-format json, for standard input)"
    elif _is_header(lines[0]):
        found = "line 1 looks like a header. Give it the suffix .csv (or --input-format csv, for standard input)"
    elif start_with_ids(lines, "\t"):
        found = f"each line starts with an id and a tab. If it is a table, {_as_table(role)}"
    else:
        return
    raise InputError(f"{name} is read as a text a line, but {found}, or --plain-lines if each line is a text.")


def _is_header(line: str) -> bool:
    cells = [cell.strip('"\r') for cell in re.split("[,;\t|]", line)]
    kinds = set(map(kind_of, cells)) - {None}
    if len(cells) == 1:
        return bool(kinds & {"prediction", "reference", "text", *SECTIONS})
    return "id" in kinds or len(kinds) > 1
