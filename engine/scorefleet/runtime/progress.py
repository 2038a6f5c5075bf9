"""What the driver tells of its progress. The command line draws it, and by default it goes nowhere."""

from collections.abc import Iterable

from scorefleet.runtime.tasks import Task


class Progress:
    def expect(self, neural: bool, metrics: list[str], tasks: Iterable[Task]) -> None:
        """The tasks that are about to be run on one kind of worker."""

    def advance(self, task: Task, share: float) -> None:
        """A further share of a task is done. Worker threads call this."""

    def finish(self, task: Task) -> None:
        """All of a task is done."""
