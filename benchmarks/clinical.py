"""RaTEScore, SRR-BERT, RadBERT-CT, temporal F1 and the sentence splitter, beside RaTEScore and RadEval.

Models have the published sizes. Loading is left out, and splitting and tokenising are counted. The packages run in the
interpreters that SCOREFLEET_RATESCORE_PYTHON and SCOREFLEET_RADEVAL_PYTHON name. Without one, there is no ratio.
"""

import csv
import gc
import os
import random
import re
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import torch

import scorefleet
from benchmarks.measure import Record, first_sight, timed
from fixtures.more_stand_ins import MoreStandIns
from fixtures.reports import DATA, reports
from scorefleet.columns import TEXT
from scorefleet.metrics.clinical.radbert_ct import official_radbert_ct
from scorefleet.metrics.clinical.ratescore import MEDSPACY, RULES, first_of_ties
from scorefleet.metrics.clinical.srr_bert import official_srr_bert
from scorefleet.models.package_text import read_text
from scorefleet.text.sentences import compiled, split_sentences
from scorefleet.verify.asking import Case, official_columns

# The package, the ratio to it on a CPU, and pairs a second on one H100.
TARGETS = {
    "ratescore": ("RaTEScore", 4, 8000),
    "srr-bert": ("RadEval", 3, 12000),
    "radbert-ct": ("RadEval", 2, 18000),
}
CPU_PAIRS = 256
REAL_PACKAGE_PAIRS = 32  # The packages gain nothing from repeats, so a few of these rows give their rate.
WARM_UP_PAIRS = 2
FP32_PAIRS = 16384


def run(settings):
    if settings.wants("sentence splitter"):
        yield from _splitter()
    if settings.wants("temporal"):
        yield from _temporal(settings)
    with tempfile.TemporaryDirectory() as folder:
        stand_ins = MoreStandIns(settings.stand_ins or folder, "full")
        for name in TARGETS:
            yield from _model(name, getattr(stand_ins, name.replace("-", "_")), settings)
            gc.collect()


def distinct_sentences(rows):
    """Predictions and references in which no sentence repeats: where one would, a word of it is replaced."""
    references, (predictions,) = reports(rows)
    words = sorted({word for text in references[:2000] for word in text.split() if word.isalpha() and word.islower()})
    rng = random.Random(0)
    seen = set()

    def distinct(sentence):
        parts = sentence.split()
        attempts = 0
        while " ".join(parts).lower() in seen:
            # The first word and the last stay, so that the sentence is split off as before.
            place = rng.randint(1, max(1, len(parts) - 2))
            attempts += 1
            replaced = len(parts) > 2 and attempts % 8 > 0
            parts[place : place + replaced] = [rng.choice(words)]
        seen.add(" ".join(parts).lower())
        return " ".join(parts)

    def rewritten(text):
        """Without the numbers of lists, and the odd scraps in which the splitters find sentences of their own."""
        sentences = [part for part in re.split(r"(?<=\.)\s+", text) if re.fullmatch(r"[A-Z][^.:]* [^.:]*\D\.", part)]
        return " ".join(map(distinct, sentences or ["No acute disease."]))

    return list(map(rewritten, predictions)), list(map(rewritten, references))


def real_outputs():
    """MoERad's 590 reports, and their references."""

    def read(name):
        with Path(DATA, "iu-xray/systems/moerad", name).open(newline="") as file:
            return [row["report"] for row in csv.DictReader(file)]

    return read("preds.csv"), read("gts.csv")


def timed_package(options, all_references):
    """Like `Metric.official`, with each package called as its users call it, and its seconds as one more column."""
    import torch

    if options["name"] == "ratescore":
        from loguru import logger
        from RaTEScore import RaTEScore

        logger.remove()  # PyRuSH would also write every sentence to the terminal.
        scorer = RaTEScore(options["model"], options["embedder"], use_gpu=torch.cuda.is_available())

        def score(predictions, references, sources):
            with first_of_ties():
                return {"ratescore": scorer.compute_score(predictions, [row[0] for row in references])}

    else:
        score = (official_srr_bert if options["name"] == "srr-bert" else official_radbert_ct)(options, [])

    def with_seconds(*case):
        began = time.perf_counter()
        return score(*case) | {"seconds": time.perf_counter() - began}

    return with_seconds


