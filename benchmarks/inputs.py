"""Every lexical metric beside its peers on one core: at other sizes, and on text that nothing was tuned on."""

import pyarrow as pa

import scorefleet
from benchmarks.lexical import metrics_of, whole
from benchmarks.measure import Record, median_seconds, rate_within, timed
from benchmarks.peers import PEERS
from benchmarks.workloads import numbered, odd_inputs, reports

# What suits Chinese, for ours and for the peers. No other metric has a peer that reads it.
CHINESE = {"bleu": ("bleu:tokenize=zh", {"tokenize": "zh"}), "chrf": ("chrf", {})}


def run(settings):
    references, (predictions,) = reports(160000)

    def many():
        sides = [pa.array(side) for side in (predictions, references)]
        return [pa.concat_arrays([numbered(side, n * len(side)) for n in range(10)]) for side in sides]

    cases = {f"{rows} rows": lambda rows=rows: (predictions[:rows], references[:rows]) for rows in (64, 600)}
    cases = {name: make() for name, make in (cases | odd_inputs() | {"1,600,000 rows": many}).items()}
    for spec in metrics_of(settings):
        rates = {
            name: _our_rate(_for(name, spec)[0], *sides, settings) for name, sides in cases.items() if _for(name, spec)
        }
        for peer_name, start in PEERS[spec].items():
            with start() as usual:
                for name, rate in rates.items():
                    sides = [side[:20000].to_pylist() if isinstance(side, pa.Array) else side for side in cases[name]]
                    if not (options := _for(name, spec)[1]):
                        peer_rate = _peer_rate(usual, *sides, settings)
                    elif peer_name == "sacrebleu":
                        with start(**options) as special:
                            peer_rate = _peer_rate(special, *sides, settings)
                    else:
                        continue
                    yield Record(f"{spec}, {name}", rate, peer=peer_name, peer_value=peer_rate, at_least=1)


def _for(name, spec):
    return CHINESE.get(spec) if "Chinese" in name else (spec, {})


def _warm_rate(work, rows, settings):
    """For small calls, as a training loop repeats them."""
    work()
    return rows / median_seconds(work, min(201, 1 + int(settings.seconds / 20 / timed(work)[0])))


def _is_small(predictions):
    return len(predictions) in (64, 600) and len(predictions[0]) < 5000


def _our_rate(spec, predictions, references, settings):
    if _is_small(predictions):  # Without intervals, which no peer makes.
        with scorefleet.Scorer(spec) as scorer:
            return _warm_rate(lambda: scorer.score(predictions, references).scores, len(predictions), settings)
    columns = pa.array(predictions), pa.array(references)
    return rate_within(
        lambda part: whole(*(column[part] for column in columns), spec), len(predictions), settings.seconds / 4, 2
    )[0]


def _peer_rate(peer, predictions, references, settings):
    peer(["A warm start."], ["A warm one."])
    seconds, _ = timed(lambda: peer(predictions[-1:], references[-1:]))
    if seconds > settings.seconds / 10:
        return 1 / seconds
    if _is_small(predictions) and seconds < 1e-4:  # A slower peer gains nothing from repeats but its own caches.
        return _warm_rate(lambda: peer(predictions, references), len(predictions), settings)
    return rate_within(
        lambda part: peer(predictions[part], references[part]), len(predictions), settings.seconds / 20, 2
    )[0]
