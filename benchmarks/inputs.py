"""Every lexical metric in a warm Scorer, beside its peers on one core: small calls, and text that is not reports.

Intervals are left out here, since no peer makes them.
"""

import statistics

import scorefleet
from benchmarks import other_texts
from benchmarks.lexical import metrics_of
from benchmarks.measure import Record, first_sight, rate_within, timed
from benchmarks.peers import PEERS
from fixtures.reports import reports

# What suits Chinese, for ours and for sacrebleu. No other metric has a peer that reads it.
CHINESE = {
    "bleu": ("bleu:tokenize=zh", {"tokenize": "zh"}),
    "chrf": ("chrf", {}),
    "ter": ("ter:normalized=true,asian_support=true", {"normalized": True, "asian_support": True}),
}


def run(settings):
    references, (predictions,) = reports(40000)
    cases = {f"{rows} reports a call": (_call_rate, predictions, references, rows) for rows in (64, 600)}
    cases |= {name: (_rate, *sides) for name, sides in (other_texts.public() | other_texts.made_up()).items()}
    for metric in metrics_of(settings):
        for name, (rate_of, *sides) in cases.items():
            if "Chinese" in name and metric not in CHINESE:
                continue
            spec, options = CHINESE[metric] if "Chinese" in name else (metric, {})
            with scorefleet.Scorer(spec) as scorer:
                rate = rate_of(lambda ours, theirs: scorer.score(ours, theirs).scores, settings, *sides)
            for peer_name, start in list(PEERS[metric].items())[: 1 if options else None]:
                with start(**options) as peer:
                    peer_rate = rate_of(peer, settings, *sides)
                yield Record(f"{spec}, {name}", rate, peer=peer_name, peer_value=peer_rate, at_least=1)


def _call_rate(score, settings, predictions, references, rows):
    """As a training loop calls it: other rows each time."""
    score(predictions[-rows // 8 :], references[-rows // 8 :])
    taken = []
    for start in range(0, len(predictions) - 2 * rows, rows):
        if sum(taken) < settings.seconds / 20:
            sides = predictions[start : start + rows], references[start : start + rows]
            taken.append(timed(lambda: score(*sides))[0])
    return rows / statistics.median(taken)


def _rate(score, settings, predictions, references):
    """On all the rows, or on as many as a tenth of `--seconds` allows."""
    score(["A warm start, ça."], ["A warm one."])
    if (seconds := timed(lambda: score(predictions[-1:], references[-1:]))[0]) > settings.seconds / 10:
        return 1 / seconds
    _, part, _ = rate_within(
        lambda part: score(predictions[part], references[part]), len(predictions), settings.seconds / 10, 2
    )
    sides = predictions[part], references[part]
    return part.stop / first_sight(lambda: score(*sides), settings.seconds / 20)
