"""The lexical metrics on one core, through `scorefleet.score` on Arrow columns, beside their peers."""

import os
import subprocess
import sys
import tempfile

import pyarrow as pa
from pyarrow import feather

import scorefleet
from benchmarks.measure import Record, median_seconds, rate_within, timed
from benchmarks.peers import PEERS, ptb_jar
from fixtures.reports import DATA, reports
from scorefleet.columns import TEXT, TEXT_LISTS
from scorefleet.text.tokenizers import tokenise_column

# The ratio to reach, by metric and peer.
TARGETS = {
    ("rouge", "rouge-rust"): 4,
    ("rouge:stem=true", "rouge-score-rs"): 8,
    ("bleu", "sacrebleu"): 100,
    ("sentence-bleu", "sacrebleu"): 80,
    ("nltk-bleu", "nltk"): 80,
    ("coco-bleu", "pycocoevalcap"): 80,
    ("chrf", "sacrebleu"): 150,
    ("coco-meteor", "METEOR 1.5"): 60,
    ("nltk-meteor", "nltk"): 200,
    ("cider", "pycocoevalcap"): 100,
    ("ter", "sacrebleu"): 200,
}
NLTK_TOKENS = "nltk-bleu:tokenize=nltk,lowercase=true,smoothing=1"


def whole(predictions, references, metrics, **options):
    """All that a caller can ask of a result."""
    result = scorefleet.score(predictions, references, metrics, **options)
    return result.summary, result.rows


def metrics_of(settings):
    # Two of them need nltk's own data.
    return [spec for spec in PEERS if settings.wants(spec) and (DATA or spec not in ("nltk-meteor", NLTK_TOKENS))]


def run(settings):
    references, (predictions,) = reports(settings.rows)
    columns = pa.array(predictions), pa.array(references)
    for spec in metrics_of(settings):
        whole(*(column[-64:] for column in columns), spec)
        once, _ = timed(lambda: whole(*columns, spec))
        rate = settings.rows / (once if once > 5 else median_seconds(lambda: whole(*columns, spec), 5))
        for name, start in PEERS[spec].items():
            with start() as peer:
                peer_rate, _, _ = rate_within(
                    lambda part: peer(predictions[part], references[part]),
                    settings.rows,
                    settings.seconds,
                )
            yield Record(spec, rate, peer=name, peer_value=peer_rate, at_least=TARGETS.get((spec, name)))
        if spec == NLTK_TOKENS:
            yield Record(f"{spec}, rate", rate, at_least=20000)
    if settings.wants("coco-meteor"):
        yield from _meteor_costs()
    if settings.wants("ptb"):
        yield _ptb(references + predictions)
    if settings.wants("compile"):
        with tempfile.TemporaryDirectory() as empty:
            work = "scorefleet.score(['a b'], ['a c']).summary"
            cold, warm = (_in_new_process(work, NUMBA_CACHE_DIR=empty)[0] for _ in range(2))
        yield Record("compiling the default metrics", cold - warm, "s", at_most=20)


def _ptb(texts):
    """The jar gets all the texts in one call, so that its start counts for little. Our cache of chunks starts empty."""
    from scorefleet.text.ptb.columns import _read

    def tokenise():
        _read.cache_clear()
        tokenise_column(column, "ptb", False)

    column = pa.array(texts, TEXT)
    tokenise()
    seconds = median_seconds(tokenise, 5)
    with ptb_jar() as jar:
        jar_seconds, _ = timed(lambda: jar(texts))
    return Record(
        "tokenize=ptb",
        len(texts) / seconds,
        "texts/s",
        peer="PTB jar",
        peer_value=len(texts) / jar_seconds,
        at_least=20,
    )


def _in_new_process(work, before="", **variables):
    """Its seconds, and the process's peak memory in MB."""
    peak = "[line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0]"
    code = f"import scorefleet, time\n{before}\nbegan = time.time()\n{work}\nprint(time.time() - began, {peak})"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, check=True)
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds, kilobytes / 1000


def _meteor_costs():
    first = "scorefleet.score(['a b'], ['a c'], 'coco-meteor')['coco-meteor']"
    references, (predictions,) = reports(8192)
    shard = pa.table(
        {"reference": pa.array([[text] for text in references], TEXT_LISTS), "0": pa.array(predictions, TEXT)}
    )
    worker = "from scorefleet.metrics.lexical.coco_meteor import CocoMeteor"
    worker += "\nfrom scorefleet.runtime.worker import Worker, pa"
    with tempfile.TemporaryDirectory() as empty:
        yield Record(
            "coco-meteor, building its cache", _in_new_process(first, XDG_CACHE_HOME=empty)[0], "s", at_most=60
        )
        yield Record("coco-meteor, ready", _in_new_process(first, XDG_CACHE_HOME=empty)[0], "s", at_most=1)
        feather.write_feather(shard, f"{empty}/shard", compression="uncompressed")
        work = f"Worker().run([(CocoMeteor(), {{}})], pa.ipc.open_file('{empty}/shard').read_all())"
        yield Record("coco-meteor, a worker", _in_new_process(work, worker, XDG_CACHE_HOME=empty)[1], "MB", at_most=300)
