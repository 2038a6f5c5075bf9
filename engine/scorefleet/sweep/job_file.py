"""Reads a job file. All that can be known to be wrong is refused here, with its line, before anything is scored."""

from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from scorefleet.api.scoring import Scorer
from scorefleet.errors import InputError
from scorefleet.inputs.options import ReadOptions
from scorefleet.metrics.spec import parse_metric
from scorefleet.options import RunOptions
from scorefleet.presets.preset import load_preset
from scorefleet.runtime.progress import Progress
from scorefleet.storage.folder import reason_of
from scorefleet.storage.naming import checked_name
from scorefleet.sweep.job import Best, Job, check_score
from scorefleet.sweep.settings import Inputs, Pattern
from scorefleet.sweep.trackers.options import TrackerOptions
from scorefleet.sweep.yaml_values import Value, parse
from scorefleet.text.cleaning import parse_steps

Fields = dict[str, Value]

_MOST_BYTES = 1 << 20
_FORMATS = ("table", "json", "csv", "markdown", "latex")
_COMMA_SEPARATED = ("id_column", "reference_column", "sheet")
_NOT_IN_JOBS = {
    "system_column": "A job takes each file for one system. Use `score` for a file that holds several.",
    "explain": "A job writes no report text. Use `score --explain` on a checkpoint.",
    "watch": "Give --watch on the command line.",
    "interval": "Give --interval on the command line.",
}


def _keys_of(*groups: type) -> list[str]:
    return [option.name for group in groups for option in fields(group) if option.name not in _NOT_IN_JOBS]


TEST_SET_KEYS = ["predictions", "references", "source", *_keys_of(ReadOptions)]
"""At the top of the file, they are for every test set."""
JOB_KEYS = [
    *("out", "metrics", "preset", "set", "clean", "test_sets", "test_set", "best", "report", "format"),
    *_keys_of(RunOptions, TrackerOptions),
]
_REPORT_KEYS = ["baseline", "group", "by"]


class JobFile(NamedTuple):
    job: Job
    format: str


def read_job_file(path: Path) -> Value:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {reason_of(error)}.") from None
    if len(data) > _MOST_BYTES:
        raise InputError(f"{path} is over 1 MB, so it is no job file.")
    try:
        root = parse(data, str(path))
        for value in root.named().values():
            _check_merges(value)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or holds itself. Check its brackets and anchors.") from None
    return root


def _check_merges(value: Value, levels: int = 2) -> None:
    """Follows each `<<` now, since one that leads to itself never ends."""
    if value.is_mapping and levels >= 0:
        for inner in value.named().values():
            _check_merges(inner, levels - 1)


def job_of(root: Value, progress: Progress) -> JobFile:
    """Paths are relative to the working directory, which must be the file's folder."""
    elsewhere = _NOT_IN_JOBS | dict.fromkeys(_REPORT_KEYS, "Put it under `report`.")
    top = _given(root.fields([*JOB_KEYS, *TEST_SET_KEYS], elsewhere))
    if "out" not in top:
        raise root.error("the job has no run directory. Add a line such as `out: run`.")
    scorer = _scorer(top, progress)
    test_sets = _test_sets(root, top, scorer)
    job = Job(
        out=top["out"].text(),
        scorer=scorer,
        test_sets=test_sets,
        trackers=_trackers(top),
        best=_best(top["best"], scorer, test_sets) if "best" in top else None,
        report=_report(top.get("report")),
        names_test_sets=test_sets[0].test_set is not None,
    )
    form = top["format"].text() if "format" in top else _FORMATS[0]
    if form not in _FORMATS:
        raise top["format"].error(f"format is one of {', '.join(_FORMATS)}.")
    return JobFile(job, form)


def _given(values: Fields) -> Fields:
    return {key: value for key, value in values.items() if not value.is_null}


def _texts(values: Fields, key: str) -> list[str]:
    return [item.text() for item in values[key].items()] if key in values else []


def _options(group: type, values: Fields) -> dict[str, Any]:
    """Those of a dataclass. They are added one by one, so that a refusal has the line that brought it."""
    types = {option.name: option.type for option in fields(group)}
    options = {}
    for key, value in values.items():
        if key in types:
            options[key] = ",".join(_texts(values, key)) if key in _COMMA_SEPARATED else value.typed(types[key])
            with value.blamed():
                group(**options)
    return options


