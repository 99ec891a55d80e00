"""The declaration of a metric, and the hook through which each family's methods use it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from xassess.states.base import State

Dims = Hashable | Iterable[Hashable] | None
Result = TypeVar("Result")


class Scale(NamedTuple):
    """An increasing function of a metric on which its intervals are nearly symmetric."""

    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]


LINEAR = Scale(np.positive, np.positive)
SQUARE = Scale(np.square, lambda square: np.sqrt(np.maximum(square, 0)))
FISHER = Scale(np.arctanh, np.tanh)


@dataclass(frozen=True)
class Metric:
    """A formula on states, with what results and intervals need to know about it."""

    name: str
    long_name: str
    #: Takes one view of a summary for each of `states`.
    formula: Callable[..., Any]
    states: tuple[State, ...]
    #: A power of the data's units, or units of its own.
    units: int | str
    best: float | None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    scale: Scale = LINEAR
    #: True for the number of pairs, which is exact and never weighted or blanked.
    is_count: bool = False


class Family(Generic[Result]):
    """Base of the classes whose methods declare metrics."""

    def _score(self, metric: Metric, dim: Dims) -> Result:
        raise NotImplementedError
