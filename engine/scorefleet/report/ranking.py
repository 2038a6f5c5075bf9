"""Which systems' scores may be compared, and which of them is best."""

from collections import Counter
from collections.abc import Collection

from scorefleet.errors import InputError
from scorefleet.metrics.registry import metric_class
from scorefleet.storage.manifest import Manifest, MetricEntry


def direction(metric: MetricEntry, label: str) -> int:
    """1 where higher is better, and -1 where lower is."""
    score = next(shown.score for shown in metric.shown if shown.label == label)
    return -1 if score in metric_class(metric.name).lower_is_better else 1


def comparable(manifest: Manifest, label: str, like: Collection[str] = ()) -> dict[str, MetricEntry]:
    """The systems whose score has the signature and the rows that most of `like` have, or else most of all."""
    having = {name: m for name, entry in manifest.systems.items() for m in entry.metrics if label in m.scores}
    if not having:
        raise InputError(f"No system has the score {label}. The main ones are {', '.join(manifest.headlines())}.")
    kinds = {name: (metric.signature, manifest.systems[name].references) for name, metric in having.items()}
    ((usual, _),) = Counter([kinds[name] for name in like if name in kinds] or kinds.values()).most_common(1)
    return {name: metric for name, metric in having.items() if kinds[name] == usual}


def best_system(manifest: Manifest, label: str, present: Collection[str]) -> str:
    """Of equals, the first. A checkpoint that is gone still counts, if it was scored as the `present` ones were."""
    metrics = comparable(manifest, label, present)
    if unlike := [name for name in present if name in manifest.systems and name not in (*metrics, *manifest.broken)]:
        fix = "Give all checkpoints the same rows, with -r and --unmatched empty."
        raise InputError(f"{unlike[0]} was scored on other rows than {next(iter(metrics))}, so none is best. {fix}")
    return max(metrics, key=lambda name: direction(metrics[name], label) * metrics[name].scores[label][0])
