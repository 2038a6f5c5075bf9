"""A corpus that arrives in batches, on any number of ranks."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pyarrow as pa

from scorefleet.api.row_scorer import NO_FIT, SYSTEM, RowScorer
from scorefleet.api.scoring import Metrics
from scorefleet.columns import bounds_of, column_of
from scorefleet.errors import InputError, ScorefleetError
from scorefleet.hashing import digest
from scorefleet.inputs.arrays import hashes_of, lists_of
from scorefleet.inputs.cells import MAX_CHARACTERS
from scorefleet.inputs.corpus import Corpus
from scorefleet.inputs.describe import measure, summarise
from scorefleet.inputs.load import load_corpus
from scorefleet.inputs.names import shown_id
from scorefleet.metrics.job import FittedJob, Job, make_jobs
from scorefleet.stats.result import Result
from scorefleet.stats.tally import Tally
from scorefleet.text.markup import check_markup, find_markup
from scorefleet.training.rows import ScoredRows, dealt_order, in_order, joined, natural_order, take_rows
from scorefleet_kernels.lexical.texts import Texts

WAITING_ROWS = 1024
"""Small batches wait until they come to this many rows, since a call's fixed cost is that of some hundred rows."""

Id = int | str
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class _State:
    """What ranks send each other."""

    settings: str
    """A hash of the metrics, the cleaning and the fit."""
    layout: tuple[bool, bool, bool] | None = None
    """Whether rows come with ids, with references and with sources."""
    parts: list[ScoredRows] = field(default_factory=list)
    hashes: dict[Id, tuple[int, int]] = field(default_factory=dict)
    """By id, in the rows' order: a hash of the prediction, and one of the references and the source."""
    ids: list[Id] = field(default_factory=list)
    """Each row's. After a merge, some may repeat."""

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def check_layout(self, layout: tuple[bool, bool, bool]) -> None:
        for what, earlier, now in zip(("ids", "references", "sources"), self.layout or layout, layout, strict=True):
            if earlier != now:
                raise InputError(f"Some batches have {what} and others do not. Give them with every batch, or none.")

    def check_id(self, row_id: Id, hashes: tuple[int, int], among: dict[Id, tuple[int, int]]) -> None:
        earlier = among.get(row_id, hashes)
        if earlier != hashes:
            what = "predictions" if earlier[0] != hashes[0] else "references or sources"
            shown = row_id if isinstance(row_id, int) else shown_id(row_id)
            raise InputError(
                f"{'An id' if shown is None else f'The id {shown}'} comes with two different {what}. Give each row "
                "an id of its own, decode without sampling, and call reset() between evaluations."
            )

    def first_comers(self, ids: list[Id], hashes: list[tuple[int, int]]) -> list[int]:
        """The rows whose ids have not come before. It refuses an id that comes with other texts."""
        new: dict[Id, tuple[int, int]] = {}
        rows = []
        for row, (row_id, own) in enumerate(zip(ids, hashes, strict=True)):
            if row_id in self.hashes or row_id in new:
                self.check_id(row_id, own, new if row_id in new else self.hashes)
            else:
                new[row_id] = own
                rows.append(row)
        return rows

    def add(self, other: "_State") -> None:
        """Changes nothing if it refuses."""
        if other.settings != self.settings:
            raise InputError("These accumulators differ in their metrics, cleaning or fit_on. Make them alike.")
        if other.layout is None:
            return
        self.check_layout(other.layout)
        for row_id in self.hashes.keys() & other.hashes.keys():
            self.check_id(row_id, other.hashes[row_id], self.hashes)
        self.layout = other.layout
        self.parts += other.parts
        self.hashes |= other.hashes
        self.ids += other.ids


