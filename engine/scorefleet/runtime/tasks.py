"""Cuts the work that the store cannot answer into tasks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from scorefleet.columns import digest
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.job import Job

# Both sizes are part of the run directory's format: other boundaries would miss every stored result.
# A neural shard is small because it is what an interruption costs, and on a CPU that is minutes.
LEXICAL_SHARD_ROWS, NEURAL_SHARD_ROWS = 8192, 256
# Lexical workers hold the tokens of all a task's systems. Neural ones stream them, and gain from taking all at once.
_MOST_LEXICAL_SYSTEMS = 8
_GPU_TASK_PAIRS = 4096


@dataclass(frozen=True)
class Task:
    """Some jobs, for some systems, on one or more neighbouring shards."""

    jobs: tuple[int, ...]
    systems: tuple[str, ...]
    rows: range
    neural: bool
    losses: int = 0
    """How many workers have died with it."""

    @property
    def pairs(self) -> int:
        return len(self.rows) * len(self.systems)

    def shards(self) -> list[range]:
        return shards_of(self.rows, self.neural)

    def after_loss(self) -> list["Task"]:
        """A shard at a time, so that one that kills workers is found and the others are spared."""
        return [replace(self, rows=shard, losses=self.losses + 1) for shard in self.shards()]

    def table(self, corpus: Corpus, sources: bool) -> pa.Table:
        """What the worker reads: `reference`, `source` if it is needed, then a column a system."""
        columns = {"reference": corpus.references} | ({"source": corpus.sources} if sources else {})
        columns |= {str(place): corpus.systems[system] for place, system in enumerate(self.systems)}
        return pa.table(columns).slice(self.rows.start, len(self.rows))


def shards_of(rows: range, neural: bool) -> list[range]:
    size = NEURAL_SHARD_ROWS if neural else LEXICAL_SHARD_ROWS
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Keys:
    """The address of each result: a hash of the job and of the texts that it reads on the shard."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._digests: dict[tuple[int, range], str] = {}

    def of(self, job: Job, system: str, shard: range) -> str:
        columns = [self._corpus.references, self._corpus.systems[system]]
        columns += [self._corpus.sources] if job.metric.reads_sources else []
        return digest(job.key, *(self._digest(column, shard) for column in columns))

    def _digest(self, column: pa.Array, shard: range) -> str:
        if (key := (id(column), shard)) not in self._digests:
            self._digests[key] = digest(column[shard.start : shard.stop])
        return self._digests[key]


def plan(missing: dict[range, dict[str, list[int]]], neural: bool, on_gpu: bool) -> Iterator[Task]:
    """`missing` has, for each shard in order, the jobs that each system lacks there."""
    growing: dict[tuple[tuple[int, ...], tuple[str, ...]], Task] = {}
    for shard, lacking in missing.items():
        alike = defaultdict(list)
        for system, numbers in lacking.items():
            alike[tuple(numbers)].append(system)
        for jobs, systems in alike.items():
            step = len(systems) if neural else _MOST_LEXICAL_SYSTEMS
            for start in range(0, len(systems), step):
                task = Task(jobs, tuple(systems[start : start + step]), shard, neural)
                if before := growing.pop((task.jobs, task.systems), None):
                    if on_gpu and before.rows.stop == shard.start and before.pairs < _GPU_TASK_PAIRS:
                        task = replace(task, rows=range(before.rows.start, shard.stop))
                    else:
                        yield before
                growing[task.jobs, task.systems] = task
    yield from growing.values()