def timed_pyrush(options, all_references):
    from loguru import logger
    from RaTEScore.utils import nlp

    logger.remove()
    spans = nlp.get_pipe("medspacy_pyrush").rush.segToSentenceSpans

    def seconds(texts, references, sources):
        began = time.perf_counter()
        for text in texts:
            spans(text)
        return {"seconds": time.perf_counter() - began}

    return seconds


def _ask(package, function, options, *cases):
    """The last case's columns, or None if the package is not here."""
    python = os.environ.get(f"SCOREFLEET_{package.upper()}_PYTHON")
    metric = SimpleNamespace(official=function, official_options=lambda: options)
    cases = [Case(predictions, [[text] for text in references]) for predictions, references in cases]
    return official_columns(metric, cases, [], python)[-1] if python else None


def _beside(record, peer, rate, target):
    if rate:
        record.peer = peer
        record.peer_value = rate
        record.at_least = target
    return record


def _splitter():
    texts, _ = distinct_sentences(10000)
    column = pa.array(texts, TEXT)
    split = partial(split_sentences, column, compiled(read_text(MEDSPACY, RULES)))
    split()
    record = Record("sentence splitter, a core", len(texts) / first_sight(split, 1), "texts/s")
    official = _ask("RaTEScore", timed_pyrush, {}, (texts[:512], []))
    yield _beside(record, "PyRuSH, without spaCy", official and 512 / official["seconds"], 200)


def _temporal(settings):
    references, (predictions,) = reports(settings.rows)  # Repeated sentences spare it nothing.
    score = partial(_with_summary, scorefleet.score, pa.array(predictions), pa.array(references), "temporal")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    score()
    rate = settings.rows / first_sight(score, 2)
    os.sched_setaffinity(0, cores)
    yield Record("temporal, a core", rate, at_least=300_000)


def _model(name, make_spec, settings):
    package, ratio, gpu_rate = TARGETS[name]
    on_gpu = torch.cuda.is_available()
    workloads = {"no sentence repeats": partial(distinct_sentences, settings.rows if on_gpu else CPU_PAIRS)}
    if DATA:
        workloads["a real system"] = real_outputs
    for workload, make_texts in workloads.items():
        case = f"{name}, {'GPU' if on_gpu else 'CPU'}, {workload}"
        if not settings.wants(case):
            continue
        spec = make_spec()
        texts = make_texts()
        # Spelt backwards, so that nothing of them is remembered for the timed texts.
        warm_up = [[text[::-1] for text in side[: 2048 if on_gpu else WARM_UP_PAIRS]] for side in texts]
        with scorefleet.Scorer(spec, ray="off") as scorer:
            scorer.score(*warm_up)
            seconds, result = timed(partial(_with_summary, scorer.score, *texts))
        rate = len(texts[0]) / seconds
        has_target = workload == "no sentence repeats"
        if on_gpu and has_target:
            yield Record(case, rate, at_least=gpu_rate)
            yield _fp16_gap(name, spec, [side[:FP32_PAIRS] for side in texts])

        options = result.jobs[0].metric.official_options() | {"name": name}
        few = [side[: CPU_PAIRS if has_target else REAL_PACKAGE_PAIRS] for side in texts]
        official = _ask(package, timed_package, options, [side[:WARM_UP_PAIRS] for side in texts], few)
        peer_rate = official and len(few[0]) / official.pop("seconds")
        target = ratio if has_target and not on_gpu else None
        yield _beside(Record(case + ", ratio" * on_gpu, rate), package, peer_rate, target)
        if official:
            yield Record(f"{name}, {workload}, rows unlike {package}'s", _rows_unlike(result, official), "rows")


def _with_summary(score, *arguments):
    result = score(*arguments)
    assert result.summary
    return result


def _rows_unlike(result, official):
    def differs(ours, theirs):
        return ours != theirs if isinstance(theirs, str) else abs(ours - theirs) > 1e-5

    columns = [list(map(differs, result.rows[name].to_pylist(), values)) for name, values in official.items()]
    return np.any(columns, axis=0).sum()


def _fp16_gap(name, spec, texts):
    """The package is too slow for a corpus, so our fp32, which is checked against it, stands in for it."""
    half, full = (scorefleet.score(*texts, f"{spec},precision={precision}") for precision in ("fp16", "fp32"))
    gap = max(abs(half[score] - full[score]) for score in full.headlines)
    return Record(f"{name}, fp16, corpus gap from fp32 in {full.size} rows", gap, "", at_most=1e-3)
