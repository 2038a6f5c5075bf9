"""GREEN, as green-score 0.0.12 computes it: matched findings over those and the clinically significant errors."""

import ast
import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from scorefleet.errors import InputError
from scorefleet.metrics.base import Context, OfficialScorer
from scorefleet.metrics.judges.base import Judge, Verdict, official_dtype
from scorefleet.metrics.neural.base import official_has_gpu
from scorefleet.models.files import ModelFiles
from scorefleet.models.llm.vocabulary import Vocabulary, vocabulary_of
from scorefleet.models.package_text import Release, read_text

if TYPE_CHECKING:
    from scorefleet.models.llm.server import Body

RELEASE = Release(
    "green-score", "green_score-0.0.12.tar.gz", "5e1395705b412613e4b73b22c3c63ed87c162277358f0ec08b00af8903d4d0dc"
)
MOST_WORDS = 300

# Our name for each kind of error, and the judge's.
ERRORS = {
    "false-findings": "(a) False report of a finding in the candidate",
    "missing-findings": "(b) Missing a finding present in the reference",
    "wrong-locations": "(c) Misidentification of a finding's anatomic location/position",
    "wrong-severities": "(d) Misassessment of the severity of a finding",
    "false-comparisons": "(e) Mentioning a comparison that isn't in the reference",
    "missing-comparisons": "(f) Omitting a comparison detailing a change from a prior study",
}
EXPLANATION = "[Explanation]:"
SIGNIFICANT = "[Clinically Significant Errors]:"
INSIGNIFICANT = "[Clinically Insignificant Errors]:"
MATCHED = "[Matched Findings]:"
_ASSISTANT = "<|assistant|>"
_NO_ERRORS = "".join(f"\n{kind}: 0." for kind in ERRORS.values())
# The package decodes with transformers' clean-up, which takes the spaces out of these, in this order.
_CLOSED_UP = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


