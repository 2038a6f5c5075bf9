"""`score` and `Scorer`, which the commands call too."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from scorefleet.errors import InputError
from scorefleet.hashing import MOST_ROWS_HASHED_WHOLE
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.describe import describe
from scorefleet.inputs.in_step import CannotStream, FilesInStep, files_in_step
from scorefleet.inputs.load import Opener, load_corpus, references_alone
from scorefleet.inputs.options import ReadOptions
from scorefleet.inputs.paths import PathName
from scorefleet.inputs.spans import Unreachable
from scorefleet.metrics import plugins
from scorefleet.metrics.base import Context, Metric, Needs
from scorefleet.metrics.job import Fit, FittedJob, Request, Resolved, make_jobs
from scorefleet.metrics.registry import DEFAULT_METRICS
from scorefleet.metrics.spec import parse_metric
from scorefleet.options import RunOptions, take_run_options
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.scoring import Scoring
from scorefleet.runtime.workers import Workers
from scorefleet.stats.result import Result, Scored
from scorefleet.stats.tally import Tally
from scorefleet.storage.naming import checked_name, name_of_test_set
from scorefleet.text.markup import check_markup

if TYPE_CHECKING:
    from scorefleet.storage.annotations import KeptAnnotations
    from scorefleet.storage.run_dir import RunDir

log = logging.getLogger(__name__)

_READ_OPTIONS = {option.name for option in fields(ReadOptions)}

Metrics = str | Metric | Sequence[str | Metric] | None


class Cleaner:
    """The user's own cleaning steps, and the check for markup that they leave."""

    def __init__(self, names: str | Sequence[str]) -> None:
        self.names = (names,) if isinstance(names, str) else tuple(names)
        self._steps: tuple[str, ...] = ()
        if self.names:
            from scorefleet.text.cleaning import parse_steps

            self._steps = parse_steps(self.names)

    def add(self, steps: Sequence[str]) -> None:
        """A preset's steps that remove markup must come before the check too."""
        new = tuple(step for step in steps if step not in self._steps)
        self.names += new
        self._steps += new

    @property
    def accepts_markup(self) -> bool:
        return "none" in self.names

    def clean(self, corpus: Corpus) -> Corpus:
        return _cleaned(corpus, self._steps)

    def apply(self, corpus: Corpus) -> tuple[Corpus, dict[str, dict[str, int]]]:
        """The cleaned texts, and by system the counts of rows that still have markup."""
        corpus = self.clean(corpus)
        return corpus, check_markup(corpus, self.accepts_markup)


def _cleaned(corpus: Corpus, steps: Sequence[str]) -> Corpus:
    if not steps:
        return corpus
    from scorefleet.text.cleaning import clean

    return clean(corpus, steps)