class Accumulator:
    """Takes a corpus a batch at a time, and gives the result of scoring it in one call.

    `options` are those of `Scorer`. Without `refuse_markup`, predictions that are mostly markup are scored as they are,
    whatever the cleaning. It can be pickled and copied, and loads its models on first use.
    """

    def __init__(self, metrics: Metrics = None, *, refuse_markup: bool = True, **options: Any) -> None:
        self._scorer = RowScorer(metrics, **options)
        self._accepts_markup = self._scorer.cleaner.accepts_markup or not refuse_markup
        self._reading = self._scorer.read_options()
        requests = [(request.metric.name, request.metric.options, request.labels) for request in self._scorer.requests]
        self._settings = digest(repr(requests), *self._scorer.cleaning, *self._scorer.fit_digests)
        self.reset()

    def reset(self) -> None:
        """Forgets the rows, and keeps the models."""
        self._state = _State(self._settings)
        self._waiting: list[Corpus] = []
        self._waiting_rows = 0

    def update(self, predictions: Any, references: Any = None, ids: Any = None, *, sources: Any = None) -> None:
        """Adds a batch, in the forms that `score` takes. A row whose id has come before is dropped."""
        if isinstance(predictions, str) or isinstance(references, str):
            raise InputError("update takes a list of predictions and a list of references, even for a single row.")
        if _is_empty(predictions) and (references is None or _is_empty(references)):
            return  # A rank may be dealt no rows.
        corpus = self._read(predictions, references, sources)
        ids = corpus.ids if ids is None else ids
        layout = (ids is not None, corpus.has_references, corpus.sources is not None)
        self._state.check_layout(layout)
        if ids is not None:
            corpus = self._new_rows(corpus, _ids_of(ids, len(corpus)))
        self._state.layout = layout
        if len(corpus):
            self._waiting.append(corpus)
            self._waiting_rows += len(corpus)
        if self._waiting_rows >= WAITING_ROWS:
            self._score_waiting()

    def merge(self, other: "Accumulator") -> Self:
        """Adds the rows of another, after its own."""
        if not isinstance(other, Accumulator):
            raise InputError(f"merge takes another Accumulator, and not a {type(other).__name__}.")
        self._score_waiting()
        other._score_waiting()
        self._state.add(other._state)
        return self

    def compute(self, *, gather: bool = True) -> Result:
        """The result of all the rows so far. Where torch.distributed is up, every rank calls it and gets all ranks'.

        With `gather=False`, it is the result of this rank's rows.
        """
        distributed = sys.modules.get("torch.distributed")
        if gather and distributed and distributed.is_available() and distributed.is_initialized():
            states = self._gathered(distributed)
        else:
            self._score_waiting()
            states = [self._state]
        whole = _State(self._settings)
        for state in states:
            whole.add(state)
        if not whole.parts:
            raise InputError("The accumulator has no rows. Call update before compute.")
        if len({tuple(job.signature for job in part.jobs) for part in whole.parts}) > 1:
            raise InputError("The rows were scored with different models or precisions. Give every rank the same.")
        order, ids = _by_id(whole.ids) if whole.ids else (dealt_order([state.size for state in states]), None)
        return self._result(in_order(whole.parts, order), ids, has_ids=bool(whole.ids))

    def close(self) -> None:
        """Frees the workers and the models early."""
        self._scorer.close()

    def __getstate__(self) -> dict[str, Any]:
        self._score_waiting()  # So that no text goes into a checkpoint, unless a fit needs it.
        return vars(self)

    def _read(self, predictions: Any, references: Any, sources: Any) -> Corpus:
        # Two lists of strings leave nothing to decide, and planning their reading would be a third of the time.
        is_plain = sources is None and not self._reading.drop_unreferenced
        if is_plain and _are_strings(predictions) and _are_strings(references) and len(predictions) == len(references):
            with suppress(UnicodeError):  # The usual way names the row.
                ours, theirs = (column_of(Texts.of_strings(side)) for side in (predictions, references))
                return Corpus(lists_of(theirs), {SYSTEM: ours})
        corpus = load_corpus(
            predictions, references, sources, self._reading, references_optional=self._scorer.references_optional
        )
        if len(corpus.systems) > 1:
            raise InputError("An accumulator takes one system's predictions. Make one for each system.")
        if SYSTEM not in corpus.systems:
            corpus = replace(corpus, systems={SYSTEM: next(iter(corpus.systems.values()))})
        return corpus

    def _new_rows(self, corpus: Corpus, ids: list[Id]) -> Corpus:
        """Notes the ids, and leaves out the rows that have come before."""
        state = self._state
        hashes = list(zip(hashes_of(corpus.systems[SYSTEM]).tolist(), _input_hashes(corpus).tolist(), strict=True))
        new = dict(zip(ids, hashes, strict=True))
        if len(new) < len(ids) or not state.hashes.keys().isdisjoint(new):
            rows = state.first_comers(ids, hashes)
            new = {ids[row]: hashes[row] for row in rows}
            corpus = take_rows(corpus, np.array(rows, np.int64))
        state.hashes |= new
        state.ids += new
        return corpus

    def _score_waiting(self) -> None:
        if not self._waiting:
            return
        scorer = self._scorer
        texts = scorer.cleaner.clean(joined(self._waiting))
        if not self._state.parts:  # Later rows are only counted, since a few of them say nothing about the corpus.
            check_markup(texts, self._accepts_markup)
        work = make_jobs(scorer.resolved(texts))
        self._state.parts.append(
            ScoredRows(
                jobs=[replace(each.job, signature=each.job.signature.partition("|references=")[0]) for each in work],
                statistics=self._statistics(work, of_fitted=False),
                measures=measure(texts, SYSTEM),
                markup=_markup(texts.systems[SYSTEM]),
                input_hashes=_input_hashes(texts),
                has_references=texts.has_references,
                texts=texts if any(scorer.lacks_fit(each.metric) for each in work) else None,
            )
        )
        self._waiting = []
        self._waiting_rows = 0

    def _statistics(self, work: list[FittedJob], of_fitted: bool) -> list[np.ndarray | None]:
        """Those of the jobs that are fitted on the whole corpus, or those of the others."""
        is_chosen = [self._scorer.lacks_fit(each.metric) == of_fitted for each in work]
        found = iter(self._scorer.statistics(list(compress(work, is_chosen))))
        return [next(found) if chosen else None for chosen in is_chosen]

    def _gathered(self, distributed: Any) -> list[_State]:
        """A rank that fails says so to the others, which would otherwise wait for it."""
        failure = None
        try:
            self._score_waiting()
        except Exception as error:
            failure = error
        states: list[Any] = [None] * distributed.get_world_size()
        distributed.all_gather_object(states, None if failure else self._state)
        if failure:
            raise failure
        if None in states:
            raise ScorefleetError(f"Rank {states.index(None)} could not score its rows. Its own error says why.")
        return states

    def _result(self, rows: ScoredRows, ids: pa.Array | None, has_ids: bool) -> Result:
        if rows.texts is None:
            jobs = [_signed(job, rows.input_hashes) for job in rows.jobs]
            fitted: list[np.ndarray | None] = [None] * len(jobs)
        else:
            resolved = self._scorer.resolved(rows.texts)
            work = make_jobs(each._replace(fit=None) if each.fit is NO_FIT else each for each in resolved)
            jobs = [each.job for each in work]
            fitted = self._statistics(work, of_fitted=True)
        tally = Tally(rows.size, ids, keep_rows=True)
        for number, (early, late) in enumerate(zip(rows.statistics, fitted, strict=True)):
            statistics = late if early is None else early
            assert statistics is not None
            tally.add(number, SYSTEM, range(rows.size), statistics)
        markup = {kind: int(flags.sum()) for kind, flags in rows.markup.items()}
        counts = summarise(rows.measures, rows.has_references) | markup
        # Ids that are positions are still shown as they were given, from 0.
        return Result(jobs, tally, {SYSTEM: counts}, np.arange(rows.size) if has_ids else None)


