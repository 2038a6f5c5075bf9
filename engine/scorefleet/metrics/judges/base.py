"""What a judge is: a prompt, a parser and a formula. Its model runs on our workers, or on the user's servers."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Context, Fitted, Scores, Tolerance, within
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.neural.base import NeuralMetric, require_one_reference
from scorefleet.models import files as model_files
from scorefleet.models.files import ModelFiles
from scorefleet.models.llm.answers import Answer, Ending, Messages

if TYPE_CHECKING:
    from scorefleet.models.llm.server import Body, Servers
    from scorefleet.models.llm.vocabulary import Vocabulary

# A row's statistics are its score, its counts, and then these. Each is 1 or 0.
HAS_SCORE, CUT_OFF, UNPARSED, TOO_LONG = range(-4, 0)
FAILURES = {CUT_OFF: "cut off", UNPARSED: "unparsed", TOO_LONG: "too long"}

_TOKENIZER_FILES = (*model_files.TOKENIZER_FILES, "generation_config.json", "chat_template.*")
_WEIGHT_FILES = (
    ("model*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model*.bin", "pytorch_model.bin.index.json"),
)
# They say how a verdict is had or what becomes of it, and not what it is.
_UNSIGNED = ("url", "failed", "concurrency", "timeout", "wait", "package")


class Verdict(NamedTuple):
    score: float
    counts: Sequence[float] = ()
    """One for each of the judge's `count_names`."""
    is_well_formed: bool = True
    """False where the score is only what the official package makes of an answer that it should have refused."""


