"""Increasing functions of a metric on which its intervals are nearly symmetric."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Scale(NamedTuple):
    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]
    of_shares: bool = False


LINEAR = Scale(np.positive, np.positive)
SQUARE = Scale(np.square, lambda square: np.sqrt(np.maximum(square, 0)))
LOG = Scale(np.log, np.exp)
FISHER = Scale(np.arctanh, np.tanh)
LOGIT = Scale(
    lambda share: np.log(share / (1 - share)), lambda logit: 1 / (1 + np.exp(-logit)), True
)
#: For scores that are 1 less a positive ratio.
SHORTFALL = Scale(lambda score: -np.sqrt(1 - score), lambda root: 1 - np.minimum(root, 0) ** 2)
