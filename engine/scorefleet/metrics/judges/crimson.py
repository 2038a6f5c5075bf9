"""CRIMSON, as crimson-score 0.2.2 computes it: findings weighted by how much they matter, less the false ones."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from scorefleet.errors import InputError
from scorefleet.metrics.base import Context, OfficialScorer
from scorefleet.metrics.judges.base import Judge, Verdict, official_dtype
from scorefleet.metrics.judges.crimson_json import read_json
from scorefleet.models.files import without_revision
from scorefleet.models.llm.answers import Messages
from scorefleet.models.package_text import Release, constants, read_text

if TYPE_CHECKING:
    from scorefleet.models.llm.server import Body

RELEASE = Release(
    "crimson-score",
    "crimson_score-0.2.2-py3-none-any.whl",
    "339c07ab6b2e96be51ac8fa5f53d1f3ba095a61e7ba9c45901030fa81721a1b2",
)

SIGNIFICANCE = {"urgent": 1.0, "actionable_not_urgent": 0.5, "not_actionable_not_urgent": 0.25, "benign_expected": 0.0}
SEVERITY = {"significant": 0.5, "negligible": 0.0}
UNKNOWN_WEIGHT = 0.25
ATTRIBUTES = "location severity descriptor measurement certainty unspecific overinterpretation temporal".split()
_ANSWER_KEYS = {"reference_findings", "predicted_findings", "matched_findings", "errors"}

# The package's names for the sections that follow the reports.
SECTIONS = """
TASK_STEPS CLINICAL_SIGNIFICANCE_LEVELS SIGNIFICANCE_EXAMPLES SIGNIFICANCE_APPLICATION ATTRIBUTE_SEVERITY_LEVELS
ERROR_CATEGORIES MATCHING_CRITERIA ATTRIBUTE_ERROR_INSTRUCTIONS ATTRIBUTE_SEVERITY_GUIDELINES OUTPUT_FORMAT
IMPORTANT_NOTES
""".split()
_GUIDELINES = {"SIGNIFICANCE_EXAMPLES", "ATTRIBUTE_SEVERITY_GUIDELINES"}


class Template(NamedTuple):
    system: str
    before: str
    between: str
    after: str


@dataclass(frozen=True)
class Crimson(Judge):
    name = "crimson"
    default_model = "rajpurkarlab/medgemma-4b-it-crimson"
    count_names = ("false-findings", "missing-findings", "attribute-errors", *(f"{kind}-errors" for kind in ATTRIBUTES))
    lower_is_better = tuple(f"crimson-{count}" for count in count_names)
    longest_answer = 8192
    usual_answer = 1024

    guidelines: bool | None = None
    package: str | None = None
    template: Template | None = field(default=None, repr=False, metadata={"internal": True})

    def resolve(self, context: Context) -> Self:
        read_template(self.package, guidelines=True)  # Before the weights, which take far longer to fetch.
        resolved = super().resolve(context)
        guidelines = self.guidelines
        if guidelines is None:  # The default judge was trained without them. The package knows it by its name alone.
            guidelines = without_revision(resolved.served or self._model_name()) != self.default_model
        return replace(resolved, guidelines=guidelines, template=read_template(self.package, guidelines))

    def download(self) -> None:
        read_template(self.package, guidelines=True)
        super().download()

    def prompt(self, reference: str, prediction: str) -> Messages:
        assert self.template
        system, before, between, after = self.template
        return [
            {"role": "system", "content": system},
            {"role": "user", "content": before + reference + between + prediction + after},
        ]

    def request(self, reference: str, prediction: str) -> "Body":
        return {
            "model": self.served,
            "messages": self.prompt(reference, prediction),
            "seed": 42,
            "temperature": 0.0,
            "response_format": {"type": "json_object"},
        }

    def read(self, answer: str) -> Verdict:
        found = read_json(answer)
        errors = found.get("errors", {})
        of_attributes = errors.get("attribute_errors", [])
        counts = [len(errors.get(kind, [])) for kind in ("false_findings", "missing_findings", "attribute_errors")]
        counts += [sum(kind in error.get("error_types", []) for error in of_attributes) for kind in ATTRIBUTES]
        return Verdict(round(_score(found, errors), 4), counts, _ANSWER_KEYS.issubset(found))

    def official_options(self) -> dict[str, Any]:
        options = super().official_options() | {"guidelines": self.guidelines}
        if not self.url:
            return options | {"model": str(self.files[0].folder)}
        from scorefleet.models.llm.server import KEY_VARIABLES, addresses_of

        return options | {"model": self.served, "url": addresses_of(self.url)[0], "key_variables": KEY_VARIABLES}

    @staticmethod
    def official(options: dict[str, Any], all_references: list[list[str]]) -> OfficialScorer:
        package = _official_client(options) if "url" in options else _official_pipeline(options)

        def row_of(reference: str, prediction: str) -> list[Any]:
            prompt = package._build_evaluation_prompt(reference, prediction, include_guidelines=options["guidelines"])
            answer = package._chat_completion(prompt)
            try:
                result = package._calculate_crimson(package._parse_json_response(answer))
            except Exception:  # As its `evaluate_batch` does, which takes no server.
                return [None] * len(options["columns"])
            return [result["crimson_score"], *result["error_counts"].values()]

        def score(predictions: list[str], references: list[list[str]], sources: Any) -> dict[str, list[Any]]:
            rows = [row_of(own[0], prediction) for own, prediction in zip(references, predictions, strict=True)]
            return {name: [row[column] for row in rows] for column, name in enumerate(options["columns"])}

        return score


def _score(found: dict[str, Any], errors: dict[str, Any]) -> float:
    references = found.get("reference_findings", [])
    matches = found.get("matched_findings", [])
    reference_weights = {finding["id"]: _weight(finding) for finding in references}
    predicted_weights = {finding["id"]: _weight(finding) for finding in found.get("predicted_findings", [])}
    false = sum(predicted_weights.get(name, 0) for name in errors.get("false_findings", []))
    missing = sum(reference_weights.get(name, 0) for name in errors.get("missing_findings", []))
    penalties: dict[Any, float] = defaultdict(float)
    for error in errors.get("attribute_errors", []):
        penalties[error["ref_id"]] += SEVERITY.get(error.get("severity"), UNKNOWN_WEIGHT)

    credit = 0.0
    for name in dict.fromkeys(match["ref_id"] for match in matches):
        if weight := reference_weights.get(name):
            credit += weight * (weight / (weight + penalties[name]))
    total = sum(map(_weight, references)) if references else len(matches)
    if false > credit:
        return -(false - credit) / (1 + (false - credit))
    if total:
        return (credit - false) / total
    return 0 if missing else 1


def _weight(finding: dict[str, Any]) -> float:
    return SIGNIFICANCE.get(finding.get("clinical_significance", ""), UNKNOWN_WEIGHT)


def read_template(package: str | None, guidelines: bool) -> Template:
    parts = read_text(RELEASE, "CRIMSON/prompt_parts.py", package, "crimson:package")
    caller = read_text(RELEASE, "CRIMSON/generate_score.py", package, "crimson:package")
    try:
        texts = constants(parts)
        sections = [texts[name] for name in SECTIONS if guidelines or name not in _GUIDELINES]
        return Template(
            system=_system_message(caller),
            before=f"{texts['OBJECTIVE']}\n\n{_text_before(parts, 'reference_findings')}",
            between=f"\n\n{_text_before(parts, 'predicted_findings')}",
            after="".join(f"\n\n{section}" for section in sections),
        )
    except (SyntaxError, ValueError, LookupError):
        fix = f"Give crimson:package= {RELEASE.file}, or a folder that has its files."
        raise InputError(f"{package} has no prompt in the form that is expected. {fix}") from None


def _text_before(source: str, variable: str) -> str:
    """In the f-string that ends with it."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.JoinedStr([ast.Constant(str(text)), ast.FormattedValue(ast.Name(name))]) if name == variable:
                return text
    raise LookupError(variable)


def _system_message(source: str) -> str:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Dict(values=[ast.Constant("system"), ast.Constant(str(text))]):
                return text
    raise LookupError("system")


def _official_client(options: dict[str, Any]) -> Any:
    import os

    import openai
    from CRIMSON import CRIMSONScore

    os.environ["OPENAI_API_KEY"] = next(filter(None, map(os.environ.get, options["key_variables"])), "none")
    package = CRIMSONScore("openai", options["model"])
    only_there = openai.DefaultHttpxClient(follow_redirects=False, trust_env=False)
    package.client = openai.OpenAI(base_url=options["url"], http_client=only_there)
    return package


def _official_pipeline(options: dict[str, Any]) -> Any:
    import transformers
    from CRIMSON import CRIMSONScore

    package = CRIMSONScore("hf", options["model"])
    if official_dtype(options) != package.torch_dtype:
        del package.pipe
        package.pipe = transformers.pipeline(
            "text-generation", options["model"], dtype=official_dtype(options), device_map="auto"
        )
    package._has_generation_config = False  # So it is greedy, like its other two back ends.
    return package
