"""A reward function for reinforcement learning, in the forms that TRL, verl and ms-swift call."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.api.row_scorer import SYSTEM, RowScorer
from scorefleet.api.scoring import Metrics, metrics_of
from scorefleet.errors import InputError
from scorefleet.hashing import digest
from scorefleet.inputs.arrays import lists_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.names import listed
from scorefleet.metrics import plugins
from scorefleet.metrics.base import Metric, Needs
from scorefleet.metrics.batch import Batch
from scorefleet.metrics.job import Resolved, make_jobs
from scorefleet.metrics.row_score import RowScore, row_scores, row_values
from scorefleet.options import RunOptions
from scorefleet.runtime.worker import Work
from scorefleet.text.cleaning import parse_steps
from scorefleet.text.marks import without_reasoning
from scorefleet.training.completions import references_of, scorable_column, text_of
from scorefleet.training.gathering import Gatherer
from scorefleet_kernels.ragged import bounds_over

Weights = Mapping[str | Metric, float] | str | Metric

_CANNOT_BE_REFUSED = 256  # No metric's limit on a text is as low as this many characters.


class _Term(NamedTuple):
    metric: int
    """Its place among the scorer's."""
    score: str
    factor: float


class _Row(NamedTuple):
    completion: str
    references: list[str]
    source: str | None


