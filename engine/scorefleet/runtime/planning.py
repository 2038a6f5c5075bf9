"""Cuts the scoring that the store cannot answer into tasks, sized by their bytes and by the time they will take."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import bounds_of, texts_of
from scorefleet.inputs.corpus import Corpus
from scorefleet.metrics.base import Needs
from scorefleet.runtime.executor import Task
from scorefleet_kernels.lexical.texts import hash_texts
from scorefleet_kernels.ragged import within_budget

MOST_BYTES = 24 << 20
"""A worker's memory is up to ten times its task's text."""
GPU_TASK_PAIRS = 4096
"""Fewer would leave the GPU waiting between tasks."""
CPU_MODEL_BYTES = 100_000
"""The text that the largest encoders read in about half a minute, on two cores."""

# Lexical workers hold the tokens of all a task's systems. Models stream them, and gain from taking all at once.
_MOST_LEXICAL_SYSTEMS = 8


class Block(NamedTuple):
    """Some jobs, for some systems, on some neighbouring rows."""

    jobs: tuple[int, ...]
    systems: tuple[str, ...]
    rows: range

    @property
    def pairs(self) -> int:
        return len(self.rows) * len(self.systems)


@dataclass(frozen=True, eq=False)
class ScoringTask(Task):
    block: Block


class _Input(NamedTuple):
    size: int
    hash: int


class _Way(NamedTuple):
    """A way to cut a block, with the bytes that its parts encode."""

    largest: int
    total: int
    parts: list[Block]


def blocks_of(missing: dict[range, dict[str, list[int]]], needs: Needs) -> Iterator[Block]:
    """`missing` has, for each run of rows, the jobs that each system lacks there."""
    for rows, lacking in missing.items():
        systems_by_jobs = defaultdict(list)
        for system, jobs in lacking.items():
            systems_by_jobs[tuple(jobs)].append(system)
        for numbers, systems in systems_by_jobs.items():
            most = _MOST_LEXICAL_SYSTEMS if needs is Needs.CORE else len(systems)
            yield from (Block(numbers, group, rows) for group in _groups(systems, most))


def joined_for_gpu(blocks: Iterator[Block]) -> Iterator[Block]:
    growing: dict[tuple[tuple[int, ...], tuple[str, ...]], Block] = {}
    for block in blocks:
        before = growing.pop((block.jobs, block.systems), None)
        if before and before.rows.stop == block.rows.start and before.pairs < GPU_TASK_PAIRS:
            block = block._replace(rows=range(before.rows.start, block.rows.stop))
        elif before:
            yield before
        growing[block.jobs, block.systems] = block
    yield from growing.values()


def is_small(corpus: Corpus) -> bool:
    """Whether no block of it needs to be cut by bytes."""
    columns = [corpus.references, *corpus.systems.values(), *([] if corpus.sources is None else [corpus.sources])]
    return sum(column.get_total_buffer_size() for column in columns) <= MOST_BYTES


def cut_by_bytes(block: Block, corpus: Corpus) -> list[Block]:
    references = corpus.references[block.rows.start : block.rows.stop]
    ends = bounds_of(references.flatten())[bounds_of(references)]
    for column in _other_columns(block, corpus):
        ends += bounds_of(column)
    if ends[-1] <= MOST_BYTES:
        return [block]
    return [block._replace(rows=block.rows[span]) for span in within_budget(np.diff(ends), MOST_BYTES)]


def cut_by_time(block: Block, corpus: Corpus, in_pairs: bool) -> list[Block]:
    """For models on a CPU, where a task is what a kill loses. `in_pairs` is for one that encodes pairs, not texts.

    A text is encoded once in each task that has it. Cuts between rows keep the systems with their references, and
    cuts between systems keep a system's repeated predictions together. The way with the least text in all is taken.
    """
    budget = CPU_MODEL_BYTES // len(block.jobs)
    inputs = _model_inputs(block, corpus, in_pairs)
    ways = []
    most = len(block.systems)
    while most:
        parts = []
        sizes = []
        for systems in _groups(block.systems, most):
            rows = [set().union(*row) for row in zip(*(inputs[system] for system in systems), strict=True)]
            for span, size in _spans_of_distinct(rows, budget):
                parts.append(Block(block.jobs, systems, block.rows[span]))
                sizes.append(size)
        if len(parts) == 1 and sizes[0] <= budget:
            return parts
        ways.append(_Way(max(budget, *sizes), sum(sizes), parts))
        most //= 2
    return min(ways, key=lambda way: (way.largest, way.total)).parts


def _groups(systems: Sequence[str], most: int) -> list[tuple[str, ...]]:
    return [tuple(systems[start : start + most]) for start in range(0, len(systems), most)]


def _other_columns(block: Block, corpus: Corpus) -> list[pa.Array]:
    """The block's predictions, and then any sources."""
    columns = [corpus.systems[system] for system in block.systems]
    if corpus.sources is not None:
        columns.append(corpus.sources)
    return [column[block.rows.start : block.rows.stop] for column in columns]


def _model_inputs(block: Block, corpus: Corpus, in_pairs: bool) -> dict[str, list[list[_Input]]]:
    """For each system and row, what a model reads."""
    references = corpus.references[block.rows.start : block.rows.stop]
    flat = _inputs_of(references.flatten())
    others = [flat[start:end] for start, end in pairwise(bounds_of(references).tolist())]
    columns = list(map(_inputs_of, _other_columns(block, corpus)))
    if corpus.sources is not None:
        others = [[*texts, source] for texts, source in zip(others, columns.pop(), strict=True)]

    def of_row(prediction: _Input, texts: list[_Input]) -> list[_Input]:
        if in_pairs:
            return [_Input(prediction.size + text.size, hash((prediction, text))) for text in texts]
        return [prediction, *texts]

    return {system: list(map(of_row, column, others)) for system, column in zip(block.systems, columns, strict=True)}


def _inputs_of(column: pa.Array) -> list[_Input]:
    texts = texts_of(column)
    return list(map(_Input, np.diff(texts.offsets).tolist(), hash_texts(texts).tolist()))


def _spans_of_distinct(rows: list[set[_Input]], budget: int) -> Iterator[tuple[slice, int]]:
    """Runs of rows whose distinct inputs are within the budget, each with the size of those."""
    seen: set[_Input] = set()
    start = 0
    total = 0
    for row, inputs in enumerate(rows):
        if row > start and total + sum(size for size, _ in inputs - seen) > budget:
            yield slice(start, row), total
            seen.clear()
            start = row
            total = 0
        total += sum(size for size, _ in inputs - seen)
        seen |= inputs
    yield slice(start, len(rows)), total
