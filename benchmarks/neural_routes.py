"""Each neural metric and preset by every route, loading included, beside its official packages and their loading.

On a GPU a job has all the rows. On a CPU it has 256 pairs.
"""

import tempfile
from pathlib import Path

import scorefleet
from benchmarks import model_cases
from benchmarks.lexical import NLTK_TOKENS
from benchmarks.measure import Record, command, rate_within
from benchmarks.neural import official_rate
from benchmarks.peers import PEERS
from benchmarks.workloads import write_pair
from fixtures.reports import DATA, reports
from scorefleet.verify.portable import source_of

PRESETS = {"rexgradient": ["cometkiwi", "bertscore", "chexbert", "radgraph"], "rexrank": ["radcliq"]}
METRICS = ["bertscore", "comet", "cometkiwi", "chexbert", "radgraph"]
API = "import scorefleet, sys; scorefleet.score(*sys.argv[1:3], **{!r}).summary"


def run(settings):
    rows = model_cases.pairs_to_time(settings)
    references, (predictions,) = reports(rows)
    jobs = {name: [name] for name in METRICS} | PRESETS
    costs = {}
    with tempfile.TemporaryDirectory() as folder, model_cases.models_of(settings) as models:
        ours, theirs = write_pair(Path(folder), predictions, references)
        for job, parts in jobs.items():
            if not settings.wants(f"{job}, ") or (job == "rexgradient" and not DATA):  # It needs nltk's own data.
                continue
            specs = list(map(models.spec, parts))
            chosen = specs + [NLTK_TOKENS] * (job == "rexgradient")
            costs |= {spec: _cost(spec, predictions, references, settings) for spec in chosen if spec not in costs}
            loading, a_pair = map(sum, zip(*map(costs.get, chosen), strict=True))
            if job in PRESETS:
                flags, options = ["--preset", job, *(f"--set={s}" for s in specs)], {"preset": job, "changes": specs}
            else:
                flags, options = ["-m", *specs], {"metrics": specs}
            line = "score", ours, "-r", theirs, *flags
            for route, (seconds, peak, _) in {
                "API": command(ours, theirs, module=("-c", API.format(options))),
                "command": command(*line),
                "command on Ray": command(*line, "--ray", "local"),
            }.items():
                peer = "official packages", rows / (loading + rows * a_pair)
                yield Record(f"{job}, {route}, loading included", rows / seconds, "pairs/s", *peer, peak_mb=peak)


def _cost(spec, predictions, references, settings):
    """The official package's seconds to start in a process of its own, and for a pair."""
    if spec == NLTK_TOKENS:
        with PEERS[spec]["nltk"]() as peer:
            return 0, 1 / rate_within(lambda part: peer(predictions[part], references[part]), len(references), 2)[0]
    metric = scorefleet.score(predictions[:1], references[:1], spec, ray="off").jobs[0].metric
    start = f"{source_of(metric.official)}\n{metric.official.__name__}({metric.official_options()!r}, [])"
    return command(module=("-c", start))[0], 1 / official_rate(metric, predictions, references, settings)[0]