def _scorer(top: Fields, progress: Progress) -> Scorer:
    metrics = [_metric(item) for item in top["metrics"].items()] if "metrics" in top else None
    changes = [_metric(item, is_whole=False) for item in top["set"].items()] if "set" in top else []
    preset = top["preset"].text() if "preset" in top else None
    clean = _texts(top, "clean")
    if "clean" in top:
        with top["clean"].blamed():
            parse_steps(clean)
    if preset:
        with top["preset"].blamed():
            load_preset(preset)
    options = _options(RunOptions, top)
    # What is left to refuse is an empty list of metrics, or a change that does not fit the preset.
    with top.get("set", top.get("metrics", top["out"])).blamed():
        return Scorer(metrics, preset=preset, changes=changes, clean=clean, progress=progress, **options)


def _metric(item: Value, is_whole: bool = True) -> str:
    example = '"bleu:tokenize=intl,lowercase=true"'
    if item.is_mapping:
        raise item.error(f"write a metric and its options as one value, with no space after the colon: {example}.")
    spec = item.text()
    if "=" in spec.partition(":")[0]:
        raise item.error(f"in [ ], a comma ends a value. Put a metric that has several options in quotes: {example}.")
    if is_whole:
        with item.blamed():
            parse_metric(spec)
    return spec


def _test_sets(root: Value, top: Fields, scorer: Scorer) -> list[Inputs]:
    if "test_sets" not in top:
        if "predictions" not in top:
            raise root.error("the job has nothing to score. Add `test_sets`, each with its references and predictions.")
        name = top["test_set"].text() if "test_set" in top else None
        return [_test_set(name, top.get("test_set", root), top, scorer)]
    if "test_set" in top:
        raise top["test_set"].error("test_set names the only test set of a job that has no test_sets. Remove it.")
    elsewhere = _NOT_IN_JOBS | dict.fromkeys(JOB_KEYS, "It is for the whole job, so put it at the top, not indented.")
    test_sets = [
        _test_set(name, value, _given(top | value.fields(TEST_SET_KEYS, elsewhere)), scorer)
        for name, value in top["test_sets"].named().items()
    ]
    if not test_sets:
        raise top["test_sets"].error("test_sets is empty. Add one, with its references and predictions.")
    files = tuple(file for inputs in test_sets for file in inputs.files)
    return [inputs._replace(excluded=files) for inputs in test_sets]


def _test_set(name: str | None, place: Value, values: Fields, scorer: Scorer) -> Inputs:
    if name is not None:
        with place.blamed():
            checked_name(name)
    patterns = _patterns(values["predictions"]) if "predictions" in values else []
    if not patterns:
        raise place.error('this test set has no predictions. Add a line such as `predictions: "outputs/*/val.jsonl"`.')
    given = _options(ReadOptions, values)
    with place.blamed():
        options = scorer.read_options(**given)
    source = values["source"].text() if "source" in values else None
    return Inputs(patterns, _texts(values, "references"), source, options, name, follows_references=True)


def _patterns(predictions: Value) -> list[Pattern]:
    patterns: list[Pattern] = []
    for item in predictions.items():
        named = item.named() if item.is_mapping else {"": item}
        patterns += (Pattern(value.text(), name, by_wildcards=True) for name, value in named.items())
    return patterns


def _trackers(top: Fields) -> TrackerOptions:
    """`wandb: off` must not upload to a project called off."""
    chosen = {key: top[key] for key in _keys_of(TrackerOptions) if key in top and top[key].truth is not False}
    for option in fields(TrackerOptions):
        if option.name in chosen and chosen[option.name].truth:
            raise chosen[option.name].error(f"say where to log, as `{option.name}: {option.metadata['metavar']}`.")
    return TrackerOptions(**_options(TrackerOptions, chosen))


def _best(best: Value, scorer: Scorer, test_sets: list[Inputs]) -> Best:
    values = best.fields(["test_set", "score"]) if best.is_mapping else {"score": best}
    names = [inputs.test_set for inputs in test_sets]
    if "score" not in values or (len(names) > 1 and "test_set" not in values):
        raise best.error(f"say what picks the best, as `best: {{test_set: {names[0] or 'NAME'}, score: SCORE}}`.")
    score = values["score"].text()
    with values["score"].blamed():
        check_score(scorer, score)
    name = values["test_set"].text() if "test_set" in values else names[0]
    if name not in names:
        has = ", ".join(filter(None, names)) or "one without a name"
        raise values["test_set"].error(f"the job has no test set {name!r}. It has {has}.")
    return Best(score, name)


def _report(report: Value | None) -> dict[str, Any] | None:
    if report is None or report.truth:
        return {}
    if report.truth is False:
        return None
    if not report.is_mapping:
        raise report.error(
            f"report takes false, or any of {', '.join(_REPORT_KEYS)}. It is written to OUT/report.html."
        )
    return {key: value.text() for key, value in _given(report.fields(_REPORT_KEYS)).items()}
