"""Cuts the work that the store cannot answer into tasks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from scorefleet.inputs.corpus import Corpus
from scorefleet.storage.store import shards_of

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
