"""Writing files that a reader sees whole or not at all, under names that stay in their folder."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scorefleet.columns import digest


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Gives a path to write to, and then moves that file to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield draft
        if durable:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def safe_path(name: str) -> str:
    """A relative path for a system's name. Slashes make folders, and what a file system would act on is escaped."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))

    parts = [re.sub(r'^\.|[\x00-\x1f%<>:"\\|?*]', escape, part) or "%" for part in name.split("/")]
    return "/".join(part if len(part.encode()) <= 200 else f"{part[:32]}%{digest(part)}" for part in parts)
