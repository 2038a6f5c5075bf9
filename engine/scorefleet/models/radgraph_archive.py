"""A RadGraph archive or its unpacked folder: its settings, its labels and its members."""

import json
import re
import tarfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from scorefleet.models.files import ModelFiles, find, find_file, require

_UNPACKED = ["weights.th", "config.json", "vocabulary/*.txt"]
# Not the `._` files that macOS puts into an archive beside each member.
_LABEL_FILE = re.compile(r"/[^./]+_labels\.txt$")


class Description(NamedTuple):
    encoder: str
    max_length: int
    max_span_width: int
    spans_per_word: float
    labels: dict[str, list[str]]
    """By namespace."""

    @property
    def datasets(self) -> list[str]:
        """The names that it has labels under."""
        return [name.removesuffix("__ner_labels") for name in self.labels if name.endswith("__ner_labels")]

    def dataset_of(self, variant: str) -> str | None:
        """PhysioNet's copy of the first version has its labels under None."""
        for name in (variant, "None") if variant == "radgraph" else (variant,):
            if name in self.datasets and f"{name}__relation_labels" in self.labels:
                return name
        return None


def find_archive(model: str, variant: str, option: str) -> ModelFiles:
    if (Path(model).expanduser() / "weights.th").exists():
        return require(find(model, _UNPACKED, option), ["config.json"], option)
    return find_file(model, f"{variant}.tar.gz", option)


def read_members(files: ModelFiles, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """Nothing is unpacked to disk."""
    if len(files.names) > 1:
        return {name: (files.folder / name).read_bytes() for name in files.names if wanted(name)}
    members = {}
    try:
        with tarfile.open(files.path, "r|*", bufsize=1 << 20) as archive:
            for member in archive:
                name = PurePosixPath(member.name).as_posix()  # Without a leading `./`.
                if member.isfile() and wanted(name):
                    members[name] = archive.extractfile(member).read()  # type: ignore[union-attr]
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise files.refusal("it is not a whole .tar.gz archive") from error
    return members


@cache
def describe(files: ModelFiles) -> Description:
    members = read_members(files, lambda name: name == "config.json" or bool(_LABEL_FILE.search(name)))
    try:
        config = json.loads(members.pop("config.json"))
        reader = config["dataset_reader"]
        indexer = reader["token_indexers"]["bert"]
        embedder = config["model"]["embedder"]["token_embedders"]["bert"]
        modules = config["model"]["modules"]
        description = Description(
            encoder=embedder["model_name"],
            max_length=embedder["max_length"],
            max_span_width=reader["max_span_width"],
            spans_per_word=modules["relation"]["spans_per_word"],
            labels={PurePosixPath(name).stem: text.decode().splitlines() for name, text in members.items()},
        )
        has_one_encoder = all(indexer[key] == embedder[key] for key in ("model_name", "max_length"))
        has_coreference = modules.get("coref", {}).get("coref_prop", 0) > 0
    except (KeyError, TypeError, ValueError) as error:
        raise files.refusal(f"its config.json is missing or is not a DyGIE++ config ({error})") from error
    if not has_one_encoder:
        raise files.refusal("its config gives the reader and the model different encoders")
    if not (isinstance(description.max_length, int) and isinstance(description.max_span_width, int)):
        raise files.refusal("its config lacks a max_length or a max_span_width")
    if has_coreference:
        raise files.refusal("its setting coref_prop is above 0, which scorefleet does not run")
    return description
