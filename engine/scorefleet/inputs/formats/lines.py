"""Line-aligned text. A line ends at LF alone, and a blank line is an empty text."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from scorefleet.errors import InputError
from scorefleet.inputs.blocks import as_one_text, head, line_blocks
from scorefleet.inputs.names import kind_of
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.sheet import Sheet, bare


def read_lines(text: memoryview, name: str, options: ReadOptions) -> Sheet:
    start = head(text)
    if not options.plain_lines and "\n" not in start and "\r" in start.rstrip():
        raise InputError(f"{name} ends its lines with CR alone. Save it with LF or CRLF, or give --plain-lines.")
    if not options.plain_lines and (found := _structure(start.split("\n"))):
        raise InputError(
            f"{name} is read as a text a line, but {found}. Give it the suffix of its format (or --input-format, "
            "for standard input), or --plain-lines if each line is a text."
        )
    return bare(lines_of(text))


def lines_of(text: memoryview) -> Iterator[pa.Array]:
    for _, block in line_blocks(text):
        lines = pc.split_pattern(as_one_text(block[:-1] if block[-1] == ord("\n") else block), "\n").flatten()
        yield pc.ascii_rtrim(lines, "\r")


def start_with_ids(rows: Sequence[str], marks: str) -> bool:
    """Whether every row is one word and a delimiter, then the rest."""
    rows = [row for row in rows if row.strip()]
    return len(rows) > 1 and all(re.match(rf"[!-~]+[{marks}]", row) for row in rows)


def _structure(lines: list[str]) -> str | None:
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*"[^\n]*"\s*,\s*"', "\n".join(lines[:4])):
        return "it looks like JSON"
    cells = [cell.strip('"\r') for cell in re.split("[,;\t|]", lines[0])]
    kinds = set(map(kind_of, cells)) - {None}
    if (len(cells) > 1 and ("id" in kinds or len(kinds) > 1)) or (
        len(cells) == 1 and kinds & {"prediction", "reference"}
    ):
        return "line 1 looks like a header"
    return "each line starts with an id and a tab" if start_with_ids(lines, "\t") else None
