"""On separate hosts: what a cut link costs, and how many workers the dispatch loop can feed. It needs root."""

import subprocess
import time

import numpy as np

import scorefleet
from benchmarks.measure import Record, timed
from benchmarks.stand_in_workers import SimulatedActors, Sleep, Sleeping
from fixtures.hosts import ADDRESS, Hosts, why_no_hosts
from scorefleet.runtime.progress import Progress
from scorefleet.storage.store import LEXICAL_SHARD_ROWS

TASK_SECONDS = 1.5
TASKS_A_SECOND = 256 / TASK_SECONDS
FED_TASKS = 20 * 256
CUT_RUN_TASKS = 16


def run(settings):
    if reason := why_no_hosts():
        print(f"Skipped: {reason}.")
        return
    with Hosts(workers=2) as hosts:
        if settings.wants("simulated workers"):
            busy, among_many = hosts.call(_feed, 256)
            _, among_few = hosts.call(_feed, 16)
            yield Record("256 simulated workers, busy", busy, "%", at_least=90)
            yield Record("256 simulated workers, the driver's CPU a task", among_many, "ms", at_most=1.5)
            yield Record("16 simulated workers at that rate, the driver's CPU a task", among_few, "ms", at_most=1.5)
        if settings.wants("cut link"):
            hosts.call(_score, cut=False)  # It fills the caches.
            undisturbed, cut = (timed(lambda: hosts.call(_score, cut=cut))[0] for cut in (False, True))
            yield Record("a cut link, added to the whole run", cut - undisturbed, "s", at_most=20)


def _feed(workers):
    """The share of the time that they work, and the CPU of all the driver's threads for a task.

    Fewer workers get shorter tasks. Ray takes some CPU each second even when idle, so only equal rates compare.
    """
    usual = workers / TASKS_A_SECOND
    actors = SimulatedActors(ADDRESS, workers)
    try:
        Sleeping(actors, [usual] * 2 * workers).run_tasks()  # Until they have started.
        lengths = usual * np.random.default_rng(0).uniform(0.8, 1.2, FED_TASKS)
        began = time.process_time()
        seconds, _ = timed(Sleeping(actors, lengths.tolist()).run_tasks)
        return 100 * lengths.sum() / (seconds * workers), 1000 * (time.process_time() - began) / len(lengths)
    finally:
        actors.close()


class _CutNearTheEnd(Progress):
    """Any earlier, and most of the cost would be that of having one worker for two."""

    rows_left = CUT_RUN_TASKS * LEXICAL_SHARD_ROWS
    has_cut = False

    def finish(self, task):
        self.rows_left -= task.size
        if self.rows_left <= 6 * LEXICAL_SHARD_ROWS and not self.has_cut:
            subprocess.run(["ip", "link", "set", "link1", "down"], check=True)
            self.has_cut = True


def _score(cut):
    texts = [f"row {row}" for row in range(CUT_RUN_TASKS * LEXICAL_SHARD_ROWS)]
    progress = _CutNearTheEnd() if cut else Progress()
    scorefleet.score(texts, texts, [Sleep(LEXICAL_SHARD_ROWS / TASK_SECONDS)], ray=ADDRESS, progress=progress)
    assert not cut or progress.has_cut
