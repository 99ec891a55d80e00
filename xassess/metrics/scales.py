"""Increasing functions of a metric on which its intervals are nearly symmetric."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xassess.fields import Array


class Scale(NamedTuple):
    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]
    of_shares: bool = False
    #: The scale that suits the metric where a few large values dominate it, if that is another.
    of_skewed: "Scale | None" = None


def _root(square: Array) -> Array:
    return np.sqrt(np.maximum(square, 0))


def _logit(share: Array) -> Array:
    return np.log(share / (1 - share))


def _share(logit: Array) -> Array:
    return 1 / (1 + np.exp(-logit))


def _root_of_shortfall(score: Array) -> Array:
    return -np.sqrt(1 - score)


def _score(root_of_shortfall: Array) -> Array:
    return 1 - np.minimum(root_of_shortfall, 0) ** 2


def _log_of_shortfall(score: Array) -> Array:
    return -np.log(1 - score)


def _score_from_log(log_of_shortfall: Array) -> Array:
    return 1 - np.exp(-log_of_shortfall)


def _log_of_square(root: Array) -> Array:
    return 2 * np.log(root)


def _root_from_log(log_of_square: Array) -> Array:
    return np.exp(log_of_square / 2)


LINEAR = Scale(np.positive, np.positive)
SQUARE = Scale(np.square, _root, of_skewed=Scale(_log_of_square, _root_from_log))
LOG = Scale(np.log, np.exp)
FISHER = Scale(np.arctanh, np.tanh)
LOGIT = Scale(_logit, _share, of_shares=True)
#: For scores that are 1 less a positive ratio.
SHORTFALL = Scale(_root_of_shortfall, _score, of_skewed=Scale(_log_of_shortfall, _score_from_log))
#: For scores that are 1 less a distance, which chance alone may bring close to 0.
DISTANCE = Scale(_root_of_shortfall, _score)
