"""`scorefleet download`."""

from scorefleet.cli import output
from scorefleet.cli import parameters as p
from scorefleet.errors import InputError


def download(metrics: p.MetricOption = None, preset: p.PresetOption = None, changes: p.ChangeOption = None) -> None:
    """Fetch the models and data that a preset or some metrics need, to score later without a network."""
    from scorefleet.api.scoring import Scorer

    if not metrics and not preset:
        raise InputError("Name what to fetch, as for `score`: --preset NAME, or -m METRIC.")
    for request in Scorer(metrics or None, preset=preset, changes=changes or ()).requests:
        request.metric.download()
        output.write(f"{request.metric.name}: ready\n")
