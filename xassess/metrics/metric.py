"""The declaration of a metric, the scales of its intervals, and metrics of users' functions."""

import inspect
import pickle
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from numbers import Real
from operator import attrgetter
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.statistics.base import State, Sums
from xassess.statistics.series import Evaluate, Series
from xassess.statistics.terms import Term, as_floats
from xassess.statistics.tile import Operand

Dims = Hashable | Iterable[Hashable] | None
_VALUES = Operand("obs", "value"), Operand("pred", "value")
Result = TypeVar("Result")
POSITIVE, SHARE, UP_TO_ONE, SIGNED_SHARE = (0, np.inf), (0, 1), (-np.inf, 1), (-1, 1)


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


def arguments(func: Callable[..., Any]) -> list[str]:
    if not callable(func):
        raise InputError(f"A metric needs a function of (obs, pred), not {func!r}.")
    try:
        return list(inspect.signature(func).parameters)
    except ValueError:  # a builtin
        return []


@dataclass(frozen=True)
class Portable:
    """A function that pickles even if it is local or a lambda, as the results that hold it must."""

    func: Callable[..., Any]

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.func(*args, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _restored, (cloudpickle.dumps(self.func),)


def _restored(func: bytes) -> Portable:
    return Portable(pickle.loads(func))


def _swapped(func: Callable[..., Any], obs: Array, pred: Array, **options: Any) -> Any:
    return func(pred, obs, **options)


def by_side(func: Callable[..., Any]) -> Callable[..., Any]:
    """The function with obs first, even if it names obs second."""
    names = [name.lower() for name in arguments(func)[:2]]
    is_swapped = names[1:] and names[1].startswith(("obs", "y_true"))
    return Portable(partial(_swapped, func) if is_swapped else func)


def _further(
    name: str, fields: Mapping[str, Any] | None
) -> tuple[dict[str, Operand], dict[str, Any]]:
    """The operand of each keyword, and the data by the names of those operands."""
    if not isinstance(fields, Mapping | None) or isinstance(fields, str):
        raise InputError("fields= is a dict of arrays by keyword, as in {'limit': ds.limit}.")
    operands = {key: Operand(None, "given", name=f"{key} of {name}") for key in fields or {}}
    return operands, {operands[key].name: data for key, data in (fields or {}).items()}


def elementwise(
    name: str, func: Callable[..., Any], keywords: tuple[str, ...], *arrays: Array
) -> Array:
    obs, pred, *further = (as_floats(array) for array in np.broadcast_arrays(*arrays))
    terms = np.asarray(func(obs, pred, **dict(zip(keywords, further, strict=True))))
    if terms.shape != obs.shape:
        raise InputError(
            f"The function of {name!r} must give one value per pair; from_mean takes their mean. "
            "For a function of a whole series, use Metric.from_series."
        )
    return terms


def series_by_series(
    name: str,
    func: Callable[..., Any],
    takes_weights: bool,
    keywords: tuple[str, ...],
    *arrays: Array,
) -> Evaluate:
    def call(series: Iterable[Array], **weights: Array) -> float:
        obs, pred, *further = (
            x.astype(np.float64) if x.dtype.kind in "biuf" else x for x in series
        )
        return func(obs, pred, **dict(zip(keywords, further, strict=True)), **weights)

    def of_series(w: Array, *series: Array) -> float:
        used = np.logical_and.reduce([w > 0, *(further == further for further in series[2:])])
        w, series = w[used].astype(np.float64), tuple(array[used] for array in series)
        if not len(w):
            return np.nan
        if takes_weights:
            return call(series, weights=w)
        if (w % 1 == 0).all() and w.sum() <= 1000 * len(w):
            return call(np.repeat(array, w.astype(int)) for array in series)
        if np.ptp(w) <= 1e-9 * w[0]:
            return call(series)
        raise InputError(
            f"The pairs have unequal weights, which the function of {name!r} cannot take. Give it "
            "an argument `weights`, or count all pairs equally with .weighted(None)."
        )

    return lambda weights: np.array(
        [of_series(*series) for series in zip(weights, *arrays, strict=True)], float
    )


def variant_of(given: Any) -> str:
    """A number or an array that a metric was given, in a word."""
    if isinstance(given, Real):
        return f"{given:.12g}"
    return str(given if isinstance(given, str) else getattr(given, "name", None) or "array")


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
    #: The labels along its first axis, if they do not depend on the data.
    labels: tuple[float | str, ...] = ()
    #: Tells it from other forms of the same metric, where both are asked for.
    variant: str = ""
    #: "pairs" is exact and never weighted or blanked; "cells" are whole numbers without weights.
    counts: Literal["pairs", "cells", None] = None
    #: A dim of the prediction that belongs to each case, for this metric alone.
    spans: str | None = None
    divides_by_mean: bool = False
    #: Whether it is a total in the units of the weights, whose limits are the normal ones.
    totals_weights: bool = False
    #: Whether it reads the errors alone, and so has a meaning for directions.
    of_errors: bool = False
    #: Whether it has a meaning for vectors.
    of_vectors: bool = False
    #: Whether it has none for anything else.
    needs_vectors: bool = False
    #: Data and settings of the user's that its operands need, by the name that those know them by.
    given: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: False where its operands depend on the whole record, so that sums of batches do not add.
    adds: bool = True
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
        is_portable = isinstance(self.formula, Portable)
        return vars(self) | {"formula": self.formula if is_portable else Portable(self.formula)}

    @classmethod
    def of_parts(cls, name: str, parts: tuple["Metric", ...]) -> "Metric":
        """One that gives a Dataset of these."""
        return cls(name, name, parts[0].formula, parts[0].states, units=0, best=None, parts=parts)

    @classmethod
    def from_mean(
        cls,
        name: str,
        func: Callable[..., Any],
        *,
        fields: Mapping[str, Any] | None = None,
        long_name: str | None = None,
        units: int | str | None = None,
        best: float | None = None,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> "Metric":
        """The weighted mean of ``func(obs, pred)``, an elementwise function of NumPy arrays.

        `units` is a power of the data's units, or text. `best`, the value of a perfect
        prediction, is needed to compare models; intervals are kept within `bounds`.
        `fields` are further arrays, or names of variables, that the function gets as keywords.
        They are matched to the pairs, and a pair for which one is missing is left out.

        Examples
        --------
        >>> def misses(obs, pred, tolerance):
        ...     return abs(pred - obs) > tolerance
        >>> table = pd.DataFrame({"obs": [1.0, 1.0], "pred": [3.0, 3.0], "u": [1.0, 5.0]})
        >>> metric = Metric.from_mean("missed", misses, fields={"tolerance": "u"})
        >>> float(assess(table).metrics(metric).missed)
        0.5
        """
        further, given = _further(name, fields)
        terms = partial(elementwise, name, by_side(func), tuple(further))
        state = Term(name, terms, (*_VALUES, *further.values()))
        return cls(
            name,
            long_name or name,
            formula=attrgetter("term"),
            states=(state,),
            units=units,
            best=best,
            bounds=bounds,
            of_errors=True,
            given=given,
        )

    @classmethod
    def from_series(
        cls,
        name: str,
        func: Callable[..., Any],
        *,
        fields: Mapping[str, Any] | None = None,
        long_name: str | None = None,
        units: int | str | None = None,
        best: float | None = None,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> "Metric":
        """``func(obs, pred)`` of each whole series: two 1-D arrays of its valid pairs.

        A function with an argument `weights` is given them. Any other can take only whole-number
        weights, as repeated pairs. One with an argument `time` gets the pairs' times. The other
        arguments are those of `from_mean`.

        Examples
        --------
        >>> def delay(obs, pred, time):
        ...     return (time[pred.argmax()] - time[obs.argmax()]) / np.timedelta64(1, "D")
        >>> flow = xr.DataArray([1.0, 9.0, 2.0], {"time": pd.date_range("2020", periods=3)})
        >>> metric = Metric.from_series("delay", delay, units="days")
        >>> float(assess(flow.roll(time=1), obs=flow).metrics(metric).delay)
        1.0
        """
        (further, given), names = _further(name, fields), arguments(func)
        timed = {"time", "times"} & set(names[2:]) - set(further)
        further |= dict.fromkeys(timed, Operand(None, "time"))
        each = partial(series_by_series, name, by_side(func), "weights" in names, tuple(further))
        state = Series(each, (*_VALUES, *further.values()))
        return cls(
            name,
            long_name or name,
            formula=attrgetter("value"),
            states=(state,),
            units=units,
            best=best,
            bounds=bounds,
            of_errors=True,
            given=given,
        )


class Known(NamedTuple):
    """What is known of the prediction, where that decides which form of a metric is meant."""

    n_features: int = 1
    #: Whether it is a normal distribution that is scored against numbers, not events.
    is_density: bool = False
    has_quantiles: bool = False


class Family(Generic[Result]):
    """Base of the classes whose methods declare metrics. By itself it returns them."""

    @property
    def _known(self) -> Known:
        return Known()

    def _score(self, metric: Metric, dim: Dims) -> Result:
        return metric  # type: ignore[return-value]


def renamed(method: Callable[..., Any], name: str, **options: Any) -> Metric:
    """The metric that a method declares, under another name."""
    return replace(method(Family(), **options), name=name)