@dataclass(frozen=True)
class Green(Judge):
    name = "green"
    default_model = "StanfordAIMI/GREEN-radllama2-7b"
    count_names = (*ERRORS, "matches")
    lower_is_better = tuple(f"green-{kind}" for kind in ERRORS)
    half_precision = "fp16"
    longest_answer = 2048
    usual_answer = 576
    longest_row = 2048
    layout = f".\n\n{SIGNIFICANT}{_NO_ERRORS}\n\n{INSIGNIFICANT}{_NO_ERRORS}\n\n{MATCHED}\n"
    settled_by = "."

    package: str | None = None
    template: tuple[str, ...] = field(default=(), repr=False, metadata={"internal": True})
    """The prompt before the reference, between the reports, and after the prediction."""

    def resolve(self, context: Context) -> Self:
        resolved = Judge.resolve(replace(self, template=read_template(self.package)), context)
        if vocabulary_of(resolved.files[0]).generation.get("repetition_penalty") not in (None, 1):
            raise resolved.files[0].refusal("green-score would apply its repetition_penalty, and scorefleet has none")
        return resolved

    def download(self) -> None:
        read_template(self.package)
        super().download()

    def files_for_server(self) -> tuple[ModelFiles, ...]:
        return (self.find_tokenizer(),)

    def prompt(self, reference: str, prediction: str) -> str:
        before, between, after = self.template
        return before + _first_words(reference) + between + _first_words(prediction) + after

    def prompt_ids(self, reference: str, prediction: str, vocabulary: Vocabulary) -> list[int]:
        """The package's chat has an empty answer before the real one, and its tokenizer adds an end token to that."""
        end = vocabulary.special("eos_token")
        chat = f"<|user|>\n{self.prompt(reference, prediction)}{end}\n{_ASSISTANT}\n{end}\n{_ASSISTANT}\n"
        # Of transformers 4's tokenizers, only these families heed the package's `add_eos_token`.
        if not re.search("Llama|Gemma|Cohere|GPTNeoX", vocabulary.settings.get("tokenizer_class", "Llama")):
            return vocabulary.encode(chat, add_special_tokens=True)
        start = [vocabulary.special_id("bos_token")] if vocabulary.settings.get("add_bos_token", True) else []
        return [*start, *vocabulary.encode(chat), vocabulary.special_id("eos_token")]

    def end_ids(self, vocabulary: Vocabulary) -> set[int]:
        return {vocabulary.special_id("eos_token")}

    def request(self, reference: str, prediction: str) -> "Body | None":
        """No chat endpoint can make these ids."""
        ids = self.prompt_ids(reference, prediction, vocabulary_of(self.files[0]))
        room = self.longest_row - len(ids)
        return {"model": self.served, "prompt": ids, "temperature": 0.0, "max_tokens": room} if room > 0 else None

    def read(self, answer: str) -> Verdict:
        text = _last_answer(answer)
        errors, are_errors_whole = _significant_errors(text)
        matches = _matches(text)
        score = matches / (matches + sum(errors)) if matches else 0
        return Verdict(score, [*errors, matches or 0], are_errors_whole and matches is not None)

    def is_settled(self, answer: str) -> bool:
        if MATCHED not in answer:
            return False
        text = _last_answer(answer)
        errors = _section(text, SIGNIFICANT)
        return bool(errors and errors.end(1) < text.find(MATCHED) and _matches(text) is not None)

    def official_options(self) -> dict[str, Any]:
        return super().official_options() | {"model": str(self.find_weights().folder)}

    @staticmethod
    def official(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
        import datasets
        import torch
        from green_score import GREEN

        datasets.disable_caching()
        if torch.cuda.device_count() > 1:  # It would wait for torchrun's other ranks.
            torch.cuda.device_count = lambda: 1
        package = GREEN(options["model"], cpu=not official_has_gpu(options), compute_summary_stats=False)
        if official_dtype(options) != package.model.dtype:
            model = type(package.model).from_pretrained(options["model"], torch_dtype=official_dtype(options))
            package.model = model.to(package.model.device)
        # In a batch, padding counts against the limit, so a long neighbour can cut a row short.
        package.batch_size = options.get("batch_size", 1)

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
            rows = []
            for start in range(0, len(predictions), package.batch_size):
                part = slice(start, start + package.batch_size)
                try:
                    *_, table = package([row[0] for row in references[part]], predictions[part])
                    rows += table.loc[:, "green_score":].to_numpy(float).tolist()
                except ValueError as error:
                    if "max_length" not in str(error):
                        raise
                    rows += [[None] * len(options["columns"])] * len(predictions[part])
            return {name: [row[column] for row in rows] for column, name in enumerate(options["columns"])}

        return score


def read_template(package: str | None) -> tuple[str, ...]:
    source = read_text(RELEASE, "green_score/utils.py", package, "green:package")
    try:
        (function,) = (node for node in ast.parse(source).body if getattr(node, "name", "") == "make_prompt")
        (template,) = (node for node in ast.walk(function) if isinstance(node, ast.JoinedStr))
        before, _, between, _, after = template.values
        return tuple(map(ast.literal_eval, (before, between, after)))
    except (SyntaxError, ValueError):
        raise InputError(
            f"{package} has no prompt in the form of {RELEASE.file}'s. Give green:package= that."
        ) from None


def _first_words(report: str) -> str:
    return " ".join(report.split(maxsplit=MOST_WORDS)[:MOST_WORDS])


def _last_answer(answer: str) -> str:
    """A judge may start again, or echo the layout that it was shown."""
    for spaced in _CLOSED_UP:
        answer = answer.replace(spaced, spaced.strip())
    answer = answer.rpartition(_ASSISTANT)[2]
    has_echo = f"{EXPLANATION}\n    <Explanation>\n" in answer
    return answer.split(EXPLANATION)[1 if has_echo else -1].replace("</s>", "").replace("<unk>", "")


def _section(text: str, heading: str) -> re.Match[str] | None:
    """Its body runs to the first blank line."""
    return re.search(re.escape(heading) + r"\s*(.*?)(?=\n\s*\n|\Z)", text, re.DOTALL)


def _matches(text: str) -> int | None:
    section = _section(text, MATCHED)
    if section and section[1].startswith("No"):
        return 0
    count = section and re.match(r"(\d+)\.", section[1])
    return int(count[1]) if count else None


def _significant_errors(text: str) -> tuple[list[int], bool]:
    """The package's six counts, and whether they are all that the judge wrote."""
    counts = [0] * len(ERRORS)
    section = _section(text, SIGNIFICANT)
    if not section:
        return counts, False
    # What the judge meant for this section runs to the next heading.
    meant = re.split(r"\[[A-Z][\w ]+\]:", text[section.start(1) :], maxsplit=1)[0]
    if section[1].startswith("No"):
        return counts, not re.search(r": *[1-9]", meant)
    lines = _error_lines(section[1])
    read = []
    for kind, line in sorted(lines):  # Of a repeated kind, the last in this order wins.
        if count := re.search(r": (\d+)\.", line):
            counts[kind] = int(count[1])
            read.append(kind)
    return counts, bool(lines) and len(set(read)) == len(lines) and lines == _error_lines(meant)


def _error_lines(body: str) -> list[tuple[int, str]]:
    """Each kind's place, and its line. Kinds have letters or, failing that, numbers."""
    for labels in ("abcdef", "123456"):
        if found := re.findall(rf"\(([{labels}])\) (.*)", body):
            return [(labels.index(label), line) for label, line in found]
    return []
