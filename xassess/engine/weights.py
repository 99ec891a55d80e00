"""Weights: those that are given, the cell areas that apply by default, and a survey's strata."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.areas import CellAreas, is_stated_mask, required_areas
from xassess.engine.groups import Given, Grouping, by_labels
from xassess.engine.job import ArrayOrLazy, Job, Output
from xassess.engine.running import per_value, run
from xassess.errors import InputError, examples
from xassess.fields import Array, Field, MappedArray, SourceArray, as_array, is_present
from xassess.pairing.guards import checked
from xassess.pairing.operands import as_side, conform
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side
from xassess.statistics.terms import Mean
from xassess.statistics.tile import OBS, PRED, WEIGHT, Operand

#: The coordinate by which the weights of a survey tell each sample's stratum.
STRATUM = "sampled_stratum"
#: The coordinate in which a cross-validation keeps the weights that its models were fitted with.
FIT_WEIGHT = "fit_weight"
# cos(90°) in float32 is -4e-8: a weight this far below 0, as a share of the largest, is 0.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Weights:
    #: None counts all cells equally.
    field: Field | None
    description: str
    guards: tuple[Any, ...] = ()
    #: Whether cell areas apply too, if the user has said.
    area: bool | None = None
    #: Whether the dtype or the attrs say that this is a mask.
    is_mask: bool = False
    #: Of a survey, whose strata keep their weight where observations are missing.
    strata: Grouping | None = None
    #: Whether cell areas are part of the field.
    has_areas: bool = False
    units: str | None = None


def _require_usable(label: str, least: float, most: float) -> None:
    if least < -_ROUNDING * max(most, 0) or np.isinf(most):
        raise InputError(
            f"The {label} run from {least:g} to {most:g}, but must be finite and not negative. "
            "Give cells to leave out a weight of 0 or NaN."
        )


def unlabelled_strata(labels: Array | pd.Index) -> InputError:
    return InputError(
        f"No sample of the strata {examples(labels)} has an observation, so the map's score is not "
        "known. Merge them with other strata, or drop their samples to score the rest."
    )


def _strata_of(pair: Pair, weights: Side) -> Grouping | None:
    """The strata that the weights of a survey carry, as a coordinate or in their table."""
    for frame in (weights.frame, weights.source):
        if frame is not None and STRATUM in frame.variables:
            return by_labels(pair, STRATUM if frame is weights.source else frame[STRATUM])
    return None


def _for_paired_samples(pair: Pair, given: xr.DataArray, paired: Field, strata: Grouping) -> Field:
    """A survey's weights, with those of samples that the observations lack given to the others."""
    (dim,), predicted = given.dims, pair.given_pred
    if set(paired.sizes) != {dim} or paired.sizes[dim] >= given.size:
        return paired
    whole = pd.Series(given.values).groupby(given[STRATUM].values).sum()
    weights, codes = (np.asarray(as_array(field)) for field in (paired, strata.codes.field))
    labels = strata.coords[strata.dim][1]
    rest = pd.Series(weights).groupby(codes).sum().reindex(range(len(labels)))
    factors = whole[labels].to_numpy() / rest.where(rest > 0).to_numpy()
    if predicted.sizes.get(dim, 0) >= given.size:
        if len(lost := whole[whole > 0].index.difference(labels)):
            raise unlabelled_strata(lost)
    elif (factors > 1 + 1e-9).any():
        raise InputError(
            f"The weights are those of {given.size:,} samples, of which {paired.sizes[dim]:,} are "
            "scored. If the others lack a reference label, keep them in the prediction, or call "
            "xa.stratified_weights on the rest. If they lie outside the part of the map that is "
            "scored, drop them from the weights too."
        )
    return SourceArray(weights * np.append(factors, 1)[codes], (dim,))


def find_weights(pair: Pair, given: Given | None, area: bool | None) -> Weights:
    if area not in (None, True, False):
        raise InputError(
            f"area= is True or False, not {area!r}. Give areas of your own as weights."
        )
    if area:
        required_areas(pair.frame)
    if given is None:
        return Weights(None, "none", area=bool(area))
    side, guards = conform(pair, given, "weights")
    if side.dtype.kind not in "biuf":
        raise InputError(f"The {side.label} must be numbers, not {side.dtype}.")
    # Only the values that are used count, so the check follows the selection.
    values = side.variable().data
    least, most = (xr.Variable((), _extreme(func, values)) for func in (np.fmin, np.fmax))
    guards += checked(partial(_require_usable, side.label), least, most)
    description = "given weights" if side.name is None else str(side.name)
    is_mask = side.dtype.kind == "b" or is_stated_mask(side.attrs)
    field, strata = side.field, _strata_of(pair, as_side(pair, given, "weights"))
    if strata is not None and isinstance(given, xr.DataArray) and given.ndim == 1:
        field = _for_paired_samples(pair, given, field, strata)
    return Weights(field, description, guards, area, is_mask, strata, units=side.units)


