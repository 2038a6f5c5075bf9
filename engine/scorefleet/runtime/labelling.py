"""Labelling as tasks. Reports are read a part at a time, only as far ahead as the workers need."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorefleet.columns import bounds_of
from scorefleet.errors import ScorefleetError
from scorefleet.hashing import digest
from scorefleet.metrics.base import Metric, Needs
from scorefleet.metrics.job import definition
from scorefleet.runtime import planning
from scorefleet.runtime.dispatch import MOST_LOSSES, Dispatch
from scorefleet.runtime.executor import Call, Executor, Task
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.worker import Worker
from scorefleet.storage.label_folder import LabelFolder
from scorefleet_kernels.ragged import within_budget

_TASKS_AHEAD = 8
_TASK_BYTES = 2 << 20  # Some thousands of reports, which keep a GPU or a core busy.


class Reports(NamedTuple):
    ids: pa.Array
    texts: pa.Array


@dataclass(eq=False)
class _Part:
    number: int
    key: str
    ids: pa.Array
    text_of_row: pa.Array
    """Each row's place among the part's distinct texts."""
    pieces: dict[Needs, list[pa.Table | None]] = field(default_factory=dict)
    """The labels of the distinct texts, a task's at a time."""
    piece_keys: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class LabelTask(Task):
    part: _Part
    place: int
    key: str
    texts: pa.Array


class Labelling(Dispatch[LabelTask]):
    def __init__(
        self,
        metrics: list[Metric],
        parts: Iterator[Reports],
        executor: Executor,
        progress: Progress,
        folder: LabelFolder | None,
    ) -> None:
        super().__init__(executor, progress)
        self._metrics: dict[Needs, list[Metric]] = {}
        for metric in metrics:
            self._metrics.setdefault(metric.needs, []).append(metric)
        self._work = {needs: executor.share([(each, {}) for each in own]) for needs, own in self._metrics.items()}
        self._signatures = ["|".join([definition(metric), *metric.signature_notes()]) for metric in metrics]
        self._unread = parts
        self._parts_read = 0
        self._folder = folder
        self._tables: dict[int, pa.Table] = {}

    def run(self, rows: int | None) -> list[pa.Table]:
        """Returns the parts, unless they go to a folder."""
        for needs, metrics in self._metrics.items():
            self.progress.expect(needs, [metric.name for metric in metrics], rows)
        if given_up := self.run_tasks():
            numbers = ", ".join(map(str, sorted({task.part.number for task in given_up})[:10]))
            kept = " The others are written, and running again labels what is left." if self._folder else ""
            raise ScorefleetError(f"Texts in the parts {numbers} killed {MOST_LOSSES} workers each.{kept}")
        if self._folder:
            self._folder.finish(self._parts_read)
        return [self._tables[number] for number in sorted(self._tables)]

    def refill(self) -> None:
        while sum(map(len, self.queues.values())) < _TASKS_AHEAD and (reports := next(self._unread, None)):
            self._add(self._parts_read, reports)
            self._parts_read += 1

    def _add(self, number: int, reports: Reports) -> None:
        key = digest(*self._signatures, reports.ids, reports.texts) if self._folder else ""
        if self._folder and self._folder.has_part(number, key):
            for needs in self._metrics:
                self.progress.skip(needs, len(reports.texts))
            return
        encoded = reports.texts.dictionary_encode()
        part = _Part(number, key, reports.ids, encoded.indices)
        for needs in self._metrics:
            tasks = list(self._tasks(part, needs, encoded.dictionary))
            self.progress.skip(needs, len(reports.texts) - sum(task.size for task in tasks))
            self.queues[needs].extend(tasks)
        self._finish_if_whole(part)

    def _tasks(self, part: _Part, needs: Needs, distinct: pa.Array) -> Iterator[LabelTask]:
        """Those that no earlier run has left the result of."""
        is_slow = self._folder and needs is Needs.DEVICE and self.executor.device_type() == "cpu"
        budget = planning.CPU_MODEL_BYTES // len(self._metrics[needs]) if is_slow else _TASK_BYTES
        part.pieces[needs] = []
        for place, span in enumerate(within_budget(np.diff(bounds_of(distinct)), budget)):
            texts = distinct[span]
            key = ""
            earlier = None
            if self._folder and is_slow:  # Elsewhere, a whole part takes seconds, and its pieces are not worth keeping.
                key = digest(*self._signatures, texts)
                earlier = self._folder.piece(key)
                part.piece_keys.append(key)
            part.pieces[needs].append(earlier)
            if earlier is None:
                yield LabelTask(needs, len(texts), 0, part, place, key, texts)

    def call_of(self, task: LabelTask) -> Call:
        return Call(Worker.label, self._work[task.needs], pa.Table.from_arrays([task.texts], ["text"]), {})

    def collect(self, task: LabelTask, outcome: list[pa.Table]) -> None:
        piece = _side_by_side(outcome)
        task.part.pieces[task.needs][task.place] = piece
        if self._folder and task.key:
            self._folder.write_piece(task.key, piece)
        self._finish_if_whole(task.part)

    def _finish_if_whole(self, part: _Part) -> None:
        if any(piece is None for pieces in part.pieces.values() for piece in pieces):
            return
        labels = _side_by_side([pa.concat_tables(pieces) for pieces in part.pieces.values()])
        table = labels.take(part.text_of_row).add_column(0, "id", part.ids.cast(pa.string()))
        table = table.replace_schema_metadata({"scorefleet.signatures": json.dumps(self._signatures)})
        if not self._folder:
            self._tables[part.number] = table
            return
        self._folder.write_part(part.number, part.key, table)
        for key in part.piece_keys:
            self._folder.drop_piece(key)


def _side_by_side(tables: list[pa.Table]) -> pa.Table:
    return pa.table({name: table[name] for table in tables for name in table.column_names})
