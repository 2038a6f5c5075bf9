"""Scoring as tasks: take what the store has, send out the rest, and keep each result as it arrives."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from scorefleet.errors import ScorefleetError
from scorefleet.inputs.names import shown_id
from scorefleet.metrics.base import Needs
from scorefleet.metrics.job import FittedJob
from scorefleet.runtime import planning
from scorefleet.runtime.dispatch import MOST_LOSSES, Dispatch
from scorefleet.runtime.executor import Call, Executor
from scorefleet.runtime.planning import Block, ScoringTask
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.shards import PartialShard
from scorefleet.runtime.worker import Kept, Outcome, Worker
from scorefleet.stats.tally import Tally
from scorefleet.storage.store import Keys, Results, shard_rows, shards_of

if TYPE_CHECKING:
    from scorefleet.storage.annotations import KeptAnnotations


class Scoring(Dispatch[ScoringTask]):
    def __init__(
        self,
        jobs: list[FittedJob],
        tally: Tally,
        executor: Executor,
        progress: Progress,
        store: Results | None = None,
        annotations: "KeptAnnotations | None" = None,
    ) -> None:
        super().__init__(executor, progress)
        self._jobs = jobs
        self._tally = tally
        self._store = store
        self._annotations = annotations
        self._keys = {job.corpus.cleaning: Keys(job.corpus) for job in jobs}
        self._shared: dict[tuple[int, ...], Any] = {}
        self._partial: dict[tuple[int, str, range], PartialShard] = {}

    def run(self) -> None:
        """Fills the tally. The caller flushes the store."""
        self._plan()
        try:
            given_up = self.run_tasks()
        finally:
            if self._annotations:
                self._annotations.flush()
        if given_up:
            named = "; ".join(self._named(task.block) for task in given_up[:10])
            kept = " The other rows' results are stored, and running again scores these alone." if self._store else ""
            raise ScorefleetError(
                f"No score: {len(given_up)} shard(s) killed {MOST_LOSSES} workers each: {named}.{kept}"
            )

    def _plan(self) -> None:
        # Jobs share tasks where they run on the same workers and read the same texts.
        sharing = defaultdict(list)
        for number, job in enumerate(self._jobs):
            if not job.metric.is_judge:
                sharing[job.metric.needs, job.corpus.cleaning].append(number)
        # Models go first, since they take the longest.
        for (needs, _), numbers in sorted(sharing.items(), key=lambda item: item[0][0] is Needs.CORE):
            blocks = self._sized(self._missing(numbers, needs), [self._jobs[number] for number in numbers])
            self.queues[needs].extend(ScoringTask(needs, block.pairs, 0, block) for block in blocks)
        for needs, queue in self.queues.items():
            names = [job.metric.name for job in self._jobs if job.metric.needs is needs and not job.metric.is_judge]
            self.progress.expect(needs, names, sum(task.size for task in queue))

    def _missing(self, numbers: list[int], needs: Needs) -> dict[range, dict[str, list[int]]]:
        missing: dict[range, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        corpus = self._jobs[numbers[0]].corpus
        for shard in shards_of(range(len(corpus)), needs):
            for system in corpus.systems:
                for number in numbers:
                    for rows in self._unstored(number, system, shard):
                        missing[rows][system].append(number)
        return missing

    def _unstored(self, number: int, system: str, shard: range) -> list[range]:
        """Takes what the store has of a shard, and returns the rows that are left."""
        if not self._store:
            return [shard]
        key = self._key(number, system, shard)
        if (stored := self._store.get(key)) is not None:
            self._tally.add(number, system, shard, stored)
            return []
        partial = PartialShard(len(shard), self._store, key)
        partial.load()
        if partial.statistics is None:
            return [shard]
        self._partial[number, system, shard] = partial
        self._finish_if_whole(number, system, shard)
        return [shard[span] for span in partial.missing()]

    def _sized(self, missing: dict[range, dict[str, list[int]]], jobs: list[FittedJob]) -> list[Block]:
        needs = jobs[0].metric.needs
        corpus = jobs[0].corpus
        blocks = planning.blocks_of(missing, needs)
        if needs is Needs.DEVICE and self.executor.device_type() != "cpu":
            blocks = planning.joined_for_gpu(blocks)
        elif needs is Needs.DEVICE and self._store:
            in_pairs = any(job.metric.encodes_pairs for job in jobs)
            blocks = (part for block in blocks for part in planning.cut_by_time(block, corpus, in_pairs))
        if planning.is_small(corpus):
            return list(blocks)
        return [part for block in blocks for part in planning.cut_by_bytes(block, corpus)]

    def call_of(self, task: ScoringTask) -> Call:
        numbers, systems, rows = task.block
        jobs = [self._jobs[number] for number in numbers]
        if numbers not in self._shared:
            self._shared[numbers] = self.executor.share([(job.metric, job.fitted) for job in jobs])
        corpus = jobs[0].corpus
        columns = {"reference": corpus.references}
        if any(job.metric.reads_sources for job in jobs):
            columns["source"] = corpus.sources
        columns |= {str(place): corpus.systems[system] for place, system in enumerate(systems)}
        table = pa.Table.from_arrays(list(columns.values()), list(columns)).slice(rows.start, len(rows))
        kept = self._kept_annotations(jobs, table)
        return Call(Worker.run, self._shared[numbers], table, {"kept": kept} if kept else {})

    def _kept_annotations(self, jobs: list[FittedJob], table: pa.Table) -> dict[str, Kept]:
        identities = {annotator.identity for job in jobs for annotator in job.metric.annotators}
        if not (self._annotations and identities):
            return {}
        from scorefleet.models.annotation_cache import text_hashes

        hashes = text_hashes(table["reference"].chunk(0).flatten())
        if "source" in table.column_names:
            hashes += text_hashes(table["source"].chunk(0))
        kept = {}
        for identity in identities:
            found = self._annotations.get(identity, hashes)
            kept[identity] = Kept(found, list(set(hashes).difference(found.hashes if found else ())))
        return kept

    def collect(self, task: ScoringTask, outcome: Outcome) -> None:
        numbers, systems, rows = task.block
        for number, statistics, times in zip(numbers, outcome.statistics, outcome.times, strict=True):
            self._check_finite(number, task.block, statistics)
            self._tally.timed(number, task.size, *times)
            by_system = statistics.reshape(len(systems), len(rows), -1)
            for shard, part in _within_shards(rows, task.needs, self._tally.size):
                for system, own in zip(systems, by_system, strict=True):
                    self._keep(number, system, shard, part, own[part.start - rows.start : part.stop - rows.start])
        if self._store:
            self._store.commit()
        if self._annotations:
            for identity, annotations in outcome.annotations.items():
                self._annotations.put(identity, annotations)

    def _keep(self, number: int, system: str, shard: range, rows: range, statistics: np.ndarray) -> None:
        if rows == shard:
            self._finish(number, system, shard, statistics)
            return
        if (number, system, shard) not in self._partial:
            key = self._key(number, system, shard) if self._store else ""
            self._partial[number, system, shard] = PartialShard(len(shard), self._store, key)
        self._partial[number, system, shard].add(np.arange(rows.start, rows.stop) - shard.start, statistics)
        self._finish_if_whole(number, system, shard)

    def _finish_if_whole(self, number: int, system: str, shard: range) -> None:
        partial = self._partial[number, system, shard]
        if partial.statistics is not None and not partial.missing():
            del self._partial[number, system, shard]
            self._finish(number, system, shard, partial.statistics)

    def _finish(self, number: int, system: str, shard: range, statistics: np.ndarray) -> None:
        self._tally.add(number, system, shard, statistics)
        if self._store:
            self._store.put(self._key(number, system, shard), statistics)

    def split(self, task: ScoringTask) -> list[ScoringTask]:
        parts = _within_shards(task.block.rows, task.needs, self._tally.size)
        blocks = (task.block._replace(rows=rows) for _, rows in parts)
        return [ScoringTask(task.needs, block.pairs, task.losses, block) for block in blocks]

    def _key(self, number: int, system: str, shard: range) -> str:
        job = self._jobs[number]
        return self._keys[job.corpus.cleaning].of(job.key, job.metric.reads_sources, system, shard)

    def _check_finite(self, number: int, block: Block, statistics: np.ndarray) -> None:
        if not np.isfinite(statistics).all():
            place, row = divmod(int(np.isfinite(statistics).all(axis=1).argmin()), len(block.rows))
            where = f"row {self._tally.first_row + block.rows[row] + 1} of {block.systems[place]}"
            raise ScorefleetError(f"{self._jobs[number].metric.name} gave a value that is not finite for {where}.")

    def _named(self, block: Block) -> str:
        rows = block.rows
        ids = self._tally.ids
        ends = [None] if ids is None else [shown_id(ids[row].as_py()) for row in (rows[0], rows[-1])]
        span = f" (ids {ends[0]} to {ends[1]})" if all(ends) else ""
        return f"rows {rows.start + 1} to {rows.stop}{span} of {', '.join(block.systems)}"


def _within_shards(rows: range, needs: Needs, corpus_rows: int) -> list[tuple[range, range]]:
    """Each shard that has some of these rows, and which."""
    size = shard_rows(needs)
    starts = range(rows.start - rows.start % size, rows.stop, size)
    shards = (range(start, min(start + size, corpus_rows)) for start in starts)
    return [(shard, range(max(shard.start, rows.start), min(shard.stop, rows.stop))) for shard in shards]
