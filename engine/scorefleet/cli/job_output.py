"""What `sweep` and `run` print after a pass."""

import logging
from collections.abc import Collection
from typing import Any

from scorefleet.cli import output
from scorefleet.cli.parameters import Format
from scorefleet.errors import InputError
from scorefleet.report.formats import printable
from scorefleet.report.score_formats import render_scores
from scorefleet.sweep.job import Best, Job
from scorefleet.sweep.passes import Sweep
from scorefleet.sweep.running import Runner

log = logging.getLogger(__name__)


def run_and_show(job: Job, interval: float | None, form: Format, only_the_name: bool = False) -> None:
    """With `only_the_name`, all that is printed of the best checkpoint is its name, or the record that picked it."""

    def show(runner: Runner) -> None:
        for sweep in runner.sweeps:
            _warn(sweep, has_others=len(job.test_sets) > 1)
        if job.best is None:
            _show_all(runner, form)
            return
        judge = next((sweep for sweep in runner.sweeps if sweep.name == job.best.test_set), None)
        if judge and judge.test_sets():
            (_show_name if only_the_name else _show_best)(runner, judge, job.best, form)
        elif judge and interval is None:
            raise InputError("There is no checkpoint to be the best. Check the folder or the glob.")

    Runner(job, show).run(interval)


def _warn(sweep: Sweep, has_others: bool) -> None:
    where = f" in {sweep.name}" if has_others else ""
    test_sets = sweep.test_sets().values()
    paths = {entry.path for test_set in test_sets for entry in test_set.systems.values()}
    for mark in sweep.broken():
        kept = " Its earlier scores are kept." if mark.swept.address in paths else ""
        log.warning("%s%s is broken: %s%s", printable(mark.name), where, mark.error, kept)
    older = ", ".join(printable(name) for each in test_sets for name in each.systems if not each.is_current(name))
    if older:
        log.warning("Not comparable with the others%s, for having other references or settings: %s.", where, older)
    if not test_sets:
        log.warning("No checkpoint has been scored%s yet.", where)


def _show_all(runner: Runner, form: Format) -> None:
    test_sets = {name: each for sweep in runner.sweeps for name, each in sweep.test_sets().items()}
    _write(runner, [(name, system) for name, test_set in test_sets.items() for system in test_set.systems], form)


def _show_name(runner: Runner, sweep: Sweep, best: Best, form: Format) -> None:
    name = sweep.best(best.score)
    if form in (Format.json, Format.csv):
        records = _records(runner, [(test_set, name) for test_set in sweep.test_sets()])
        output.write(render_scores([each for each in records if each["score"] == best.score], [best.score], form))
    else:
        output.write(printable(name) + "\n")


def _show_best(runner: Runner, judge: Sweep, best: Best, form: Format) -> None:
    name = judge.best(best.score)
    test_set = next(iter(judge.test_sets()))
    log.info("The best on %s by %s is %s.", test_set, best.score, printable(name))
    # The run directory may know a file by an earlier name, so the test sets are joined on what the job calls it.
    checkpoint = next((own for own, place in judge.places().items() if place == (test_set, name)), name)
    places = [(test_set, name)]
    for sweep in runner.sweeps:
        if sweep is not judge:
            place = sweep.places().get(checkpoint) or sweep.place_of_deleted(checkpoint)
            if place:
                places.append(place)
            else:
                log.warning("%s has no scores on %s yet.", printable(name), sweep.name)
    _write(runner, places, form, also=[best.score])


def _records(runner: Runner, places: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """Those of some systems, each given by its test set and its name, in that order."""
    order = {place: number for number, place in enumerate(places)}
    records = [record for record in runner.manifest.records() if (record["test_set"], record["system"]) in order]
    return sorted(records, key=lambda record: order[record["test_set"], record["system"]])


def _write(runner: Runner, places: list[tuple[str, str]], form: Format, also: Collection[str] = ()) -> None:
    if not places:
        output.write("[]\n" if form == Format.json else "")
        return
    test_sets = [runner.manifest.test_sets[name] for name in dict.fromkeys(name for name, _ in places)]
    headlines = dict.fromkeys([*(label for test_set in test_sets for label in test_set.headlines()), *also])
    output.write(render_scores(_records(runner, places), list(headlines), form))