@dataclass(frozen=True)
class Judge(NeuralMetric):
    """A subclass has a `name`, `prompt` and `read`."""

    is_judge = True
    default_model: ClassVar[str | None] = None
    count_names: ClassVar[tuple[str, ...]] = ()
    half_precision: ClassVar[Literal["fp16", "bf16"]] = "bf16"
    """The default on a GPU."""
    longest_answer: ClassVar[int] = 1024
    """In tokens, like the next two."""
    usual_answer: ClassVar[int] = 512
    """Few answers are longer. It sizes the cache, and changes no answer."""
    longest_row: ClassVar[int] = 32768
    """The prompt and the answer together."""
    layout: ClassVar[str] = ""
    """A sample of an answer, for the first drafts. It changes no answer."""
    settled_by: ClassVar[str] = ""
    """The character after which `is_settled` is asked."""

    model: str | None = None
    precision: Literal["fp16", "bf16", "fp32"] | None = None
    url: str | None = None
    served: str | None = None
    failed: Literal["stop", "accept", "retry"] = "stop"
    concurrency: int = within(256, 1, 4096)
    timeout: float = within(600.0, 0.01, 86400)
    wait: float = within(300.0, 0.01, 86400)

    # What a judge defines.

    @abstractmethod
    def prompt(self, reference: str, prediction: str) -> str | Messages:
        """The user's message, or a whole chat."""

    @abstractmethod
    def read(self, answer: str) -> Verdict | None:
        """None, or any exception, says that the answer does not parse."""

    def is_settled(self, answer: str) -> bool:
        """Whether the start of an answer already has all that `read` needs."""
        return False

    # What a judge changes if its model does not take a chat.

    def prompt_ids(self, reference: str, prediction: str, vocabulary: "Vocabulary") -> list[int]:
        return vocabulary.encode_chat(self.messages(reference, prediction))

    def end_ids(self, vocabulary: "Vocabulary") -> set[int]:
        return vocabulary.end_ids()

    def request(self, reference: str, prediction: str) -> "Body | None":
        """What a server is sent, or None if the prompt is too long."""
        messages = self.messages(reference, prediction)
        return {"model": self.served, "messages": messages, "temperature": 0.0, "max_tokens": self.longest_answer}

    def files_for_server(self) -> tuple[ModelFiles, ...]:
        return ()

    # Getting ready.

    def messages(self, reference: str, prediction: str) -> Messages:
        prompt = self.prompt(reference, prediction)
        return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt

    @property
    def loads_model(self) -> bool:
        return not self.url

    def check(self, corpus: Corpus) -> None:
        require_one_reference(self, corpus)
        if self.served and not self.url:
            raise InputError(f"{self.name}: served= names a server's model. Give url= too, or give model= instead.")

    def resolve(self, context: Context) -> Self:
        if self.url:
            return replace(self, files=self.files_for_server(), served=self._served_name())
        files = (self.find_weights(),)
        precision = self.precision or (self.half_precision if context.device_type() == "cuda" else "fp32")
        return replace(self, files=files, precision=precision)

    def download(self) -> None:
        if self.url:
            self.files_for_server()
        else:
            self.resolve(Context())

    def find_tokenizer(self) -> ModelFiles:
        files = model_files.find(self._model_name(), _TOKENIZER_FILES, self.option("model"))
        return model_files.require(files, ["tokenizer.json", "vocab.*", "*.model"], self.option("model"))

    def find_weights(self) -> ModelFiles:
        option = self.option("model")
        model_files.require(self.find_tokenizer(), ["config.json"], option)
        for weights, index in _WEIGHT_FILES:
            files = model_files.find(self._model_name(), [*_TOKENIZER_FILES, weights, index], option)
            if any(files.folder.glob(weights)):
                break
        return model_files.require(files, [weights for weights, _ in _WEIGHT_FILES], option)

    def servers(self) -> "Servers":
        from scorefleet.models.llm.server import Servers

        assert self.url
        return Servers(self.url, self.concurrency, self.timeout, self.wait)

    def identity(self) -> dict[str, object]:
        settings = {name: value for name, value in super().identity().items() if name not in _UNSIGNED and value != ""}
        parts = (part for message in self.messages("{reference}", "{prediction}") for part in message.values())
        return settings | {"prompt": digest(*parts)[:16]}

    def _model_name(self) -> str:
        name = self.model or self.default_model
        if not name:
            raise InputError(f"{self.name} has no model of its own. Give it model=NAME, or a server's url=.")
        return str(name)

    def _served_name(self) -> str:
        from scorefleet.models.llm.server import served_name

        with closing(self.servers()) as servers:
            if self.served:  # It is checked before the first request, so stored verdicts need no server.
                return self.served
            listed = servers.models()
        # Where we read the model's files, `model` says where they are, and a server may call them anything.
        is_demanded = bool(self.model and not model_files.is_local(self.model) and not self.files_for_server())
        return served_name(listed, str(self.model or self.default_model or ""), is_demanded)

    # From answers to scores.

    @property
    def width(self) -> int:
        """Of a row's statistics."""
        return len(self.score_names) - HAS_SCORE

    def statistics_of(self, answer: Answer) -> np.ndarray:
        statistics = np.zeros(self.width)
        if answer.ending is Ending.TOO_LONG:
            statistics[TOO_LONG] = 1
            return statistics
        numbers, is_well_formed = self._numbers_in(answer.text)
        if numbers:
            statistics[:HAS_SCORE] = numbers
            statistics[HAS_SCORE] = 1
        if answer.ending is Ending.CUT_OFF and not self.is_settled(answer.text):
            statistics[CUT_OFF] = 1
        elif not is_well_formed:
            statistics[UNPARSED] = 1
        return statistics

    def _numbers_in(self, answer: str) -> tuple[list[float], bool]:
        try:
            verdict = self.read(answer)
        except Exception:  # An answer can be wrong in any way, and the message could quote it.
            return [], False
        if verdict is None:
            return [], False
        if not isinstance(verdict, Verdict) or len(verdict.counts) != len(self.count_names):
            raise InputError(f"{self.name}'s read must give a Verdict with a count for each of count_names, or None.")
        numbers = [verdict.score, *verdict.counts]
        if not all(abs(number) < 2**53 for number in numbers):  # NaN, or a count that is only a run of digits.
            return [], False
        return numbers, verdict.is_well_formed

    def compute(self, batch: Batch, fitted: Fitted) -> np.ndarray:
        raise NotImplementedError("a judge is asked pair by pair, in runtime/judging.py")

    @property
    def score_names(self) -> list[str]:
        return [self.name, *(f"{self.name}-{count}" for count in self.count_names)]

    def scores(self, sums: np.ndarray, rows: np.ndarray) -> Scores:
        """Means over the rows that have a score."""
        scored = np.where(sums[:, HAS_SCORE] > 0, sums[:, HAS_SCORE], np.nan)
        return {name: sums[:, column] / scored for column, name in enumerate(self.score_names)}

    def row_columns(self, statistics: np.ndarray) -> Scores:
        marks = np.select([statistics[:, column] > 0 for column in FAILURES], list(FAILURES.values()), "ok")
        return super().row_columns(statistics) | {f"{self.name}-verdict": marks}

    def is_headline(self, score: str) -> bool:
        return score == self.name

    def counts(self, total: np.ndarray) -> dict[str, int]:
        names = {CUT_OFF: "cut off", UNPARSED: "left unparsed", TOO_LONG: "too long to be judged"}
        return {name: round(total[column]) for column, name in names.items()}

    # For `verify`.

    def official_options(self) -> dict[str, Any]:
        """Where a tie can tip, the counts are not compared, since the allowance for a mean is made for a score."""
        columns = self.score_names if self.precision == "fp32" else [self.name]
        return {"precision": self.precision, "columns": columns}

    def tolerance(self, column: str) -> Tolerance:
        return Tolerance(1e-12) if self.precision == "fp32" else Tolerance(1e-2, of_mean=True)


def official_dtype(options: dict[str, Any]) -> Any:
    """A server's precision is not known, so it is checked against the best that the machine can afford."""
    import torch

    dtypes = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
    return dtypes[options["precision"] or ("fp16" if torch.cuda.is_available() else "fp32")]
