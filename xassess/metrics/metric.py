"""The declaration of a metric, and the hook through which each family's methods use it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics import own
from xassess.metrics.scales import LINEAR, Scale
from xassess.states.base import State, Sums
from xassess.states.operands import Operand
from xassess.states.series import Series
from xassess.states.terms import Term

Dims = Hashable | Iterable[Hashable] | None
_VALUES = Operand("obs", "value"), Operand("pred", "value")
Result = TypeVar("Result")

POSITIVE, SHARE, UP_TO_ONE, SIGNED_SHARE = (0, np.inf), (0, 1), (-np.inf, 1), (-1, 1)


def ratio(top: Array, bottom: Array) -> Array:
    """A quotient that is undefined, not infinite, where the divisor is 0."""
    return top / np.where(np.real(bottom) == 0, np.nan, bottom)


def all_cases(sums: Sums) -> Array:
    return sums.weight


def one_of(value: Hashable, choices: tuple[Hashable, ...], argument: str) -> None:
    if value not in choices:
        raise InputError(f"{argument}= is one of {', '.join(map(repr, choices))}, not {value!r}.")


@dataclass(frozen=True)
class Metric:
    """A formula on states, with what results and intervals need to know about it.

    Make your own with `from_mean` or `from_series`.
    """

    name: str
    long_name: str
    #: Takes one view of a summary for each of `states`.
    formula: Callable[..., Any]
    states: tuple[State, ...]
    #: A power of the data's units, units of its own, or None if unknown.
    units: int | str | None
    best: float | None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    #: On which intervals are made; None if the metric has none.
    scale: Scale | None = LINEAR
    _: KW_ONLY
    #: The axes that the formula puts first.
    dims: tuple[str, ...] = ()
    #: The labels along its only axis, if they do not depend on the data.
    labels: tuple[float, ...] = ()
    #: Tells it from other forms of the same metric, where both are asked for.
    variant: str = ""
    #: "pairs" is exact and never weighted or blanked; "cells" are whole numbers without weights.
    counts: Literal["pairs", "cells", None] = None
    #: A dim of the prediction that belongs to each case, for this metric alone.
    spans: str | None = None
    divides_by_mean: bool = False
    #: Whether it reads the errors alone, and so has a meaning for directions.
    of_errors: bool = False
    #: Makes the result a Dataset of these, instead of the formula's value.
    parts: tuple["Metric", ...] = ()
    #: Of a share, the weight of the cases that it is a share of, from the first view.
    cases: Callable[[Any], Array] | None = None
    #: Whether it scores each class against the rest, however rare that is.
    is_per_class: bool = False
    #: Of a difference or a skill, the metric that model and baseline are scored by.
    compares: "Metric | None" = None
    #: Of a test that allows for dependence: its value from r, an effective n and a least p-value.
    of_correlation: Callable[[Array, Array, Array], Array] | None = None

    def __repr__(self) -> str:
        return f"<xassess.Metric {self.name}: {self.long_name}>"

    def __getstate__(self) -> dict[str, Any]:
        is_portable = isinstance(self.formula, own.Portable)
        return vars(self) | {"formula": self.formula if is_portable else own.Portable(self.formula)}

    @classmethod
    def from_mean(
        cls,
        name: str,
        func: Callable[..., Any],
        *,
        long_name: str | None = None,
        units: int | str | None = None,
        best: float | None = None,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> "Metric":
        """The weighted mean of ``func(obs, pred)``, an elementwise function of NumPy arrays.

        `units` is a power of the data's units, or text. `best`, the value of a perfect
        prediction, is needed to compare models; intervals are kept within `bounds`.
        """
        state = Term(partial(own.elementwise, name, own.by_side(func)), _VALUES)
        return cls(
            name,
            long_name or name,
            formula=attrgetter("term"),
            states=(state,),
            units=units,
            best=best,
            bounds=bounds,
            of_errors=True,
        )

    @classmethod
    def from_series(
        cls,
        name: str,
        func: Callable[..., Any],
        *,
        long_name: str | None = None,
        units: int | str | None = None,
        best: float | None = None,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> "Metric":
        """``func(obs, pred)`` of each whole series: two 1-D arrays of its valid pairs.

        A function with an argument `weights` is given them. Any other can take only whole-number
        weights, as repeated pairs. The other arguments are those of `from_mean`.
        """
        state = Series(
            partial(
                own.series_by_series, name, own.by_side(func), "weights" in own.arguments(func)
            ),
            _VALUES,
        )
        return cls(
            name,
            long_name or name,
            formula=attrgetter("value"),
            states=(state,),
            units=units,
            best=best,
            bounds=bounds,
            of_errors=True,
        )


class Family(Generic[Result]):
    """Base of the classes whose methods declare metrics. By itself it returns them."""

    def _score(self, metric: Metric, dim: Dims) -> Result:
        return metric  # type: ignore[return-value]


def renamed(method: Callable[..., Any], name: str, **options: Any) -> Metric:
    """The metric that a method declares, under another name."""
    return replace(method(Family(), **options), name=name)