def _are_strings(given: Any) -> bool:
    return isinstance(given, list | tuple) and set(map(type, given)) == {str} and max(map(len, given)) <= MAX_CHARACTERS


def _is_empty(given: Any) -> bool:
    return hasattr(given, "__len__") and not len(given)


def _ids_of(given: Any, rows: int) -> list[Id]:
    if isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    elif hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != rows:
        raise InputError(f"The batch has {rows:,} rows, so ids must be a list, an array or a tensor of {rows:,}.")
    return [value if type(value) in (int, str) else _id_of(value) for value in given]


def _id_of(value: Any) -> Id:
    """From a number of NumPy's or torch's."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(plain, int | str):
        raise InputError(f"An id is a whole number or a string, and not a {type(plain).__name__}.")
    return plain


def _by_id(ids: Sequence[Id]) -> tuple[np.ndarray, pa.Array | None]:
    """A row for each id, in the ids' order, and those ids. The numbers from 0 are positions, as in a list."""
    rows = {row_id: row for row, row_id in enumerate(ids)}
    kinds = {isinstance(row_id, int) for row_id in rows}
    if len(kinds) > 1:
        raise InputError("Some ids are numbers and others strings. Give all in one form.")
    are_numbers = kinds.pop()
    ordered: list[Any] = list(rows)
    ordered.sort(key=None if are_numbers else natural_order)
    order = np.array([rows[row_id] for row_id in ordered])
    if are_numbers and ordered[0] == 0 and ordered[-1] == len(ordered) - 1:
        return order, None
    return order, column_of(Texts.of_strings(map(str, ordered)))


def _input_hashes(corpus: Corpus) -> np.ndarray:
    hashes = hashes_of(corpus.references.flatten())
    if len(hashes) > len(corpus):
        hashes = np.add.reduceat(hashes, bounds_of(corpus.references)[:-1])
    return hashes if corpus.sources is None else hashes * _MIX + hashes_of(corpus.sources)


def _markup(predictions: pa.Array) -> dict[str, np.ndarray]:
    every_row = np.arange(len(predictions))
    return {kind.name: np.isin(every_row, rows) for kind, rows in find_markup(predictions).items()}


def _signed(job: Job, input_hashes: np.ndarray) -> Job:
    """One call hashes the references' text, which is gone. So this has another name."""
    return replace(job, signature=f"{job.signature}|reference-rows={digest(input_hashes)[:16]}")
