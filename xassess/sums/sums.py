"""`Sums`: what is left of the data for some scores, which adds up across batches."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from xassess.errors import InputError, examples
from xassess.metrics.catalogue import find_metrics
from xassess.metrics.metric import Dims, Metric, Result
from xassess.plans import Plans, is_read_from_files
from xassess.scoring import Scoring
from xassess.sums import stored
from xassess.sums.adding import add
from xassess.sums.plan import SumsPlan
from xassess.sums.summed import Summed, summed

if TYPE_CHECKING:
    from xassess.plots.figures import Figures


def _computed(by_variable: Mapping[Hashable, Summed], **options: Any) -> dict[Hashable, Summed]:
    """All in one graph, so that variables share what they read."""
    lazy = [[*each.summaries.values()] for each in by_variable.values()]
    if not all(isinstance(summary, np.ndarray) for summaries in lazy for summary in summaries):
        import dask

        (lazy,) = dask.compute(lazy, **options)
    return {
        name: replace(each, summaries=dict(zip(each.summaries, summaries, strict=True)))
        for (name, each), summaries in zip(by_variable.items(), lazy, strict=True)
    }


def sums_of(plans: Plans, metrics: Iterable[str | Metric] | str | Metric, dim: Dims) -> "Sums[Any]":
    found, by_variable = find_metrics(metrics, plans.known), {}
    for name, plan in plans.along(dim).items():
        if wanted := list(filter(plan.has_meaning_for, found)):
            keeps_date = dim is not None and dim is not ...
            by_variable[name] = summed(plan, wanted, keeps_date)
            if is_read_from_files(plan.pair.given):
                by_variable |= _computed({name: by_variable[name]}, scheduler="threads")
    if not by_variable:
        raise InputError(f"{examples([metric.name for metric in found])}: no score of vectors.")
    return Sums(by_variable, plans.as_datasets)


class Sums(Scoring[Result]):
    """The sums behind some scores, from `Assessment.sums`. They are small, and add with ``+``.

    They give those scores, and their intervals, comparisons and figures, without the data. Each
    takes `dim`, `groupby`, `regions` and `weighted` along the dims that the sums have kept. Adding
    joins those dims by label, and refuses dates and places that are there already.

    Examples
    --------
    >>> days = pd.date_range("2020", periods=4)
    >>> obs = xr.DataArray(np.zeros((4, 2)), {"time": days, "x": [0, 1]})
    >>> pred = obs + np.array([[1], [1], [3], [3]])
    >>> early, late = (assess(pred, obs=obs[k : k + 2]).sums("bias", dim="x") for k in (0, 2))
    >>> total = Sums.from_dataset(early.to_dataset()) + late
    >>> float(total.bias()), total.bias(dim=[]).values.tolist()
    (2.0, [1.0, 1.0, 3.0, 3.0])
    """

    def __init__(
        self, by_variable: Mapping[Hashable, Summed], as_datasets: bool, plans: Plans | None = None
    ) -> None:
        """`plans` are given once a modifier has changed them."""
        self._by_variable, self._as_datasets, self._modified = by_variable, as_datasets, plans

    @cached_property
    def _plans(self) -> Plans:
        if self._modified is not None:
            return self._modified
        plans = {name: SumsPlan.of(name, each) for name, each in self._by_variable.items()}
        return Plans(plans, self._as_datasets)

    def _like(self, plans: Plans) -> Self:
        return type(self)(self._by_variable, self._as_datasets, plans)

    def _require_unmodified(self, verb: str) -> None:
        if self._modified is not None:
            raise InputError(
                f"Sums cannot be {verb} after groupby, regions, weighted or bootstrap. Call those "
                "last, or call the first three on the assessment that makes the sums."
            )

    def __add__(self, other: "Sums[Result]") -> Self:
        if not isinstance(other, Sums):
            return NotImplemented
        for side in (self, other):
            side._require_unmodified("added")
        if self._as_datasets != other._as_datasets:
            raise InputError(
                "One of the sums is of Datasets and the other of single arrays. Make both alike."
            )
        ours, theirs = self._by_variable, other._by_variable
        if not self._as_datasets:  # a lone variable is the same whatever it is called
            theirs = dict(zip(ours, theirs.values(), strict=True))
        both = {name: add(ours[name], theirs[name]) for name in ours if name in theirs}
        return type(self)({**ours, **theirs, **both}, self._as_datasets)

    def __radd__(self, other: int) -> Self:
        """So that ``sum(batches)`` works, and a running total can start at 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def compute(self, **options: Any) -> Self:
        """The same sums in memory, from one read of chunked data. `options` go to dask.

        Examples
        --------
        >>> lazy = xr.DataArray([1.0, 3.0], dims="x").chunk(1)
        >>> float(assess(lazy, obs=0 * lazy).sums("bias").compute().bias())
        2.0
        """
        self._require_unmodified("computed")
        return type(self)(_computed(self._by_variable, **options), self._as_datasets)

    def to_dataset(self) -> xr.Dataset:
        """The sums as a Dataset with a format version, which writes to netCDF and Zarr as it is.

        Examples
        --------
        >>> ds = assess([1.0, 3.0], obs=[0.0, 0.0]).sums("rmse").to_dataset()
        >>> ds.attrs["xassess_sums_format"]
        1
        """
        self._require_unmodified("stored")
        return stored.as_dataset(self._by_variable, self._as_datasets)

    @classmethod
    def from_dataset(cls, ds: xr.Dataset) -> "Sums[Any]":
        """The sums that `to_dataset` gave, in this or in any earlier release.

        Examples
        --------
        >>> ds = assess([1.0, 3.0], obs=[0.0, 0.0]).sums("bias").to_dataset()
        >>> float(Sums.from_dataset(ds).bias())
        2.0
        """
        return cls(*stored.from_dataset(ds))

    @property
    def plot(self) -> "Figures":
        """The figures of scores, such as ``plot.series("rmse")`` and ``plot.scorecard()``."""
        from xassess.plots.figures import Figures

        return Figures(self._plans)

    def __repr__(self) -> str:
        lines = ["<xassess.Sums>"]
        for name, each in self._by_variable.items():
            kept = ", ".join(f"{dim}: {n}" for dim, n in each.sizes.items()) or "no dims"
            start = f"{name}: " if self._as_datasets else ""
            lines.append(f"{start}{', '.join(each.details.scores)} on ({kept})")
        return "\n".join(lines)
