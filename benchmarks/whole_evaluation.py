"""`--preset radeval` by command and by API beside RadEval itself, each in a new process with its loading counted.

Both read one hub cache, which has stand-ins under the published names, and neither has a network. RadEval runs in the
interpreter that SCOREFLEET_RADEVAL_PYTHON names, on 256 pairs at most. It is spared its temporal F1, for which it would
download Stanza's models.
"""

import json
import os
import tempfile
from pathlib import Path

from benchmarks import model_cases
from benchmarks.measure import Record, command
from benchmarks.model_cases import CPU_PAIRS
from benchmarks.workloads import write_pair
from fixtures.radeval_hub import radeval_hub
from fixtures.reports import reports

API = """
import json, scorefleet, sys
print(json.dumps(scorefleet.score(*sys.argv[1:3], preset="radeval").records))
"""
_ROUNDING = 5e-5  # RadEval gives four decimals.


def run(settings):
    rows = model_cases.pairs_to_time(settings)
    references, (predictions,) = reports(rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        hub = radeval_hub(Path(settings.stand_ins or folder).absolute())
        offline = {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1"}

        pairs = min(rows, CPU_PAIRS)
        texts = folder / "texts.json"
        texts.write_text(json.dumps({"refs": references[:pairs], "hyps": predictions[:pairs]}))
        peer = [Path(__file__).with_name("radeval_peer.py")]
        seconds, _, output = command(texts, module=peer, python=os.environ["SCOREFLEET_RADEVAL_PYTHON"], **offline)
        official = json.loads(output.splitlines()[-1])
        peer_rate = rows / (seconds + official["scoring_seconds"] * (rows / pairs - 1))

        ours, theirs = write_pair(folder, predictions, references)
        routes = {
            "command": (["-m", "scorefleet", "score", "--preset", "radeval", "--format", "json"], [ours, "-r", theirs]),
            "API": (["-c", API], [ours, theirs]),
        }
        for route, (module, arguments) in routes.items():
            case = f"radeval, {route}, {rows} pairs, loading included"
            if not settings.wants(case):
                continue
            seconds, peak, output = command(*arguments, module=module, **offline)
            yield Record(case, rows / seconds, peer="RadEval", peer_value=peer_rate, at_least=1, peak_mb=peak)
            if rows == pairs:
                yield from _gaps(route, json.loads(output), official["scores"])


def _gaps(route, records, official):
    ours = {record["score"]: record["value"] for record in records}
    gaps = {score: abs(ours[score] - value) for score, value in official.items()}
    # Of two matches with one vector, RadEval takes either by chance, and scorefleet the first.
    yield Record(f"radeval, {route}, gap in ratescore", gaps.pop("ratescore"), "")
    worst = max(gaps, key=gaps.get)
    case = f"radeval, {route}, largest gap in {len(gaps)} other scores ({worst})"
    yield Record(case, gaps[worst], "", at_most=None if model_cases.on_gpu() else _ROUNDING + 1e-5)
