"""The terms that kernels sum for each pair, on lanes.

The type of a recipe picks its terms at compile time, which keeps numba's disk cache working;
passing a function would not. `terms` takes obs, pred, the weight, two extras, and which pairs are
used. The others may hold anything but a weight that is not finite. Every summary has the count and
the weight before these terms.
"""

from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

from xassess.compiled import inlined
from xassess.states.lanes import binary_parts, where

_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))


class Squares(NamedTuple):
    #: What each field is without any pair. One that starts at -inf is a maximum, not a sum.
    starts: tuple[float, ...] = (0.0,) * 3

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        e = where(used, p - o, 0)
        return (w * e * e,)


class Errors(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 5

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        e = where(used, p - o, 0)
        return w * e * e, w * e, abs(w * e)


@inlined
def _comoments(w: Any, e: Any, a: Any, b: Any) -> Any:
    wa, wb = w * a, w * b
    return w * e * e, wa, wb, wa * a, wb * b, wa * b


class Comoments(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 8

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        return _comoments(w, where(used, p - o, 0), where(used, o - x, 0), where(used, p - y, 0))


class Moments(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 11

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        e, a, b = where(used, p - o, 0), where(used, o - x, 0), where(used, p - y, 0)
        return _comoments(w, e, a, b) + (w * e, abs(w * e), w * (b - a) * (b - a))  # noqa: RUF005


#: Their extras are the first pair of each series, which is stored after the sums.
SHIFTED = (Comoments, Moments)


@inlined
def _sign(x: Any) -> Any:
    return where(x > 0, 1, 0) - where(x < 0, 1, 0)


class Agreement(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 7

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        a, b = where(used, o - x, 0), where(used, p - x, 0)
        reach = abs(a) + abs(b)
        slope = reach * (_sign(a) + _sign(b))
        return w * reach * reach, w * slope, w * abs(a), w * _sign(a), w * a


class Ratios(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 5

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        wrong = used & ~(p == o)  # an exact 0 has no relative error
        relative = where(wrong, abs((p - o) / o), 0)
        fractional = where(wrong, 2 * (p - o) / (p + o), 0)
        within = ((0.5 * o <= p) & (p <= 2 * o)) | ((2 * o <= p) & (p <= 0.5 * o))
        return w * relative, w * fractional, where(used & within, w, 0)


class Extremes(NamedTuple):
    starts: tuple[float, ...] = (0.0, 0.0, -np.inf, -np.inf, -np.inf)

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        none = -np.inf
        return where(used, abs(p - o), none), where(used, o, none), where(used, 0 - o, none)


class Events(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 6

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        w = where(used, w, 0)
        observed, yes, no = o >= x, where(p >= y, w, 0), where(p >= y, 0, w)
        return (
            where(observed, 0, no),
            where(observed, no, 0),
            where(observed, 0, yes),
            where(observed, yes, 0),
        )


class Given(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 3

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        return (w * where(used, x, 0),)


class Pinball(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 3

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        short = where(used, o - p, 0)
        return (w * short * where(short < 0, x - 1, x),)


@inlined
def _log_of_share(share: Any) -> Any:
    """To the last digit or two. The C library takes one number at a time, and four times longer."""
    m, k = binary_parts(share * 2.0**64)  # even the least float64 is normal then
    m, k = where(m > sqrt(2), 0.5 * m, m), where(m > sqrt(2), k - 63, k - 64)
    s = (m - 1) / (m + 1)
    series = 0 * s
    for coefficient in _ATANH_SERIES:
        series = series * (s * s) + coefficient
    return where(share > 0, k * log(2) + s * series, -np.inf)


class LogLoss(NamedTuple):
    starts: tuple[float, ...] = (0.0,) * 3

    @staticmethod
    def terms(o: Any, p: Any, w: Any, x: Any, y: Any, used: Any) -> Any:
        return (w * where(used, 0 - _log_of_share(abs(p + (o - 1))), 0),)