def carried_weights(pair: Pair) -> Weights | None:
    """Those of a weighted cross-validation, which apply until `.weighted` gives others."""
    if FIT_WEIGHT not in pair.frame.variables:
        return None
    name = pair.frame.variables[FIT_WEIGHT].attrs.get("long_name", FIT_WEIGHT)
    return replace(find_weights(pair, FIT_WEIGHT, None), description=name)


def _reduced(func: np.ufunc, block: Array, axis: tuple[int, ...], keepdims: bool) -> Array:
    """Wraps `func.reduce`, since dask needs a signature, which older NumPy does not give it."""
    return func.reduce(block, axis=axis, keepdims=keepdims, dtype=np.float64, initial=np.nan)


def _extreme(func: np.ufunc, values: ArrayOrLazy) -> "np.float64 | ArrayOrLazy":
    """The least or the greatest value, gaps aside, without a warning where all are gaps."""
    if isinstance(values, np.ndarray):
        return np.float64(func.reduce(values, axis=None))
    import dask.array as da

    reduce = partial(_reduced, func)
    return da.reduction(values, reduce, reduce, dtype=np.float64)


def _are_zero_or_one(values: Any) -> Any:
    return ((values == 0) | (values == 1) | (values != values)).all()


def _under_mask(is_mask: Array, areas: Array, weights: Array) -> Array:
    return areas * weights if is_mask.all() else weights * np.ones(areas.shape)


def with_areas(
    pair: Pair, given: Weights | None, reduced: Iterable[Hashable], cells: CellAreas | None
) -> Weights:
    """The given weights, times cell areas where cells of unequal area are pooled.

    Weights that vary with latitude hold their own areas, unless they are a mask.
    """
    given = given or Weights(None, "none")
    if given.area is False or cells is None:
        return given
    dims = pair.obs.horizontal.dims if given.area and pair.obs.horizontal else cells.dims
    if not set(dims) & set(reduced):
        return given
    is_mask: Any = True
    is_settled = given.area or given.is_mask
    if given.field is not None and not is_settled and set(dims) & set(given.field.sizes):
        values = as_array(given.field)
        if given.field.is_lazy:  # or all of its chunks would wait in memory for the answer
            from xassess.engine.rereading import read_again

            values = read_again(values, "mask")
        is_mask = _are_zero_or_one(values)
        if not given.field.is_lazy and not is_mask:
            return given
    areas = (
        pair.obs.of_frame("relative areas", cells.relative)
        if cells is pair.areas
        else cells.relative()
    )
    is_lazy = pair.pred.field.is_lazy or pair.obs.field.is_lazy
    field = SourceArray.of(
        areas if is_lazy or isinstance(areas.data, np.ndarray) else areas.compute()
    )
    if given.field is None:
        return Weights(field, "cell area", has_areas=True)
    if hasattr(is_mask, "dask"):
        both = MappedArray(_under_mask, (SourceArray(is_mask, ()), field, given.field))
        return Weights(
            both, f"{given.description}, times cell area if that is a mask", has_areas=True
        )
    return Weights(
        MappedArray(np.multiply, (field, given.field)),
        f"{given.description} times cell area",
        has_areas=True,
    )


def _one_if_present(values: Array) -> Array:
    return is_present(values).astype(np.float32)


def _raised(weights: Array, factors: Array) -> Array:
    """Rows without a stratum have no factor, and keep their weight."""
    return weights * np.where(np.isnan(factors), 1, factors)


@dataclass(frozen=True)
class _Factors:
    """Finishes a job with each stratum's weight over that of its labelled samples."""

    labels: Array
    is_one_survey: bool
    cost = 0

    @property
    def outputs(self) -> list[Output]:
        return [Output((len(self.labels),), np.float64)]

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        _, weight, labelled = summaries[0]
        is_lost = (weight > 0) & (labelled == 0)
        if self.is_one_survey and is_lost.any() and labelled.any():
            raise unlabelled_strata(self.labels[is_lost.reshape(len(weight), -1).any(axis=1)])
        # One among many surveys, such as a year, gets no weights and so no scores.
        return [np.where(is_lost.any(axis=0), 0, weight / labelled)]


def keeping_strata(
    weights: Weights,
    strata: Grouping,
    obs: Side,
    predicted: Field,
    sizes: Mapping[Hashable, int],
    reduced: tuple[Hashable, ...],
) -> Weights:
    """The weights, with those of samples that lack an observation spread over their stratum."""
    if not set(strata.codes.field.sizes) & set(reduced):
        return weights
    is_labelled = MappedArray(_one_if_present, (obs.field,))
    operands: dict[Operand, Field] = {OBS: predicted, PRED: is_labelled}
    if weights.field is not None:
        operands[WEIGHT] = weights.field
    is_one_survey = all(dim in reduced for dim in obs.sizes)
    finish = _Factors(np.asarray(strata.coords[strata.dim][1]), is_one_survey)
    job = Job(sizes, reduced, operands, (strata.codes,), (Mean(PRED),), finish)
    (factors,) = run(job)
    if isinstance(factors, np.ndarray) and not (abs(factors - 1) > 1e-12).any():
        return weights
    given = is_labelled if weights.field is None else weights.field
    return replace(weights, field=MappedArray(_raised, (given, per_value(job, factors))))
