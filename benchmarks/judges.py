"""GREEN beside green-score at the same precision, and through `url=` beside what its server can do.

The stand-in answers in the published layout. Loading is left out. It needs green-score, and for `url=` gguf and
llama-server.
"""

import gc
import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import torch
import urllib3

import scorefleet
from benchmarks import model_cases
from benchmarks.measure import Record, timed
from fixtures import judges
from fixtures.judge_servers import llama_server
from fixtures.reports import reports
from scorefleet.metrics.judges.green import Green, read_template
from scorefleet.runtime.cores import cores

OFFICIAL_BATCH = 8
SERVER_SLOTS = 8
SERVED_PAIRS = 128


def run(settings):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(settings.stand_ins or temporary)
        references, (predictions,) = reports(2049)
        if find_spec("green_score") and settings.wants("green, embedded"):
            yield from _embedded(folder, predictions, references)
        if shutil.which("llama-server") and find_spec("gguf") and settings.wants("green, url="):
            yield _served(folder, predictions, references)


def stand_in(folder, layout, size):
    """With this vocabulary, the prompt and its shared prefix have about as many tokens as with Llama 2's."""
    before, between, after = read_template(None)
    return judges.write_judge(folder / f"green-{size}", layout, size, [before, before, between, after], pieces=1720)


def _embedded(folder, predictions, references):
    on_gpu = model_cases.on_gpu()
    model = stand_in(folder, judges.real_green(), "7b" if on_gpu else "135m")
    ours = slice(2048 if on_gpu else 16)
    theirs = slice(OFFICIAL_BATCH * (4 if on_gpu else 1))
    with scorefleet.Scorer(Green(model=str(model)), ray="off") as scorer:
        scorer.score(predictions[-1:], references[-1:])
        seconds, result = timed(lambda: scorer.score(predictions[ours], references[ours]))
    gc.collect()
    torch.cuda.empty_cache()

    judge = result.jobs[0].metric
    official = judge.official(judge.official_options() | {"batch_size": OFFICIAL_BATCH}, [])
    peer_seconds, expected = timed(lambda: official(predictions[theirs], [[text] for text in references[theirs]], None))
    case = f"green, embedded, {'GPU' if on_gpu else 'CPU'}, {judge.precision}"
    peer = {"peer": "green-score", "peer_value": theirs.stop / peer_seconds}
    yield Record(case, ours.stop / seconds, **peer, at_least=20 if on_gpu else 2.5)
    if judge.precision == "fp32":
        pairs = zip(result.rows["green"].to_pylist(), expected["green"], strict=False)
        yield Record(f"{case}: rows that differ", sum(one != other for one, other in pairs), "rows", at_most=0)


def _served(folder, predictions, references):
    """The server is saturated by bare requests that are made beforehand, four for each of its slots."""
    model = stand_in(folder, judges.brief_green(words=100), "small")
    gguf = judges.write_gguf(model, folder / "green-small.gguf")
    with llama_server(gguf, SERVER_SLOTS, threads=max(1, cores() - 1)) as url:
        with scorefleet.Scorer(Green(model=str(model), url=url)) as scorer:
            judge = scorer.score(predictions[-SERVER_SLOTS:], references[-SERVER_SLOTS:]).jobs[0].metric
            seconds, _ = timed(lambda: scorer.score(predictions[:SERVED_PAIRS], references[:SERVED_PAIRS]))
        pairs = zip(references[:SERVED_PAIRS], predictions[:SERVED_PAIRS], strict=True)
        bodies = [json.dumps(judge.request(*pair)) for pair in pairs]
        headers = {"Content-Type": "application/json", "Connection": "close"}
        pool = urllib3.PoolManager(maxsize=4 * SERVER_SLOTS, headers=headers)

        def post(body):
            assert pool.request("POST", f"{url}/completions", body=body).status == 200

        with ThreadPoolExecutor(4 * SERVER_SLOTS) as threads:
            saturated, _ = timed(lambda: list(threads.map(post, bodies)))
    peer = {"peer": "llama-server, saturated", "peer_value": SERVED_PAIRS / saturated}
    return Record("green, url=", SERVED_PAIRS / seconds, **peer, at_least=0.9)
