"""A model's files, from the hub or from a local path, and the hash that stands for them in a signature."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from scorefleet.errors import InputError, ScorefleetError
from scorefleet.hashing import digest, file_digest

TOKENIZER_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\w[\w./-]*))?")
_LFS_POINTER = b"version https://git-lfs."


@dataclass(frozen=True)
class ModelFiles:
    """Two are equal if their files are, wherever those lie."""

    digest: str
    name: str = field(compare=False)
    folder: Path = field(compare=False)
    names: tuple[str, ...] = field(compare=False)

    @classmethod
    def of(cls, name: str, folder: Path, names: Sequence[str]) -> "ModelFiles":
        return cls(digest(*(file_digest(folder / file) for file in names)), name, folder, tuple(names))

    @property
    def signed(self) -> str:
        return f"{self.name}@{self.digest[:16]}"

    @property
    def path(self) -> Path:
        """The first file."""
        return self.folder / self.names[0]

    def is_here(self) -> bool:
        try:
            return self == self.of(self.name, self.folder, self.names)
        except OSError:
            return False

    def refusal(self, reason: str) -> InputError:
        return InputError(f"Cannot use {self.name} ({self.folder}): {reason}.")


def is_local(model: str) -> bool:
    return Path(model).expanduser().exists()


def without_revision(model: str) -> str:
    """NAME, of the hub's NAME@REVISION."""
    match = _HUB_NAME.fullmatch(model)
    return match["repository"] if match and not is_local(model) else model


def find(model: str, patterns: Sequence[str], option: str) -> ModelFiles:
    """The files that match, in a local folder or a hub repository. `option` is how a user names another."""
    folder = Path(model).expanduser()
    hub_name = _HUB_NAME.fullmatch(model)
    if folder.is_dir():
        folder = folder.resolve()
        name = folder.name
    elif hub_name and not folder.exists():
        # The name leaves the revision out, so that the same files have the same signature.
        name = hub_name["repository"]
        folder = _from_hub(name, hub_name["revision"], tuple(patterns), option)
    else:
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{model} {problem}. Give {option}= a hub name, or the path of the model.")
    names = (path.relative_to(folder).as_posix() for pattern in patterns for path in sorted(folder.glob(pattern)))
    return require_content(ModelFiles.of(name, folder, list(dict.fromkeys(names))))


def require_content(files: ModelFiles) -> ModelFiles:
    """A clone without Git LFS has a few lines of text in place of each large file."""
    for name in files.names:
        if name.endswith(".model") and "tokenizer.json" in files.names:
            continue  # It is not read.
        with (files.folder / name).open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise files.refusal(f"{name} is a Git LFS pointer, not the file. Run `git lfs pull` in that clone")
    return files


def require(files: ModelFiles, patterns: Sequence[str], option: str) -> ModelFiles:
    if not any(fnmatch(name, pattern) for name in files.names for pattern in patterns):
        fix = f"Run `scorefleet download` with a network, or give {option}= a folder that has it."
        raise InputError(f"{files.name} has no {' or '.join(patterns)} in {files.folder}. {fix}")
    return files


def find_file(model: str, file: str, option: str) -> ModelFiles:
    """`model` itself if it is a file, or else `file` in that folder or repository."""
    path = Path(model).expanduser()
    if path.is_file():
        return require_content(ModelFiles.of(path.name, path.absolute().parent, [path.name]))
    return require(find(model, [file], option), [file], option)


def find_encoder(model: str, option: str) -> ModelFiles:
    """A config and a tokenizer."""
    files = require(find(model, TOKENIZER_FILES, option), ["config.json"], option)
    return require(files, ["tokenizer.json", "vocab.*", "*.model"], option)


def find_weights(model: str, option: str) -> ModelFiles:
    """A model in transformers' format, with its config and any tokenizer."""
    files = find(model, [*TOKENIZER_FILES, "model*.safetensors*"], option)
    if not any("safetensors" in name for name in files.names):
        files = find(model, [*TOKENIZER_FILES, "pytorch_model*.bin*"], option)
    return require(files, ["model*.safetensors", "pytorch_model*.bin"], option)


@cache
def _from_hub(model: str, revision: str | None, patterns: tuple[str, ...], option: str) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import tqdm

    class Slow(tqdm):
        """No bar for what is in the cache already."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2})

    local = f"give {option}= a local copy"
    try:
        # The hub's patterns let `*` cross folders, where repositories keep exports that are not needed.
        nested = None if any("/" in pattern for pattern in patterns) else "*/*"
        folder = snapshot_download(
            model, revision=revision, allow_patterns=list(patterns), ignore_patterns=nested, tqdm_class=Slow
        )
        return Path(folder)
    except errors.RevisionNotFoundError:
        fix = f"Give {option}= a branch, a tag or a commit of it after the @."
        raise InputError(f"{model} has no revision {revision or 'main'} on the hub. {fix}") from None
    except errors.GatedRepoError:
        fix = f"Accept its terms at https://huggingface.co/{model} and run `hf auth login`, or {local}."
        raise InputError(f"{model} is gated. {fix}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        fix = f"Check {option}=, and run `hf auth login` if the model is private."
        raise InputError(f"{model} is neither a local path nor a model on the hub. {fix}") from None
    except Exception as error:  # The hub's client passes on whatever its HTTP library raises.
        fix = f"Run `scorefleet download` where there is a network and copy the hub's cache here, or {local}."
        raise ScorefleetError(
            f"{model} is no local path, and the hub did not give it ({type(error).__name__}). {fix}"
        ) from error
