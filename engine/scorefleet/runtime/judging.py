"""Judging, a phase of its own: each distinct pair that has no stored verdict is asked about once.

It follows the other metrics, so that their results are stored whatever becomes of it, and so that a judge has a GPU
to itself.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from scorefleet.errors import ScorefleetError
from scorefleet.hashing import digest
from scorefleet.inputs.paths import PathName
from scorefleet.metrics.base import Needs
from scorefleet.metrics.job import FittedJob
from scorefleet.metrics.judges.asking import Pair, ask_servers
from scorefleet.metrics.judges.base import CUT_OFF, FAILURES, HAS_SCORE, TOO_LONG, UNPARSED, Judge
from scorefleet.models.llm.answers import Answer
from scorefleet.runtime.dispatch import MOST_LOSSES
from scorefleet.runtime.executor import Executor, Task
from scorefleet.runtime.forecast import Forecast
from scorefleet.runtime.judge_tasks import Asking, Placed
from scorefleet.runtime.progress import Progress
from scorefleet.stats.tally import Tally
from scorefleet.storage.explanations import Explanations
from scorefleet.storage.store import Keys, Store, shards_of
from scorefleet.storage.verdicts import Verdicts

if TYPE_CHECKING:
    from scorefleet.storage.run_dir import RunDir

MOST_FAILED_PERCENT = 1

log = logging.getLogger(__name__)


def judge_all(
    jobs: list[FittedJob],
    tally: Tally,
    executor: Executor,
    progress: Progress,
    run: "RunDir | None" = None,
    explain: PathName | None = None,
) -> None:
    """Fills the tally for the jobs that are judges."""
    explanations = Explanations(explain) if explain else None
    judged = {number: _Judged(job, run, explanations) for number, job in enumerate(jobs) if job.metric.is_judge}
    for number, each in judged.items():
        began = time.time()
        if asked := each.ask(executor, progress):
            tally.timed(number, asked, began, time.time())
    if explanations:
        explanations.write(row for each in judged.values() for row in each.explained_rows())
    for each in judged.values():
        each.check_failures()
    for number, each in judged.items():
        each.add_rows(number, tally, run.store if run else None)


class _Judged:
    """One judge's verdicts on a corpus."""

    def __init__(self, job: FittedJob, run: "RunDir | None", explanations: Explanations | None) -> None:
        assert isinstance(job.metric, Judge)
        self._judge = job.metric
        self._job = job
        self._run = run
        self._explanations = explanations
        self._keys: dict[str, list[str]] = {}
        """For each system, the hash of each row's pair."""
        self._statistics: dict[str, np.ndarray] = {}
        self._failures = 0

    def ask(self, executor: Executor, progress: Progress) -> int:
        """Returns how many pairs were asked about."""
        self._verdicts = Verdicts(self._run.folder if self._run else None, self._job.key)
        with closing(self._verdicts):
            wanted = self._wanted()
            if wanted:
                self._ask(wanted, executor, progress)
        known = self._verdicts.statistics
        self._statistics = {system: np.array([known[key] for key in keys]) for system, keys in self._keys.items()}
        return len(wanted)

    def _wanted(self) -> dict[str, Pair]:
        references = self._job.corpus.references.flatten().to_pylist()
        wanted = {}
        for system, predictions in self._job.corpus.systems.items():
            pairs = list(map(Pair, references, predictions.to_pylist()))
            self._keys[system] = [digest(self._job.key, *pair) for pair in pairs]
            for key, pair in zip(self._keys[system], pairs, strict=True):
                if self._lacks_verdict(key) or (self._explanations and key not in self._explanations.words):
                    wanted[key] = pair
        if for_words := sum(not self._lacks_verdict(key) for key in wanted):
            note = "%s: a run directory keeps no words, so --explain asks again about %s pair(s). Their scores stay."
            log.warning(note, self._judge.name, f"{for_words:,}")
        return wanted

    def _lacks_verdict(self, key: str) -> bool:
        stored = self._verdicts.statistics.get(key)
        return stored is None or (self._judge.failed == "retry" and bool(stored[list(FAILURES)].any()))

    def _ask(self, wanted: dict[str, Pair], executor: Executor, progress: Progress) -> None:
        judge = self._judge
        keys = list(wanted)
        pairs = list(wanted.values())
        answered: set[int] = set()
        forecast = Forecast(judge, len(pairs), None if judge.url else executor.device_type(), bool(self._run))

        def receive(placed: Placed | None) -> None:
            if placed:
                place, answer = placed
                answered.add(place)
                self._keep(keys[place], answer)
                forecast.update(len(answered))
            self._verdicts.commit()

        progress.expect(Needs.DEVICE, [judge.name], len(pairs))
        if judge.url:
            _ask_servers(judge, pairs, progress, receive)
        elif Asking(judge, pairs, executor, progress, receive, bool(self._explanations)).run():
            lost = len(pairs) - len(answered)
            raise ScorefleetError(
                f"No {judge.name} score: {lost} pair(s) killed {MOST_LOSSES} workers each.{self._kept}"
            )

    def _keep(self, key: str, answer: Answer) -> None:
        if self._explanations:
            self._explanations.put(key, answer.text)
        if not self._lacks_verdict(key):
            return
        statistics = self._judge.statistics_of(answer)
        self._verdicts.put(key, statistics)
        if self._judge.failed != "accept" and (statistics[CUT_OFF] or statistics[UNPARSED]):
            self._failures += 1
            if self._failures == len(self._keys) * self._most_failures + 1 and self._most_failures:
                note = "%s: over %d%% of the verdicts have failed already, so this will end without a score."
                log.warning(note, self._judge.name, MOST_FAILED_PERCENT)

    @property
    def _most_failures(self) -> int:
        return len(self._job.corpus) * MOST_FAILED_PERCENT // 100

    @property
    def _kept(self) -> str:
        return " The verdicts so far are stored." if self._run else ""

    def check_failures(self) -> None:
        name = self._judge.name
        if self._judge.failed == "accept":
            return
        for system, statistics in self._statistics.items():
            total = statistics.sum(axis=0).astype(np.int64)
            if total[TOO_LONG] == len(statistics):
                raise ScorefleetError(
                    f"No {name} score: every prompt of {system} is too long for the judge. If a server's context is "
                    f"the cause, raise it and give {name}:failed=retry."
                )
            if total[CUT_OFF] + total[UNPARSED] > self._most_failures:
                first = np.flatnonzero(statistics[:, CUT_OFF] + statistics[:, UNPARSED])[0]
                raise ScorefleetError(
                    f"No {name} score: of {system}'s {len(statistics):,} verdicts, {total[CUT_OFF]:,} were cut off and "
                    f"{total[UNPARSED]:,} did not parse, which is over {MOST_FAILED_PERCENT}%. The first is row "
                    f"{first + 1}.{self._kept} --explain FILE shows the judge's words, {name}:failed=retry asks again, "
                    f"and {name}:failed=accept gives the score all the same."
                )

    def add_rows(self, number: int, tally: Tally, store: Store | None) -> None:
        keys = Keys(self._job.corpus)
        changed = {}
        for shard in shards_of(range(tally.size), Needs.DEVICE):
            for system, statistics in self._statistics.items():
                own = statistics[shard.start : shard.stop]
                tally.add(number, system, shard, own)
                if store:
                    key = keys.of(self._job.key, False, system, shard)
                    stored = store.get(key)
                    if stored is None or not np.array_equal(stored, own):
                        changed[key] = own
        if store:
            for key, own in changed.items():
                store.put(key, own)
            store.flush()

    def explained_rows(self) -> Iterator[dict[str, Any]]:
        corpus = self._job.corpus
        name = self._judge.name
        if corpus.ids is not None:
            ids = corpus.ids.to_pylist()
        else:
            ids = range(1, len(corpus) + 1) if corpus.row_numbers is None else corpus.row_numbers
        for system, statistics in self._statistics.items():
            columns = self._judge.row_columns(statistics)
            for row, key in enumerate(self._keys[system]):
                yield {
                    "pair": key,
                    "system": system,
                    "id": str(ids[row]),
                    "metric": name + self._job.job.suffix,
                    "score": float(columns[name][row]) if statistics[row, HAS_SCORE] else None,
                    "verdict": str(columns[f"{name}-verdict"][row]),
                }


def _ask_servers(judge: Judge, pairs: list[Pair], progress: Progress, receive: Callable[[Placed | None], None]) -> None:
    task = Task(Needs.DEVICE, len(pairs), 0)
    with closing(ask_servers(judge, pairs)) as answers:
        for placed in answers:
            receive(placed)
            if placed:
                progress.advance(task, 1 / len(pairs))
    progress.finish(task)
