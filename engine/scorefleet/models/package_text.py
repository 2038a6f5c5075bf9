"""Text that is part of a metric's definition and is not ours to copy, such as a prompt or a table of rules.

It is read out of the pinned release of its package. Nothing is installed or run: `pip download` would run a source
archive's setup.py, so the index is asked directly.
"""

import ast
import hashlib
import html
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.files import cache_folder, replacing

_DEFAULT_INDEX = "https://pypi.org/simple"
_TIMEOUT_SECONDS = 60


class Release(NamedTuple):
    """One file of a package on the index: a wheel, or a source archive."""

    project: str
    file: str
    sha256: str


def read_text(release: Release, member: str, local: str | Path | None = None, option: str = "package") -> str:
    """The file `member`, such as `green_score/utils.py`, of the release.

    `local` stands in for the release: an archive, a folder that has the package, or that one file. `option` is how a
    user gives it. Put a hash of the text in the signature, since a local copy may differ.
    """
    path = Path(local).expanduser() if local else _cached(release, option)
    try:
        return _member_of(path, member).decode().replace("\r\n", "\n")
    except (OSError, KeyError, EOFError, UnicodeError, tarfile.TarError, zipfile.BadZipFile):
        fix = f"Give {option}= {release.file}, a folder that has the package, or that one file."
        raise InputError(f"Cannot read {member} from {path}. {fix}") from None


def constants(source: str) -> dict[str, Any]:
    """The names to which a module's source assigns plain values."""
    values = {}
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            with suppress(ValueError):
                values[statement.targets[0].id] = ast.literal_eval(statement.value)
    return values


def _member_of(path: Path, member: str) -> bytes:
    if path.is_dir():
        in_package = path / PurePosixPath(member).relative_to(PurePosixPath(member).parts[0])
        return (path / member if (path / member).exists() else in_package).read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as wheel:
            return wheel.read(member)
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as archive:
            top = archive.getnames()[0].partition("/")[0]
            file = archive.extractfile(f"{top}/{member}")
            if file is None:
                raise KeyError(member)
            return file.read()
    return path.read_bytes()


def _cached(release: Release, option: str) -> Path:
    path = cache_folder() / "packages" / release.file
    if not (path.is_file() and _is_pinned(path.read_bytes(), release)):
        data = _fetched(release, option)
        with replacing(path) as draft:
            draft.write_bytes(data)
    return path


def _is_pinned(data: bytes, release: Release) -> bool:
    return hashlib.sha256(data).hexdigest() == release.sha256


def _fetched(release: Release, option: str) -> bytes:
    settings = _pip_settings()
    problem = "none has it"
    for page in _pages(release, settings):
        try:
            for address in _links(page, release.file, settings):
                data = _get(address, settings)
                if _is_pinned(data, release):
                    return data
                problem = "the file of that name has another hash"
        except FileNotFoundError:
            continue
        except OSError as error:  # Its message has the address, and so perhaps a password.
            problem = type(error).__name__
    fix = f"Run `scorefleet download` where there is a network and copy {cache_folder()} here"
    raise ScorefleetError(
        f"pip's indexes did not give {release.file} ({problem}). {fix}, or give {option}= a local copy of it."
    )


def _pip_settings() -> dict[str, str]:
    """From pip's files, and over them the environment, which also serves a Python that has no pip."""
    line = [sys.executable, "-I", "-m", "pip", "config", "list"]
    listed = subprocess.run(line, capture_output=True, text=True, check=False).stdout
    settings = {}
    for section in ("global", "install", "download"):
        for name, value in re.findall(rf"^{section}\.([\w-]+)=(.*)$", listed, re.MULTILINE):
            settings[name] = ast.literal_eval(value)
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return settings


def _pages(release: Release, settings: dict[str, str]) -> Iterator[str]:
    yield from settings.get("find-links", "").split()
    if settings.get("no-index", "no").lower() in ("1", "true", "yes", "on"):
        return
    project = re.sub(r"[-_.]+", "-", release.project).lower()
    for index in [settings.get("index-url", _DEFAULT_INDEX), *settings.get("extra-index-url", "").split()]:
        yield f"{index.rstrip('/')}/{project}/"


def _links(page: str, file: str, settings: dict[str, str]) -> list[str]:
    folder = _local_path(page)
    if folder and (folder / file).is_file():
        return [str(folder / file)]
    if folder and folder.is_dir():
        page = (folder.absolute() / "index.html").as_uri()
    links = re.findall(r"""href=["']([^"'#]+)""", _get(page, settings).decode(errors="replace"))
    addresses = (urljoin(page, html.unescape(link)) for link in links)
    return [address for address in addresses if unquote(urlsplit(address).path).endswith(f"/{file}")]


def _local_path(address: str) -> Path | None:
    from urllib.request import url2pathname

    parts = urlsplit(address)
    if parts.scheme in ("http", "https"):
        return None
    return Path(url2pathname(parts.path) if parts.scheme == "file" else address).expanduser()


def _get(address: str, settings: dict[str, str]) -> bytes:
    if path := _local_path(address):
        return path.read_bytes()
    import requests

    response = requests.get(
        address,
        headers={"Accept": "text/html, */*;q=0.1"},
        timeout=_TIMEOUT_SECONDS,
        verify=settings.get("cert", True),
        cert=settings.get("client-cert"),
        proxies={"all": settings["proxy"]} if "proxy" in settings else None,
    )
    if response.status_code == requests.codes.not_found:
        raise FileNotFoundError
    response.raise_for_status()
    return response.content