class Reward:
    """A weighted sum of row scores, each on its own scale, and negated where lower is better.

    `weights` has a weight by score, as in `{"rouge-l": 1, "bertscore-f1:model=distilroberta-base": 2}`. The scores may
    also be those of `metrics`. `fit_on` are the references that fitted metrics learn from. Reasoning is removed, and
    `clean` adds further steps, or with "none" leaves the texts as they are. `options` are those of `RunOptions`.
    """

    def __init__(
        self,
        weights: Weights,
        *,
        metrics: Metrics = None,
        fit_on: Any = None,
        clean: str | Sequence[str] = (),
        reference_column: str = "reference",
        source_column: str | None = None,
        name: str | None = None,
        **options: Any,
    ) -> None:
        weighted = _weighted(weights, metrics_of(metrics) if metrics else [])
        used = list(dict.fromkeys(score.metric for score, _ in weighted))
        self._terms = [_Term(used.index(score.metric), score.name, score.sign * weight) for score, weight in weighted]
        names = [clean] if isinstance(clean, str) else list(clean)
        self._steps = parse_steps(names if "none" in names else ["reasoning", *names])
        # A trainer's own Ray, as verl's is, has no room for our workers.
        running = asdict(RunOptions(**{"ray": "off", **options}))
        self._scorer = RowScorer(list(map(_tolerant, used)), clean=self._steps or "none", fit_on=fit_on, **running)
        self._scorer.require_fits("on the samples of one prompt, which share a reference, every weight would be 0")
        self._has_models = any(metric.needs is not Needs.CORE for metric in used)
        self._ready: Work = []
        """After the first call, our own lexical metrics, which have nothing more to check."""
        self._reference_column = reference_column
        self._source_column = source_column
        self._gatherer: Gatherer[_Row, float | None] = Gatherer()
        self.__name__ = name or self._default_name(weighted)

    def __call__(self, completions: Any = None, *positional: Any, **columns: Any) -> Any:
        """A reward for each of `completions`, and None for a row without a reference or a score. Or as verl calls."""
        if completions is not None:
            references = positional[0] if positional else self._column(columns, "reference", self._reference_column)
            sources = self._column(columns, "source", self._source_column) if self._source_column else None
            return self._rewards(self._rows(completions, references, sources))
        # verl takes no None.
        if "solution_str" in columns:
            (row,) = self._verl_rows([columns["solution_str"]], [columns["ground_truth"]], [columns.get("extra_info")])
            value = self._gatherer.value_of(row, self._rewards) if self._has_models else self._rewards([row])[0]
            return value or 0.0
        if "solution_strs" in columns:
            rows = self._verl_rows(columns["solution_strs"], columns["ground_truths"], columns.get("extra_infos"))
            return [value or 0.0 for value in self._rewards(rows)]
        raise InputError("Call a reward with completions= and the column of references, or as verl does.")

    def as_class(self) -> type:
        """For ms-swift, which builds a reward from a class and logs it under the class's name."""

        def start(instance: object, *arguments: Any, **options: Any) -> None:
            """The trainer's arguments are of no use to it."""

        return type(self.__name__, (), {"__init__": start, "__call__": staticmethod(self)})

    def close(self) -> None:
        """Frees the models early."""
        self._scorer.close()

    def __repr__(self) -> str:
        return f"Reward({self.__name__})"

    def _default_name(self, weighted: list[tuple[RowScore, float]]) -> str:
        """Trainers average the logs of rewards that share a name. So it ends in a hash of what it does not spell."""
        terms = [score.name if weight == 1 else f"{weight!r}x{score.name}" for score, weight in weighted]
        spelt = "_".join(terms)
        name = re.sub(r"[^\w.-]", "_", spelt)  # MLflow takes few other characters.
        settings = [
            f"{score.name}:{option.name}={getattr(score.metric, option.name)}"
            for score, _ in weighted
            for option in score.metric.option_fields()
            if getattr(score.metric, option.name) != option.default
        ]
        settings += self._scorer.fit_digests
        columns = (self._reference_column, self._source_column)
        if settings or name != spelt or self._steps != ("reasoning",) or columns != ("reference", None):
            name += "_" + digest(spelt, *settings, repr(self._steps), repr(columns))[:6]
        return name

    def _column(self, columns: Any, role: str, name: str) -> Any:
        given = columns if isinstance(columns, Mapping) else {}
        if name not in given:
            raise InputError(
                f"The reward {self.__name__} reads {role}s from the column {name!r}, and was given "
                f"{listed(given) or 'no column'}. Name the right one with {role}_column=."
            )
        return given[name]

    def _verl_rows(self, completions: Any, references: Any, extras: Any) -> list[_Row]:
        sources = None
        if self._source_column:
            extras = [None] * len(completions) if extras is None else extras
            sources = [self._column(extra, "source", self._source_column) for extra in extras]
        return self._rows(completions, references, sources)

    def _rows(self, completions: Any, references: Any, sources: Any) -> list[_Row]:
        if isinstance(completions, str):
            raise InputError("completions is a list, even of a single one.")
        if sources is None:
            sources = [None] * len(completions)
        for role, column in (("references", references), ("sources", sources)):
            if isinstance(column, str) or not hasattr(column, "__len__") or len(column) != len(completions):
                raise InputError(f"There are {len(completions)} completions, so the {role} must be a list of as many.")
        return [
            _Row(text_of(completion), references_of(cell), self._source_of(source))
            for completion, cell, source in zip(completions, references, sources, strict=True)
        ]

    def _source_of(self, cell: Any) -> str | None:
        if not self._source_column:
            return None
        if not isinstance(cell, str):
            raise InputError(f"A source is a string, and the column {self._source_column} has a {type(cell).__name__}.")
        return cell

    def _rewards(self, rows: list[_Row]) -> list[float | None]:
        scored = [row for row in rows if row.references]
        if not scored:
            return [None] * len(rows)
        metrics, statistics = self._statistics(scored)
        total = np.zeros(len(scored))
        for place, score, factor in self._terms:
            total += factor * row_values(metrics[place], score, statistics[place])
        # A judge may give no verdict on what a model wrote.
        values = (value if math.isfinite(value) else None for value in total.tolist())
        return [next(values) if row.references else None for row in rows]

    def _statistics(self, rows: list[_Row]) -> tuple[list[Metric], list[np.ndarray]]:
        """With the metrics, resolved."""
        if self._ready:
            # A step has few rows, and planning tasks for them would take longer than scoring them.
            batch = self._batch(rows)
            statistics = [plugins.statistics_of(metric, batch, fitted) for metric, fitted in self._ready]
            return [metric for metric, _ in self._ready], statistics
        resolved = self._resolved(rows)
        jobs = [job for each in resolved for job in make_jobs([each])]
        if not self._has_models and self._steps in ((), ("reasoning",)) and not any(job.metric.code for job in jobs):
            self._ready = [(job.metric, job.fitted) for job in jobs]
        return [job.metric for job in jobs], self._scorer.statistics(jobs)

    def _batch(self, rows: list[_Row]) -> Batch:
        places: dict[str, int] = {}
        completions = [places.setdefault(row.completion, len(places)) for row in rows]
        references = [places.setdefault(text, len(places)) for row in rows for text in row.references]
        bounds = [0, *accumulate(len(row.references) for row in rows)]
        return Batch(self._column_of(places), np.array(completions), np.array(references), np.array(bounds))

    def _column_of(self, texts: Iterable[str]) -> pa.Array:
        """Reasoning goes before a text is cut, or a long thought would lose its answer."""
        return scorable_column(map(without_reasoning, texts) if self._steps else texts)

    def _resolved(self, rows: list[_Row]) -> list[Resolved]:
        """Where a metric refuses a completion for its length, the longest are cut until it takes them."""
        corpus = self._corpus(rows)
        while True:
            try:
                return self._scorer.resolved(corpus)
            except InputError:
                self._scorer.resolved(replace(corpus, systems={SYSTEM: scorable_column([""] * len(rows))}))
                completions = corpus.systems[SYSTEM].to_pylist()
                limit = max(map(len, completions)) * 3 // 4
                if limit < _CANNOT_BE_REFUSED:
                    raise
                corpus = replace(corpus, systems={SYSTEM: scorable_column([text[:limit] for text in completions])})

    def _corpus(self, rows: list[_Row]) -> Corpus:
        references = self._column_of(text for row in rows for text in row.references)
        corpus = Corpus(
            references=lists_of(references, bounds_over([row.references for row in rows])),
            systems={SYSTEM: self._column_of(row.completion for row in rows)},
            sources=scorable_column([row.source or "" for row in rows]) if self._source_column else None,
        )
        return corpus if self._steps == ("reasoning",) else self._scorer.cleaner.clean(corpus)


def reward(weights: Weights, **options: Any) -> Reward:
    """A reward function for TRL, verl or ms-swift. See `Reward` for the arguments."""
    return Reward(weights, **options)


def _tolerant(metric: Any) -> Metric:
    """A judge that cannot make sense of some completions must not stop the training."""
    return replace(metric, failed="accept") if metric.is_judge else metric


def _weighted(weights: Weights, offered: list[Metric]) -> list[tuple[RowScore, float]]:
    if isinstance(weights, str | Metric):
        weights = {weights: 1}
    if not isinstance(weights, Mapping) or not weights:
        raise InputError('A reward takes a weight for each of its scores, such as {"rouge-l": 1, "chrf": 0.01}.')
    weighted: list[tuple[RowScore, float]] = []
    for wanted, weight in weights.items():
        score, *others = row_scores(wanted, offered)
        if others:
            choices = ", ".join(each.name for each in (score, *others))
            raise InputError(f"{score.metric.name} has several scores. Name one, such as {choices}.")
        if not isinstance(weight, Real) or not math.isfinite(weight):
            raise InputError(f"The weight of {score.name} must be a finite number.")
        weighted.append((score, int(weight) if float(weight).is_integer() else float(weight)))
    return weighted
