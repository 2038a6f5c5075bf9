"""Makes batches of single rows that arrive from several threads."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

Row = TypeVar("Row")
Value = TypeVar("Value")

_PATIENCE_SECONDS = 0.005  # Little beside a model's pass, and enough for the rest of a burst to arrive.


class Gatherer(Generic[Row, Value]):
    """The thread whose turn it is scores all the rows that wait, and the others find theirs done."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Row, Future[Value]]] = []
        self._turn = threading.Lock()

    def value_of(self, row: Row, score: Callable[[list[Row]], list[Value]]) -> Value:
        answer: Future[Value] = Future()
        self._waiting.append((row, answer))
        with self._turn:
            if not answer.done():
                time.sleep(_PATIENCE_SECONDS)
                self._score_waiting(score)
        return answer.result()

    def _score_waiting(self, score: Callable[[list[Row]], list[Value]]) -> None:
        taken = self._waiting[:]
        del self._waiting[: len(taken)]  # Other threads only append.
        try:
            values = score([row for row, _ in taken])
        except BaseException as error:
            for _, answer in taken:
                answer.set_exception(error)
        else:
            for (_, answer), value in zip(taken, values, strict=True):
                answer.set_result(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Gatherer, ()
