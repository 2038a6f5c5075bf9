"""`precision=bf16` beside our fp32, on a CPU that has it: the speed, and how far the scores move."""

from benchmarks import model_cases
from benchmarks.measure import Record
from benchmarks.model_cases import cosine_gaps, decision_gaps, warm_rate
from fixtures.reports import reports
from scorefleet_kernels.neural.torch_ops import has_bf16_products

COSINE_METRICS = ["bertscore", "comet", "cometkiwi"]
DECISION_METRICS = ["chexbert", "radgraph", "ratescore", "srr-bert", "radbert-ct"]
# For BERTScore, which alone has its published weights.
RATIO = 1.7
ROW_GAP = 1e-3
MEAN_GAP = 1e-4


def run(settings):
    if model_cases.on_gpu() or not has_bf16_products():
        print("Left out: it is for a machine with AVX512-BF16 and no GPU.")
        return
    references, (predictions,) = reports(model_cases.pairs_to_time(settings))
    with model_cases.models_of(settings) as models:
        for name in COSINE_METRICS + DECISION_METRICS:
            if settings.wants(f"{name}, bf16"):
                yield from _case(name, models.spec(name), predictions, references)


def _case(name, spec, predictions, references):
    case = f"{name}, bf16"
    has_targets = name == "bertscore"
    rate, rounded = warm_rate(f"{spec},precision=bf16", predictions, references)
    fp32_rate, exact = warm_rate(f"{spec},precision=fp32", predictions, references)
    yield Record(case, rate, peer="fp32", peer_value=fp32_rate, at_least=RATIO if has_targets else None)
    if name in COSINE_METRICS:
        columns = {score: exact.rows[score].to_numpy() for score in exact.jobs[0].metric.score_names}
        yield from cosine_gaps(case, rounded, columns, *(ROW_GAP, MEAN_GAP) if has_targets else ())
        return
    yield from decision_gaps(case, rounded, exact)
    if name == "chexbert":
        yield from cosine_gaps("sembscore, bf16", rounded, {"sembscore": exact.rows["sembscore"].to_numpy()})
