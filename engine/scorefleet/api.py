"""The Python API, which the commands call too."""

import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.load import load_corpus
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName
from scorefleet.metrics.base import Context, Metric
from scorefleet.metrics.job import Request, make_jobs, settled
from scorefleet.metrics.plugins import checked
from scorefleet.metrics.registry import DEFAULT_METRICS
from scorefleet.metrics.spec import parse_metric
from scorefleet.options import RunOptions
from scorefleet.runtime.choice import make_executor
from scorefleet.runtime.dispatch import Dispatch
from scorefleet.runtime.executor import Executor
from scorefleet.runtime.progress import Progress
from scorefleet.stats.result import Result

if TYPE_CHECKING:
    from scorefleet.storage.run_dir import RunDir

Metrics = str | Metric | Sequence[str | Metric] | None


class Scorer:
    """Scores many times with the same metrics, keeping models and workers warm between calls.

    `metrics` add to those of `preset`, and `changes` set options of the preset's. With `remember`, workers keep small
    encodings of the references for later calls. `options` are those of `RunOptions`.
    Close it, or use it in a `with` block, to free its workers early.
    """

    def __init__(
        self,
        metrics: Metrics = None,
        *,
        preset: PathName | None = None,
        changes: Sequence[str] = (),
        remember: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> None:
        self.requests: list[Request] = []
        self.cleaning: tuple[str, ...] = ()
        self._reading: dict[str, Any] = {}
        if preset is not None:
            from scorefleet.presets.preset import load_preset

            chosen = load_preset(preset, changes)
            self.requests, self.cleaning, self._reading = chosen.requests, chosen.clean, chosen.read
        elif changes:
            raise InputError("--set changes a preset's metrics. Without --preset, put the options after -m NAME:.")
        if metrics is None:
            metrics = () if preset else DEFAULT_METRICS
        specs = metrics if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
        self.requests += [Request(parse_metric(spec) if isinstance(spec, str) else checked(spec)) for spec in specs]
        if not self.requests:
            raise InputError("The list of metrics is empty. Name one, or leave the list out for the defaults.")
        self._options, self._remember, self._progress = RunOptions(**options), remember, progress or Progress()
        self._executor: Executor | None = None
        self._lock = threading.Lock()

    def score(
        self,
        predictions: Any,
        references: Any = None,
        *,
        sources: Any = None,
        out: PathName | None = None,
        **options: Any,
    ) -> Result:
        """Inputs are paths, lists, or Arrow, pandas or Polars columns. `options` are those of `ReadOptions`.

        A dict of predictions is several systems by name, and a list in place of a reference is that row's references.
        `out` is a run directory, which keeps the results and serves those that it already has.
        """
        corpus = load_corpus(predictions, references, sources, self.read_options(**options))
        if out is None:
            return self.score_corpus(corpus)
        from scorefleet.storage.run_dir import RunDir

        run = RunDir(out)
        result = self.score_corpus(
            corpus if isinstance(predictions, Mapping) else corpus.renamed(run.free_names(corpus)), run
        )
        run.write(result)
        return result

    __call__ = score

    def read_options(self, **options: Any) -> ReadOptions:
        """The preset's, and over them any that are given."""
        return ReadOptions(**self._reading | options)

    def score_corpus(self, corpus: Corpus, run: "RunDir | None" = None) -> Result:
        cleaned = corpus
        if self.cleaning:
            from scorefleet.text.cleaning import clean

            cleaned = clean(corpus, self.cleaning)
        # Refusals come before any model is fetched, and a model that cannot be had before any metric runs.
        context = Context(cleaned.sources is not None, lambda: self._started().device_type())
        ready = [settled(request.metric, cleaned, context) for request in self.requests]
        if run:
            run.prepare()
        with self._lock:
            executor = self._started()
            jobs = make_jobs(self.requests, ready, cleaned)
            statistics = Dispatch(jobs, cleaned, executor, run.store if run else None, self._progress).run()
        return Result(corpus, jobs, statistics, cleaned.cleaning)

    def _started(self) -> Executor:
        if self._executor is None:
            neural = any(request.metric.neural for request in self.requests)
            self._executor = make_executor(self._options, neural, self._remember)
            self._finalizer = weakref.finalize(self, self._executor.close)
        return self._executor

    def close(self) -> None:
        if self._executor:
            self._finalizer()
            self._executor = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def scorer_options(options: dict[str, Any]) -> dict[str, Any]:
    """Takes those that are for `Scorer` itself out of `options`."""
    own = {"preset", "changes", "progress", *(option.name for option in fields(RunOptions))}
    return {name: options.pop(name) for name in own & set(options)}


def score(predictions: Any, references: Any = None, metrics: Metrics = None, **options: Any) -> Result:
    """Scores once. `options` are those of `Scorer` and of `Scorer.score`."""
    with Scorer(metrics, remember=False, **scorer_options(options)) as scorer:
        return scorer.score(predictions, references, **options)