class Scorer:
    """Scores many times with the same metrics, keeping models and workers warm between calls.

    `metrics` add to those of `preset`, and `changes` set options of the preset's. `clean` names steps that all texts go
    through first. `fit_on` are references that fitted metrics learn from, in place of each call's. With `remember`,
    workers keep the references' annotations for later calls. `options` are those of `RunOptions`.
    Close it, or use it in a `with` block, to free its workers early.
    """

    def __init__(
        self,
        metrics: Metrics = None,
        *,
        preset: PathName | None = None,
        changes: Sequence[str] = (),
        clean: str | Sequence[str] = (),
        fit_on: Any = None,
        remember: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> None:
        self.requests: list[Request] = []
        self.cleaner = Cleaner(clean)
        self._preset_steps: tuple[str, ...] = ()
        self._reading: dict[str, Any] = {}
        if preset is not None:
            from scorefleet.presets.preset import load_preset

            chosen = load_preset(preset, changes)
            self.requests = chosen.requests
            self.cleaner.add(chosen.markup_steps)
            self._preset_steps = tuple(step for step in chosen.clean if step not in chosen.markup_steps)
            self._reading = chosen.read
        elif changes:
            raise InputError("--set changes a preset's metrics. Without --preset, put the options after -m NAME:.")
        self._preset_requests = len(self.requests)
        if metrics is None:
            metrics = () if preset else DEFAULT_METRICS
        self.requests += map(Request, metrics_of(metrics))
        if not self.requests:
            raise InputError("The list of metrics is empty. Name one, or leave the list out for the defaults.")
        has_models = any(request.metric.loads_model for request in self.requests)
        self.workers = Workers(RunOptions(**options), has_models, remember)
        self.progress = progress or Progress()
        self._resolved: dict[bool, list[Metric]] = {}
        self.fit_on = None if fit_on is None else self._fit_corpora(fit_on)
        self._fits: dict[tuple[int, Metric], Fit] = {}

    def score(
        self,
        predictions: Any,
        references: Any = None,
        *,
        sources: Any = None,
        out: PathName | None = None,
        test_set: str | None = None,
        explain: PathName | None = None,
        keep_rows: bool = True,
        **options: Any,
    ) -> Result:
        """Inputs are paths, lists, or Arrow, pandas or Polars columns. `options` are those of `ReadOptions`.

        A dict of predictions is several systems by name, and a list in place of a reference is that row's references.
        `out` is a run directory, which keeps the results and serves those that it already has. `test_set` names the
        references in the records and in that directory. `explain` is a file for the judges' words. Without
        `keep_rows` the result may lack `rows`, and large inputs take far less disk.
        """
        reading = self.read_options(**options)
        if reading.metadata and out is None:
            raise InputError("--metadata serves `compare` and `report`, which read a run directory. Name one with -o.")
        if test_set is not None:
            checked_name(test_set)
        run = None if out is None else _run_dir(out)
        opener = Opener(reading)
        scored = None
        try:
            files = files_in_step(predictions, references, sources, opener, self.references_optional)
            scored = self._score_in_step(files, run, test_set, explain, keep_rows)
        except CannotStream as error:
            cause = str(error)
        except Unreachable as error:
            cause = f"a worker cannot use the same files: {str(error).rstrip('.')}"
            opener = Opener(reading)  # They may have changed.
        if scored is None:
            corpus = load_corpus(predictions, references, sources, reading, self.references_optional, opener)
            if len(corpus) > MOST_ROWS_HASHED_WHOLE or self.workers.are_a_cluster:
                log.info("This process reads the inputs whole and hands out their rows, since %s.", cause)
            if run:
                run.check_test_set(corpus, test_set)
            scored = self.score_corpus(corpus, run, explain=explain, keep_rows=keep_rows or run is not None)
        if run:
            scored.result.rename(run.write(scored, test_set))
        else:
            scored.result.test_set = name_of_test_set(scored.corpus, test_set)
        return scored.result

    __call__ = score

    def _score_in_step(
        self, files: FilesInStep, run: "RunDir | None", test_set: str | None, explain: PathName | None, keep_rows: bool
    ) -> Scored:
        from scorefleet.api.streaming import score_in_step

        if explain:
            raise CannotStream("--explain is for judges, which need all the rows at once")
        with self.workers.lock:
            return score_in_step(self, files, run, test_set, keep_rows)

    @property
    def cleaning(self) -> tuple[str, ...]:
        """All the steps that any metric's texts go through."""
        return self.cleaner.names + self._preset_steps

    @property
    def references_optional(self) -> bool:
        return not any(request.metric.reads_references for request in self.requests)

    def read_options(self, **options: Any) -> ReadOptions:
        """The preset's, and over them any that are given."""
        if unknown := options.keys() - _READ_OPTIONS:
            raise TypeError(f"score() got an unexpected keyword argument {min(unknown)!r}")
        return ReadOptions(**self._reading | options)

    def check_predictions(self, corpus: Corpus) -> None:
        """Refuses predictions whose score would be nonsense, as `score_corpus` would."""
        self.cleaner.apply(corpus)

    def score_corpus(
        self,
        corpus: Corpus,
        run: "RunDir | None" = None,
        annotations: "KeptAnnotations | None" = None,
        explain: PathName | None = None,
        keep_rows: bool = True,
    ) -> Scored:
        """It fills the store of `run`, and leaves the run's tables to `run.write`."""
        corpus = run.matched(corpus) if run else corpus
        texts, markup = self.cleaner.apply(corpus)
        corpora = self.corpora(texts)
        # Refusals come before any model is fetched, and a model that cannot be had before any metric runs.
        for request, own in zip(self.requests, corpora, strict=True):
            with plugins.redacted(request.metric):
                request.metric.check(own)
        if explain:
            from scorefleet.storage.explanations import check_explain

            check_explain(explain, run, any(request.metric.is_judge for request in self.requests))
        if run:
            run.prepare()
        with self.workers.lock:
            work = make_jobs(self.resolve_for(corpora))
            tally = Tally(len(corpus), corpus.ids, keep_rows)
            self.run_jobs(work, tally, run, annotations, explain)
        counts = {system: describe(texts, system) | markup.get(system, {}) for system in texts.systems}
        return Scored(corpus, work, Result([fitted.job for fitted in work], tally, counts, texts.row_numbers))

    def run_jobs(
        self,
        work: list[FittedJob],
        tally: Tally,
        run: "RunDir | None" = None,
        annotations: "KeptAnnotations | None" = None,
        explain: PathName | None = None,
    ) -> None:
        """Judges come after the other metrics, since each needs a whole GPU."""
        executor = self.workers.executor()
        with run.store.scoring() if run else nullcontext() as store:
            Scoring(work, tally, executor, self.progress, store, annotations).run()
        if any(job.metric.is_judge for job in work):
            from scorefleet.runtime.judging import judge_all

            judge_all(work, tally, executor, self.progress, run, explain)

    def corpora(self, corpus: Corpus) -> list[Corpus]:
        """The texts as each request's metric sees them.

        A preset's cleaning stands in for a tokeniser. So a model that is added to it, which has its own, is spared it.
        """
        as_in_preset = _cleaned(corpus, self._preset_steps)
        return [
            as_in_preset if place < self._preset_requests or request.metric.needs is Needs.CORE else corpus
            for place, request in enumerate(self.requests)
        ]

    def resolve_for(self, corpora: list[Corpus]) -> list[Resolved]:
        """Each request with its texts, its metric's defaults filled in, and its fit if `fit_on` gave one."""
        metrics = self._metrics_for(corpora[0])
        return list(map(Resolved, self.requests, metrics, corpora, self._fits_of(metrics)))

    def _metrics_for(self, corpus: Corpus) -> list[Metric]:
        has_sources = corpus.sources is not None
        earlier = self._resolved.get(has_sources)
        if not earlier or not all(files.is_here() for metric in earlier for files in getattr(metric, "files", ())):
            metrics = (request.metric for request in self.requests)
            self._resolved[has_sources] = resolved(metrics, has_sources, self.workers)
        for metric in self._resolved[has_sources]:
            if metric.reads_sources and not has_sources:
                raise InputError(f"{metric.name} needs sources. Add a source column, or give --source FILE.")
            if metric.reads_references and not corpus.has_references:
                raise InputError(f"{metric.name} needs references with this model. Give them with -r.")
        return self._resolved[has_sources]

    def _fit_corpora(self, references: Any) -> list[Corpus]:
        """`fit_on`, cleaned as each request's texts are."""
        if not any(request.metric.is_fitted for request in self.requests):
            raise InputError("fit_on serves cider and bertscore:idf=true, and none of these metrics is fitted.")
        corpus = references_alone(references, ReadOptions(**self._reading))
        return self.corpora(self.cleaner.apply(corpus)[0])

    def _fits_of(self, metrics: list[Metric]) -> Iterator[Fit | None]:
        for place, metric in enumerate(metrics):
            if self.fit_on and metric.is_fitted and (place, metric) not in self._fits:
                self._fits[place, metric] = Fit.of(metric, self.fit_on[place])
            yield self._fits.get((place, metric)) if self.fit_on else None

    def resolve_again(self) -> None:
        """For when a file that an option names has changed."""
        self._resolved.clear()

    def close(self) -> None:
        self.workers.close()
        self.resolve_again()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy may be on another machine, with other files and another device."""
        return vars(self) | {"_resolved": {}, "progress": Progress()}


def _run_dir(location: PathName) -> "RunDir":
    from scorefleet.storage.run_dir import RunDir

    return RunDir(location)


def metrics_of(given: Metrics) -> list[Metric]:
    specs = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [parse_metric(spec) if isinstance(spec, str) else plugins.checked(spec) for spec in specs]


def resolved(metrics: Iterable[Metric], has_sources: bool, workers: Workers) -> list[Metric]:
    context = Context(has_sources, lambda: workers.executor().device_type())
    ready = []
    for metric in metrics:
        with plugins.redacted(metric):
            ready.append(metric.resolve(context))
    return ready


def scorer_options(options: dict[str, Any]) -> dict[str, Any]:
    """Takes those that are for `Scorer` itself out of `options`."""
    own = {"preset", "changes", "clean", "fit_on", "progress"}
    return {name: options.pop(name) for name in own & set(options)} | take_run_options(options)


def score(predictions: Any, references: Any = None, metrics: Metrics = None, **options: Any) -> Result:
    """Scores once. `options` are those of `Scorer` and of `Scorer.score`."""
    with Scorer(metrics, remember=False, **scorer_options(options)) as scorer:
        return scorer.score(predictions, references, **options)
