"""The driver's last pass, for more rows and workers than there are. Workers sleep, and send back real totals."""

from dataclasses import replace
from functools import cache

import scorefleet
from benchmarks.measure import timed
from benchmarks.stand_in_workers import SimulatedActors, sleep_in_turn
from fixtures.hosts import ADDRESS
from fixtures.reports import reports
from scorefleet.inputs.in_step import files_in_step
from scorefleet.inputs.load import Opener
from scorefleet.metrics.job import make_jobs
from scorefleet.runtime.progress import Progress
from scorefleet.runtime.streams.ranges import Stream
from scorefleet.runtime.streams.steps import Totalled
from scorefleet.runtime.streams.totalling import Totalling


def busy_share(paths, workers, rows):
    """In per cent, for workers as quick as one core of this machine is on those files."""
    with scorefleet.Scorer(ray="off", workers=1) as scorer:
        seconds, result = timed(lambda: scorer.score(*paths, keep_rows=False))
        rate = result.size / seconds
        files = files_in_step(*paths, None, Opener(scorer.read_options()), references_optional=False)
        (first,) = files.steps(range(1))
        jobs = make_jobs(scorer.resolve_for(scorer.corpora(first.corpus)))
    actors = _Replaying(rate, workers)

    def seconds_for(rows):
        longer = replace(files, inputs=[each._replace(extent=replace(each.extent, rows=rows)) for each in files.inputs])
        return timed(Totalling(Stream(longer, actors, Progress()), jobs, None, keep_rows=False).run)[0]

    try:
        seconds_for(rows // 20)  # Until they have started.
        return 100 * rows / rate / workers / seconds_for(rows)
    finally:
        actors.close()


class _Replaying(SimulatedActors):
    def __init__(self, rate, workers):
        super().__init__(ADDRESS, workers)
        self._rate = rate

    def _call(self, actor, call):
        return super()._call(actor, call._replace(function=_replay, options=call.options | {"rate": self._rate}))


def _replay(worker, work, table, advance, rows, rate, simulated, **options):
    sleep_in_turn(worker, work, table, advance, len(rows) / rate, simulated)
    return Totalled(_some_totals(), [])


@cache
def _some_totals():
    references, (predictions,) = reports(4096)
    return scorefleet.score(predictions, references, ray="off", keep_rows=False).tally
