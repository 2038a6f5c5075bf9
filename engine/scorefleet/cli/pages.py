"""Writes a page where the user asked."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from scorefleet.cli import output
from scorefleet.errors import InputError
from scorefleet.files import is_in_run_directory, link_chain, replacing

if TYPE_CHECKING:
    from scorefleet.storage.run_dir import RunDir


def check_place_for_text(out: Path | None, run: "RunDir", what: str) -> None:
    """`what` is the option that puts report text in the page."""
    own = run.folder.local
    if out is None or is_in_run_directory(out) or (own and out.resolve().is_relative_to(own.resolve())):
        fix = "Give -o a file outside it."
        raise InputError(f"{what} puts report text in the page, and a run directory holds none. {fix}")


def check_replaces_no_input(out: Path, run: "RunDir", metadata: str | None = None) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give -o the name of a file, such as page.html.")
    if out.is_file() and out.suffix not in (".html", ".htm") and is_in_run_directory(out):
        raise InputError(f"-o would replace {out}, which is a part of a run. Give it another name, such as page.html.")
    paths = {path for entry in run.scored().entries() for path in entry.input_paths}
    if out.is_file() and os.path.realpath(out) in map(os.path.realpath, filter(None, [metadata, *paths])):
        raise InputError(f"-o would replace {out}, which is an input. Give it another name, such as page.html.")


def is_standard_output(path: Path) -> bool:
    """During a command its descriptor leads to stderr, so it cannot simply be opened."""
    return Path(os.path.realpath("/dev/fd"), "1") in link_chain(path)


def write_page(page: str, out: Path, holds_text: bool) -> None:
    """A page with report text is for its owner alone."""
    if is_standard_output(out):
        output.write(page)
        return
    with replacing(out) as draft:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600 if holds_text else 0o666)
        with os.fdopen(descriptor, "wb") as target:
            target.write(page.encode())
