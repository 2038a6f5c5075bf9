"""A metric whose calls a test can hold up. It is in a module of its own so that workers can import it."""

import socket
import time
from dataclasses import dataclass
from pathlib import Path

from scorefleet.metrics.base import MeanMetric


@dataclass(frozen=True)
class Held(MeanMetric):
    """The number that ends a prediction. A call is known by its host and its lowest number.

    It leaves a file `began HOST NUMBER` in `folder`, and waits while the name of a file `hold PATTERN` matches that.
    """

    name = "held"

    folder: str = ""

    def identity(self):
        return {}

    def statistics(self, batch, fitted):
        numbers = [int(text.rpartition(" ")[2]) for text in batch.texts.take(batch.predictions).to_pylist()]
        began = Path(self.folder, f"began {socket.gethostname()} {min(numbers)}")
        began.touch()
        while any(began.match(hold.name.replace("hold", "began")) for hold in began.parent.glob("hold *")):
            time.sleep(0.05)
        return numbers
