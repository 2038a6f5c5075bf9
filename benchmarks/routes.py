"""Each lexical metric and preset by every route, at four sizes and on all cores. The default metrics from each format.

A job's peers are its metrics' official packages one after another, and likewise the fastest package for each. The API
is set beside calls to them, and a command beside a script that calls them. Where they would take longer than
`--seconds`, their rate on a sample stands in, which leaves out their start-up and reading.
The API is asked for the scores of the corpus and of each row. A command makes the intervals too.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import scorefleet
from benchmarks.lexical import metrics_of
from benchmarks.measure import Record, command, first_sight, median_command, rate_within, with_peak
from benchmarks.peers import PEERS
from benchmarks.workloads import many, prepared, write_pair
from fixtures.reports import reports

DEFAULT = "default metrics"
PRESETS = {
    "r2gen": ["coco-bleu", "coco-meteor", "coco-rouge", "cider"],
    "iu-rr": ["nltk-bleu", "coco-meteor", "rouge", "coco-rouge"],
}
FORMATS = ["arrow", "csv", "jsonl", "json", "txt"]
SMALL = 64, 600
LONG_SECONDS = 30  # A command that takes longer is not repeated by the other routes.


def run(settings):
    references, (predictions,) = reports(settings.rows)
    bundles = {DEFAULT: ["bleu", "rouge", "chrf"]} | PRESETS
    jobs = {job: bundles[job] for job in filter(settings.wants, bundles)}
    jobs |= {metric: [metric] for metric in metrics_of(settings)}

    @cache
    def peer_rate(metric, name):
        with PEERS[metric][name]() as peer:
            return rate_within(lambda p: peer(predictions[p], references[p]), settings.rows, settings.seconds / 4)[0]

    for rows in (*SMALL, settings.rows, 10 * settings.rows):
        with tempfile.TemporaryDirectory() as folder:
            files = Files(Path(folder), many(predictions, rows), many(references, rows))
            for job, metrics in jobs.items():
                called, started = {}, {}
                for name, pairs in _peers(metrics).items():
                    called[name] = started[name] = sum(rows / peer_rate(*pair) for pair in pairs)
                    if rows in SMALL or called[name] < settings.seconds:
                        started[name] = files.script(pairs)
                    if rows in SMALL and called[name] < 0.1:  # Only so quick a call has a fixed cost that shows.
                        called[name] = sum(files.call(*pair) for pair in pairs)
                for route, seconds, peak in _routes(job, files):
                    for name, taken in (called if route == "API" else started).items():
                        case = f"{job}, {route}, {rows:,} rows"
                        yield Record(case, rows / seconds, peer=name, peer_value=rows / taken, peak_mb=peak)


def _peers(metrics):
    """The official packages and the fastest ones, each as a list of a metric and its package."""
    official, fastest = ([(metric, list(PEERS[metric])[end]) for metric in metrics] for end in (0, -1))
    return {" + ".join(dict.fromkeys(name for _, name in pairs)): pairs for pairs in (official, fastest)}


class Files:
    def __init__(self, folder, predictions, references):
        self.folder, self.sides = folder, (predictions, references)
        self.of = cache(partial(write_pair, folder, predictions, references))

    def call(self, metric, name):
        sides = [texts.to_pylist() for texts in self.sides]
        with PEERS[metric][name]() as peer:
            return first_sight(lambda: peer(*sides), 1)

    def script(self, peers):
        line = *self.of("txt"), *(word for pair in peers for word in pair)
        seconds = command(*line, module=("-m", "benchmarks.peers"))[0]
        return seconds if seconds > 1 else median_command(*line, module=("-m", "benchmarks.peers"), repeats=3)[0]


def _routes(job, files):
    """Each route's name, seconds and peak memory."""
    ours, theirs = files.of("parquet")
    predictions, references = files.sides
    rows = len(predictions)
    preset = job if job in PRESETS else None
    metric = None if preset or job == DEFAULT else job
    if job == "iu-rr":
        ours = files.of("txt")[0]
        theirs = references = prepared(files.folder, references.to_pylist())
    line = ["score", ours, "-r", theirs]
    if preset:
        line += ["--preset", preset]
    if metric:
        line += ["-m", metric]

    def call():
        result = scorefleet.score(predictions, references, metric, preset=preset)
        return result.scores, result.rows

    def run(*line):
        return (median_command(*line, repeats=3) if rows in SMALL else command(*line))[:2]

    seconds, peak = run(*line)
    yield "command", seconds, peak
    if seconds > LONG_SECONDS:
        return
    seconds, peak = with_peak(call)
    yield "API", first_sight(call, 1) if rows in SMALL else seconds, peak
    if rows == min(SMALL):  # The other routes are all start-up here, as they are at the next size.
        return
    yield "command on Ray", *command(*line, "--ray", "local")[:2]
    if job == DEFAULT:
        yield "command with -o", *command(*line, "-o", files.folder / "run")[:2]
        for suffix in FORMATS:
            yield f"command, {suffix}", *run("score", files.of(suffix)[0], "-r", files.of(suffix)[1])
