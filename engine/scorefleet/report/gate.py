"""`compare --fail-if-worse`: whether a system is significantly worse than the baseline, by more than a margin."""

import math
from collections.abc import Iterable

import numpy as np

from scorefleet.errors import InputError
from scorefleet.report.formats import some_names
from scorefleet.report.ranking import Order
from scorefleet.report.resampling import can_be_tested
from scorefleet.stats.result import Record
from scorefleet.stats.significance import LEVEL, p_values


def parse_margins(limits: Iterable[str]) -> dict[str, float]:
    """Each is SCORE or SCORE:MARGIN. A score's own name may have a colon, as `bleu:lowercase=true` has."""
    margins = {}
    for limit in limits:
        label, colon, number = limit.rpartition(":")
        if not colon or "=" in number or number == "preset":
            margins[limit] = 0.0
            continue
        try:
            margins[label] = float(number)
        except ValueError:
            margins[label] = math.nan
        if not 0 <= margins[label] < math.inf:
            raise InputError(f"The margin in {limit} must be a number from 0, on the score's scale, as in bleu:0.5.")
    return margins


def are_worse(drawn: np.ndarray, order: Order, baseline: int, margin: float) -> list[bool | None]:
    """None where there is no test. `drawn` is the base score: each system's value, and then its resamples."""
    values = drawn[:, 0]
    losses = order.sign * (values[baseline] - values)
    p = p_values(values, drawn[:, 1:], baseline, _base_margin(order, values[baseline], margin))
    is_worse = (losses > 0) & (p < LEVEL)
    is_tested = can_be_tested(drawn)
    return np.where(is_tested & is_tested[baseline], is_worse, np.array(None)).tolist()


def _base_margin(order: Order, baseline: float, margin: float) -> float:
    """What a loss of `margin`, as the score is shown, is in the score that is tested."""
    margin /= order.shown.scale
    if order.shown == order.base or not margin:
        return margin
    if not baseline > 0:
        raise InputError(f"The baseline has no {order.shown.label} to take a margin from. Use {order.base.label}.")
    least = 1 / baseline - margin
    return 1 / least - baseline if least > 0 else math.inf


def require_verdict(records: list[Record], unchecked: list[str], left_out: list[str]) -> None:
    """A gate must not pass for want of looking."""
    if any(record["worse"] for record in records):
        return
    if unchecked:
        raise InputError(
            f"The gate cannot judge {some_names(dict.fromkeys(unchecked))}: a score is missing, has other settings "
            "than the baseline's, or rests on too few rows. Score them alike, or choose systems with --system."
        )
    if left_out:
        raise InputError(f"The gate cannot judge the test set {left_out[0]}. Choose one with --test-set.")
    if all(record["system"] == record["baseline"] for record in records):
        raise InputError("The gate has no system to set against the baseline. Score one into the run directory.")
