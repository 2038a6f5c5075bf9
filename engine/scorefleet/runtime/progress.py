"""What the driver tells of its progress. The command line draws it, and by default it goes nowhere."""

from scorefleet.metrics.base import Needs
from scorefleet.runtime.executor import Task


class Progress:
    def expect(self, needs: Needs, metrics: list[str], rows: int | None) -> None:
        """The work that is about to be run on one kind of worker. The rows of a pipe are not known."""

    def skip(self, needs: Needs, rows: int) -> None:
        """Some of the rows that were expected need no work."""

    def advance(self, task: Task, share: float) -> None:
        """A further share of a task is done. Worker threads call this."""

    def finish(self, task: Task) -> None:
        """All of a task is done."""
