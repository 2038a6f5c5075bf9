"""Checks that every quotation mark of a CSV file encloses a whole field, or stands within one that is not quoted."""

import numpy as np

from scorefleet_kernels.lexical.jit import bytes_between, inlined, kernel, trailing_zeros, u64

_QUOTE = ord('"')
_SPACE = ord(" ")
_LF = ord("\n")
_CR = ord("\r")


@inlined
def _next_quote(data: np.ndarray, at: int, stop: int) -> int:
    """Its place, or `stop`."""
    while at + 64 <= stop:
        quotes = bytes_between(data, at, np.uint8(_QUOTE), np.uint8(_QUOTE))
        if quotes:
            return at + trailing_zeros(quotes)
        at += 64
    while at < stop and data[u64(at)] != _QUOTE:
        at += 1
    return min(at, stop)


@inlined
def _is_edge(data: np.ndarray, at: int, delimiter: int) -> bool:
    """Whether what is there ends a field."""
    return at < 0 or at >= len(data) or data[u64(at)] == delimiter or data[u64(at)] == _LF or data[u64(at)] == _CR


@kernel
def check_quotes(data: np.ndarray, start: int, stop: int, delimiter: int, longest_field: int) -> tuple[int, bool]:
    """Where the last field that opens before `stop` ends, and True. Or the place of a wrong mark, and False."""
    at = start
    while at < stop:
        opening = _next_quote(data, at, stop)
        if opening == stop:
            break
        at = opening + 1
        if not _is_edge(data, opening - 1, delimiter):
            if opening >= 2 and data[opening - 1] == _SPACE and data[opening - 2] == delimiter:
                return opening, False
            continue
        limit = min(len(data), opening + longest_field)
        closing = _next_quote(data, at, limit)
        while closing + 1 < limit and data[closing + 1] == _QUOTE:  # Two stand for one.
            closing = _next_quote(data, closing + 2, limit)
        if closing == limit or not _is_edge(data, closing + 1, delimiter):
            return opening, False
        at = closing + 1
    return at, True
