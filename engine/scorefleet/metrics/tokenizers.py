"""How a metric gets words. Ask through `batch.shared(words, ...)`, so that metrics share a pass."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Metric
from scorefleet.metrics.batch import Batch
from scorefleet.text.scripts import require_spaces
from scorefleet.text.tokenizers import SplitTokenizer, check_installed, download_tokenizer, supplier, tokenise_column
from scorefleet_kernels.lexical.tokens import Tokens, Vocabulary


def words(batch: Batch, tokenizer: str, lowercase: bool) -> tuple[Tokens, Vocabulary]:
    return tokenise_column(batch.texts, tokenizer, lowercase)


@dataclass(frozen=True)
class WordMetric(Metric):
    """A metric on words, whose default tokeniser needs spaces between them."""

    default_tokenizer: ClassVar[str] = "whitespace"

    tokenize: SplitTokenizer | None = None
    lowercase: bool = False

    def identity(self) -> dict[str, object]:
        return self.options | {"tokenizer": supplier(self.tokenize)}

    def check(self, corpus: Corpus) -> None:
        if not self.tokenize:
            require_spaces(corpus, self.name, self.default_tokenizer)

    def resolve(self, context: Context) -> Self:
        if self.tokenize:
            check_installed(self.tokenize)
            return self
        return replace(self, tokenize=self.default_tokenizer)  # type: ignore[arg-type]

    def download(self) -> None:
        download_tokenizer(self.tokenize)
