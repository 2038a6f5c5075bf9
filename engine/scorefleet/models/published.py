"""The published checkpoints whose SHA-256 is known, and telling whether a file is one of them."""

import contextlib
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from scorefleet.files import cache_folder, replacing
from scorefleet.hashing import digest, file_digest


class Published(NamedTuple):
    sha256: str
    least_bytes: float
    most_bytes: float


COMETKIWI = "wmt22-cometkiwi-da"

# As projects that had the files report them. COMET's exact sizes are not known, and XLM-R large alone is 2.2 GB.
PUBLISHED = {
    "wmt22-comet-da": Published("e213091cde220f97b89f8bdfa750c458cfea741ad62affb455b59900210ff2af", 2.2e9, 2.4e9),
    COMETKIWI: Published("4f357aa38b0737dcd502f166238c99711ff3419d7b5c8cdf9cde08525a8e7858", 2.2e9, float("inf")),
    "chexbert": Published(
        "6550703c92d640e1e04d8105a7a185d76ece0f25fcbf033d292785bf22c0fde1", 1_314_414_442, 1_314_414_442
    ),
    "radgraph-xl": Published(
        "fadb5a3454e8996714b609e3105a07e447fa61aa88fffe966b650959475117b6", 416_179_571, 416_179_571
    ),
    "modern-radgraph-xl": Published(
        "dfc715608d0f1bfc15168f80cd1953ea63bd7960a5506401848858f8dbdea5ff", 579_388_064, 579_388_064
    ),
}


def published_name(path: Path) -> str | None:
    """Which published checkpoint the file is, if any. Only a file that could be one is hashed."""
    size = path.stat().st_size
    names = {known.sha256: name for name, known in PUBLISHED.items() if known.least_bytes <= size <= known.most_bytes}
    if not names:
        return None
    # The hub's cache names a large file by its SHA-256. That can rule a file out, but it may have changed since.
    stored = path.resolve()
    if stored.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name) and stored.name not in names:
        return None
    return names.get(_sha256(path, file_digest(path)))


@cache
def _sha256(path: Path, content: str) -> str:
    """It takes seconds, so it is kept on disk under `content`, our own quick hash of the file, with a checksum."""
    entry = cache_folder() / "sha256" / content
    with contextlib.suppress(OSError, ValueError):
        sha256, checksum = entry.read_text("ascii").split()
        if checksum == digest(content, sha256):
            return sha256
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    with contextlib.suppress(OSError), replacing(entry, durable=False) as draft:
        draft.write_text(f"{sha256} {digest(content, sha256)}", "ascii")
    return sha256
