"""The Python API, which the commands call too."""

import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

from scorefleet.errors import InputError
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.load import load_corpus
from scorefleet.inputs.options import ReadOptions
from scorefleet.metrics.base import Metric
from scorefleet.metrics.job import make_jobs
from scorefleet.metrics.registry import DEFAULT_METRICS, parse_metric
from scorefleet.options import RunOptions
from scorefleet.results.result import Result
from scorefleet.results.run_dir import RunDir
from scorefleet.runtime.dispatch import Dispatch
from scorefleet.runtime.executor import Executor, check_options, make_executor
from scorefleet.runtime.progress import Progress

Metrics = str | Sequence[str | Metric] | None


class Scorer:
    """Scores many times with the same metrics, keeping models and workers warm between calls.

    `options` are those of `RunOptions`. Close it, or use it in a `with` block, to free them early.
    """

    _remembers = True
    """Whether workers keep small encodings of the references for later calls."""

    def __init__(self, metrics: Metrics = None, *, progress: Progress | None = None, **options: Any) -> None:
        specs = DEFAULT_METRICS if metrics is None else [metrics] if isinstance(metrics, str) else metrics
        self.metrics = [spec if isinstance(spec, Metric) else parse_metric(spec) for spec in specs]
        if not self.metrics:
            raise InputError("The list of metrics is empty. Name one, or leave the list out for the defaults.")
        self._options, self._progress = RunOptions(**options), progress or Progress()
        check_options(self._options)
        self._executor: Executor | None = None
        self._lock = threading.Lock()

    def score(
        self,
        predictions: Any,
        references: Any = None,
        *,
        sources: Any = None,
        out: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Result:
        """Inputs are paths, lists, or Arrow, pandas or Polars columns. `options` are those of `ReadOptions`.

        A dict of predictions is several systems by name, and a list in place of a reference is that row's references.
        `out` is a run directory, which keeps the results and serves those that it already has.
        """
        corpus = load_corpus(predictions, references, sources, ReadOptions(**options))
        if out is None:
            return self.score_corpus(corpus)
        run = RunDir(Path(out))
        return self.score_corpus(corpus.renamed(run.free_names(corpus)), run)

    __call__ = score

    def score_corpus(self, corpus: Corpus, run: RunDir | None = None) -> Result:
        # Every refusal comes before the first model is fetched or worker started.
        settled = [metric.settle(corpus) for metric in self.metrics]
        if run:
            run.prepare()
        settled = [metric.located() for metric in settled]
        with self._lock:
            executor = self._started()
            settled = [metric.on(executor.device_type()) if metric.neural else metric for metric in settled]
            jobs = make_jobs(self.metrics, settled, corpus)
            statistics = Dispatch(jobs, corpus, executor, run.store if run else None, self._progress).run()
        result = Result(corpus, jobs, statistics)
        if run:
            run.write(result)
        return result

    def _started(self) -> Executor:
        if self._executor is None:
            self._executor = make_executor(self._options, any(m.neural for m in self.metrics), self._remembers)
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


def score(predictions: Any, references: Any = None, metrics: Metrics = None, **options: Any) -> Result:
    """Scores once. `options` are those of `Scorer` and of `Scorer.score`."""
    own = {"progress", *(option.name for option in fields(RunOptions))}
    with Scorer(metrics, **{name: options.pop(name) for name in own & set(options)}) as scorer:
        scorer._remembers = False
        return scorer.score(predictions, references, **options)
