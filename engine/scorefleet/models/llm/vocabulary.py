"""A language model's tokenizer, read from its files so that transformers 4 and 5 give the same ids."""

import json
from functools import cache, cached_property
from typing import Any, cast

from tokenizers import Tokenizer

from scorefleet.errors import InputError
from scorefleet.models.files import ModelFiles
from scorefleet.models.llm.answers import Messages


class Vocabulary:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        try:
            self.settings = self._json("tokenizer_config.json")
            self.generation = self._json("generation_config.json") or self._json("config.json")
            self._tokenizer = self._read_tokenizer()
        except Exception as error:  # `tokenizers` raises plain Exception.
            raise InputError(f"The tokenizer in {files.folder} cannot be read ({type(error).__name__}).") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True)

    def special(self, role: str) -> str:
        """The text of `bos_token` or `eos_token`."""
        token = self.settings.get(role) or self._json("special_tokens_map.json").get(role)
        text = token["content"] if isinstance(token, dict) else token
        if not text or self._tokenizer.token_to_id(text) is None:
            raise InputError(f"{self._files.name} names no {role} of its vocabulary in tokenizer_config.json.")
        return text

    def special_id(self, role: str) -> int:
        return cast(int, self._tokenizer.token_to_id(self.special(role)))

    def end_ids(self) -> set[int]:
        """All the tokens with which the model ends its turn."""
        declared = self.generation.get("eos_token_id")
        if declared is None:
            return {self.special_id("eos_token")}
        return set(declared) if isinstance(declared, list) else {declared}

    def encode_chat(self, messages: Messages) -> list[int]:
        """In the model's own template."""
        try:
            text = self._in_transformers.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        except Exception as error:  # A template raises what it likes, and may quote the messages.
            problem = "has no chat template, or one that refuses these messages"
            raise InputError(f"{self._files.name} {problem} ({type(error).__name__}).") from None
        return self.encode(text)

    @cached_property
    def _in_transformers(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self._files.folder, trust_remote_code=False)

    def _read_tokenizer(self) -> Tokenizer:
        if "tokenizer.json" in self._files.names:
            return Tokenizer.from_file(str(self._files.folder / "tokenizer.json"))
        return self._in_transformers.backend_tokenizer

    def _json(self, name: str) -> dict[str, Any]:
        return json.loads((self._files.folder / name).read_bytes()) if name in self._files.names else {}


@cache
def vocabulary_of(files: ModelFiles) -> Vocabulary:
    return Vocabulary(files)
