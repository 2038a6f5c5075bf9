"""A model's token ids for many texts. Each distinct word goes through the tokenizer once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers

from scorefleet.columns import texts_of
from scorefleet.errors import InputError
from scorefleet.models.files import ModelFiles
from scorefleet_kernels.lexical.model_words import before_safe_spaces
from scorefleet_kernels.lexical.rewriting import expand
from scorefleet_kernels.lexical.splitters import SPACES
from scorefleet_kernels.lexical.tokens import Tokens, tokenise
from scorefleet_kernels.ragged import bounds_from, flattened, ranges

_PRINTABLE_ASCII = slice(ord("!"), ord("~") + 1)
_PROBE = ["No", " 1.5-cm", " (left)", " nodule's", " seen,  as", " :", " 25", " %", " . é x\nend", " 's"]


@contextmanager
def _reading(files: ModelFiles) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # `tokenizers` raises nothing narrower.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot read the tokenizer in {files.folder}: {reason}") from error


def auto_tokenizer(files: ModelFiles) -> Any:
    from transformers import AutoTokenizer

    with _reading(files):
        return AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)


def tokenizer_settings(files: ModelFiles) -> dict[str, Any]:
    file = files.folder / "tokenizer_config.json"
    with _reading(files):
        return json.loads(file.read_bytes()) if file.exists() else {}


def _as_published(files: ModelFiles) -> Tokenizer:
    # transformers 5 rebuilds tokenizers in its own way, and the file gives the same ids under every version.
    if "tokenizer.json" in files.names:
        with _reading(files):
            return Tokenizer.from_file(str(files.folder / "tokenizer.json"))
    built = auto_tokenizer(files)
    if not built.is_fast:
        raise InputError(f"{files.name} has a tokenizer in Python alone. Add a tokenizer.json to a copy of it.")
    return built.backend_tokenizer


def _read(files: ModelFiles, as_python: bool) -> Tokenizer:
    tokenizer = _as_published(files)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        settings = tokenizer_settings(files)
        chosen = normalizers.BertNormalizer(
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            strip_accents=settings.get("strip_accents"),
            lowercase=settings.get("do_lower_case", tokenizer.normalizer.lowercase),
        )
        tokenizer.normalizer = normalizers.Sequence([chosen, normalizers.NFC()]) if as_python else chosen
    elif isinstance(tokenizer.normalizer, normalizers.Precompiled) and _starts_by_splitting_at_whitespace(tokenizer):
        if as_python:
            # SentencePiece splits at the space alone, once its own table has mapped other whitespace to that.
            tokenizer.pre_tokenizer[0] = pre_tokenizers.CharDelimiterSplit(" ")
        elif "tokenizer.json" not in files.names:
            _convert_as_transformers_4(tokenizer)
    return tokenizer


def _starts_by_splitting_at_whitespace(tokenizer: Tokenizer) -> bool:
    steps = tokenizer.pre_tokenizer
    return isinstance(steps, pre_tokenizers.Sequence) and isinstance(steps[0], pre_tokenizers.WhitespaceSplit)


def _convert_as_transformers_4(tokenizer: Tokenizer) -> None:
    """The official packages run on that version, which treats whitespace otherwise when it converts SentencePiece."""
    tidying = [normalizers.Strip(left=False, right=True), normalizers.Replace(Regex(" {2,}"), "▁")]
    tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, *tidying])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    if tokenizer.token_to_id("<mask>") is not None:
        tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, normalized=False)])


class Pieces:
    def __init__(self, files: ModelFiles, as_python: bool = False) -> None:
        """`as_python` follows the Python tokenizers of transformers 4, where they differ from the Rust ones."""
        self._tokenizer = _read(files, as_python)
        added = self._tokenizer.get_added_tokens_decoder().values()
        # These swallow the whitespace before them, and Python counts more characters as whitespace.
        self._greedy = [token.content for token in added if as_python and (token.lstrip or token.content == "<mask>")]
        self.size = self._tokenizer.get_vocab_size()
        self.words = self._tokenizer.get_vocab_size(with_added_tokens=False)
        sample = self._tokenizer.encode("a")
        ordinary = np.flatnonzero(np.array(sample.special_tokens_mask) == 0)
        # The special tokens that go around a text.
        self.before = sample.ids[: ordinary[0]]
        self.after = sample.ids[ordinary[-1] + 1 :]
        self._split = self._splitter()

    def id_of(self, token: str) -> int | None:
        return self._tokenizer.token_to_id(token)

    def decode(self, runs: list[list[int]]) -> list[str]:
        """Each run of pieces as text."""
        return self._tokenizer.decode_batch(runs, skip_special_tokens=False)

    def of_words(self, words: list[str]) -> Tokens:
        """Each string's pieces, by the tokenizer itself."""
        ids = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(words, add_special_tokens=False)]
        return Tokens(*flattened(ids), self.size)

    def of_texts(self, texts: pa.Array) -> Tokens:
        """Each text's pieces, without special tokens and uncut."""
        for token in self._greedy:
            texts = pc.replace_substring_regex(texts, rf"[{SPACES}]+(\Q{token}\E)", r"\1")
        words, vocabulary = tokenise(texts_of(texts), self._split)
        return expand(words, self.of_words(vocabulary.words()))

    def wrap(self, pieces: Tokens, limit: int | None) -> tuple[Tokens, np.ndarray]:
        """With the special tokens and at most `limit` ids, and whether each text had to be cut."""
        specials = len(self.before) + len(self.after)
        kept = pieces.lengths if limit is None else np.minimum(pieces.lengths, limit - specials)
        bounds = bounds_from(kept + specials)
        ids = np.empty(bounds[-1], np.int32)
        ids[ranges(bounds[:-1] + len(self.before), kept)] = pieces.ids[ranges(pieces.offsets[:-1], kept)]
        ids[bounds[:-1, None] + np.arange(len(self.before))] = self.before
        ids[bounds[1:, None] + np.arange(-len(self.after), 0)] = self.after
        return Tokens(ids, bounds, self.size), kept < pieces.lengths

    def _splitter(self) -> Any:
        """Cuts at single spaces between printable ASCII, if no piece ever depends on what lies across."""
        added = [token.content.encode() for token in self._tokenizer.get_added_tokens_decoder().values()]
        ends_safely, starts_safely = np.zeros((2, 256), np.bool_)
        if self._splits_at_spaces() and not any(b" " in token.strip() for token in added):
            ends_safely[_PRINTABLE_ASCII] = True
            starts_safely[_PRINTABLE_ASCII] = True
            # An added token may swallow the spaces beside it.
            ends_safely[[token[-1] for token in added]] = False
            starts_safely[[token[0] for token in added]] = False
        return partial(before_safe_spaces, ends_safely, starts_safely)

    def _splits_at_spaces(self) -> bool:
        splitter = self._tokenizer.pre_tokenizer
        if splitter is None or len(splitter.pre_tokenize_str("a b c")) != 3:
            return False
        return self.of_words(_PROBE).ids.tolist() == self.of_words(["".join(_PROBE)]).ids.tolist()
