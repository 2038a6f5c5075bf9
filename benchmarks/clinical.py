"""RaTEScore, SRR-BERT, RadBERT-CT, temporal F1 and the sentence splitter, beside RaTEScore and RadEval.

Models have the published sizes. Loading is left out, and splitting and tokenising are counted. The packages run in the
interpreters that SCOREFLEET_RATESCORE_PYTHON and SCOREFLEET_RADEVAL_PYTHON name. Without one, there is no ratio.
"""

import csv
import os
import random
import re
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa

import scorefleet
from benchmarks import model_cases
from benchmarks.measure import Record, first_sight
from benchmarks.model_cases import CPU_PAIRS, MEAN_GAP, decision_gaps, on_gpu, rows_unlike, summarised, warm_rate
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
WARM_UP_PAIRS = 2


def run(settings):
    if settings.wants("sentence splitter"):
        yield from _splitter()
    if settings.wants("temporal"):
        yield from _temporal(settings)
    with model_cases.models_of(settings) as models:
        for name in TARGETS:
            place = f"{name}, {'GPU' if on_gpu() else 'CPU'}"
            if settings.wants(case := f"{place}, no sentence repeats"):
                yield from _without_repeats(name, models.spec(name), case, settings)
            # The packages gain nothing from repeats, so they are not timed again.
            if DATA and settings.wants(case := f"{place}, a real system"):
                texts = [side[: settings.rows] for side in real_outputs()]
                yield Record(case, warm_rate(models.spec(name), *texts)[0])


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
    columns = pa.array(predictions), pa.array(references)

    def score():
        summarised(scorefleet.score(*columns, "temporal"))

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    score()
    rate = settings.rows / first_sight(score, 2)
    os.sched_setaffinity(0, cores)
    yield Record("temporal, a core", rate, at_least=300_000)


def _without_repeats(name, spec, case, settings):
    package, ratio, gpu_rate = TARGETS[name]
    texts = distinct_sentences(model_cases.pairs_to_time(settings))
    rate, result = warm_rate(spec, *texts)
    if on_gpu():
        yield Record(case, rate, at_least=gpu_rate)
        yield from decision_gaps(f"{name}, fp16", *model_cases.fp16_and_fp32(spec, *texts), MEAN_GAP)

    options = result.jobs[0].metric.official_options() | {"name": name}
    warm_up, timed_texts = ([side[:pairs] for side in texts] for pairs in (WARM_UP_PAIRS, CPU_PAIRS))
    pairs = len(timed_texts[0])
    official = _ask(package, timed_package, options, warm_up, timed_texts)
    peer_rate = official and pairs / official.pop("seconds")
    yield _beside(Record(f"{case}, ratio on {pairs} pairs", rate), package, peer_rate, None if on_gpu() else ratio)
    if official:
        yield Record(f"{name}, rows of {pairs} unlike {package}'s", rows_unlike(result, official), "rows")
