"""Calling users' functions the way that they were written."""

import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.states.series import Evaluate
from xassess.states.terms import as_floats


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


def elementwise(name: str, func: Callable[..., Any], obs: Array, pred: Array) -> Array:
    obs, pred = (as_floats(array) for array in np.broadcast_arrays(obs, pred))
    terms = np.asarray(func(obs, pred))
    if terms.shape != obs.shape:
        raise InputError(
            f"The function of {name!r} must give one value per pair; from_mean takes their mean. "
            "For a function of a whole series, use Metric.from_series."
        )
    return terms


def series_by_series(
    name: str, func: Callable[..., Any], takes_weights: bool, obs: Array, pred: Array
) -> Evaluate:
    def of_series(o: Array, p: Array, w: Array) -> float:
        o, p, w = (array[w > 0].astype(np.float64) for array in (o, p, w))
        if not len(w):
            return np.nan
        if takes_weights:
            return func(o, p, weights=w)
        if (w % 1 == 0).all() and w.sum() <= 1000 * len(w):
            return func(np.repeat(o, w.astype(int)), np.repeat(p, w.astype(int)))
        if np.ptp(w) <= 1e-9 * w[0]:
            return func(o, p)
        raise InputError(
            f"The pairs have unequal weights, which the function of {name!r} cannot take. Give it "
            "an argument `weights`, or count all pairs equally with .weighted(None)."
        )

    return lambda weights: np.array(
        [of_series(*series) for series in zip(obs, pred, weights, strict=True)], float
    )
