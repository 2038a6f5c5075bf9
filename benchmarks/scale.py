"""A hundred million pairs, Ray beside threads, and the driver's own cost on separate hosts."""

import os
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager

import scorefleet
from benchmarks.measure import Record, command, median_seconds
from benchmarks.parts import folder_for_parts, parts
from benchmarks.replayed import busy_share
from fixtures.hosts import Hosts, why_no_hosts

MILLION = 1_000_000
SIMULATED_WORKERS = 256


def run(settings):
    with folder_for_parts() as folder:
        if settings.wants("ten million"):
            yield from _ten_million(folder)
        if settings.wants("twenty million"):
            seconds, peak, _ = _from_disk(parts(folder, 20 * MILLION, shuffled=True))
            yield Record("twenty million shuffled, which DuckDB sorts", 20 * MILLION / seconds, peak_mb=peak)
        if settings.wants("against threads"):
            yield _ray_against_threads(folder)
        if settings.wants("driver") and not why_no_hosts():
            yield from _driver(folder)
        if settings.wants("hundred million"):
            yield from _hundred_million(folder)


def _from_disk(files, *options):
    """The seconds, the peak of anonymous memory in MB, and the peak of disk in bytes. No part is in memory at first."""
    for part in (part for folder in files for part in folder.iterdir()):
        with part.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    predictions, references = files
    with _watching_disk() as used:
        seconds, peak, _ = command("score", predictions, "-r", references, *options)
    return seconds, peak, max(used) - used[0]


@contextmanager
def _watching_disk():
    """Our temporary files have no names, so it is the whole disk that is watched."""
    used = [shutil.disk_usage(tempfile.gettempdir()).used]
    ended = threading.Event()

    def watch():
        while not ended.wait(0.2):
            used.append(shutil.disk_usage(tempfile.gettempdir()).used)

    threading.Thread(target=watch).start()
    try:
        yield used
    finally:
        ended.set()


def _ten_million(folder):
    rows = 10 * MILLION
    seconds, peak, disk = _from_disk(parts(folder, rows, shuffled=True))
    yield Record("ten million shuffled", rows / seconds, peak_mb=peak)
    yield Record("ten million shuffled, temporary disk", disk / rows, "B/row")
    with tempfile.TemporaryDirectory() as out:
        seconds, peak, _ = _from_disk(parts(folder, rows), "-o", out)
    yield Record("ten million, with -o", rows / seconds, peak_mb=peak)
    seconds, peak, _ = _from_disk(parts(folder, rows), "-m", "cider")
    yield Record("ten million, cider", rows / seconds, peak_mb=peak)


def _hundred_million(folder):
    rows = 100 * MILLION
    tenth, peak, _ = _from_disk(parts(folder, rows // 10))
    yield Record("a tenth of a hundred million", rows / 10 / tenth, peak_mb=peak)
    seconds, peak, disk = _from_disk(parts(folder, rows))
    yield Record("a hundred million", rows / seconds)
    yield Record("a hundred million, against ten million", seconds / tenth, "times", at_most=11)
    yield Record("a hundred million, memory", peak / 1000, "GB", at_most=2)
    yield Record("a hundred million, temporary disk", disk / rows, "B/row", at_most=20)


def _ray_against_threads(folder):
    rows = 2 * MILLION
    files = parts(folder, rows)
    rates = {}
    for ray in ("off", "local"):
        with scorefleet.Scorer(ray=ray) as scorer:
            rates[ray] = rows / median_seconds(lambda: scorer.score(*files, keep_rows=False).summary)
    return Record(
        "Ray once started, against threads", rates["local"], peer="threads", peer_value=rates["off"], at_least=0.92
    )


def _driver(folder):
    rows = 10 * MILLION
    with Hosts(workers=2) as hosts:
        small, large = (
            [shutil.copytree(side, hosts.shared / side.name) for side in parts(folder, size)]
            for size in (2 * MILLION, rows)
        )
        for name, out, target in (("", None, 10 * MILLION), (", with -o", hosts.shared / "run", 5 * MILLION)):
            cost = hosts.call(_driver_seconds, small, large, out)
            yield Record(f"the driver's CPU on separate hosts{name}", rows / cost["call"], at_least=target)
            yield Record(f"the driver's CPU on separate hosts{name}, start-up", cost["start-up"], "s")
        busy = hosts.call(busy_share, small, SIMULATED_WORKERS, 1000 * MILLION)
        yield Record(f"the driver's {SIMULATED_WORKERS} simulated workers, busy", busy, "%", at_least=90)
        private = [shutil.copytree(side, hosts.private / side.name) for side in small]
        cost = hosts.call(_driver_seconds, private, private, None)
        yield Record("the driver's CPU on separate hosts, sending shards", 2 * MILLION / cost["call"])


def _driver_seconds(small, large, out):
    """The CPU of all its threads. Its start-up is that of the process, with a first and smaller call."""
    with scorefleet.Scorer() as scorer:
        assert scorer.score(*small, keep_rows=False, out=out and out.with_name("first")).summary
        started = time.process_time()
        assert scorer.score(*large, keep_rows=False, out=out).summary
        return {"start-up": started, "call": time.process_time() - started}
