"""The weight of each row: in fits, and in the scores that tuning compares."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from xassess.coords.areas import find_areas
from xassess.crossval.features import Floats, Target
from xassess.crossval.nesting import all_parts, parts_of
from xassess.errors import InputError, examples
from xassess.folds.samples import flatten
from xassess.folds.source import Column, column

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class RowWeights(NamedTuple):
    #: Each is None where all rows count equally.
    of_fits: Floats | None = None
    of_scores: Floats | None = None


def given_weights(ds: xr.Dataset, weights: Column, target: Target) -> xr.Variable:
    """On some of the target's dims, with 0 for a gap."""
    found = column(ds, weights, "weights").compute()
    if found.dtype.kind not in "biuf" or not set(found.dims) <= set(target.sizes):
        raise InputError(
            f"weights= must be numbers along the target's dims ({examples(target.sizes, 8)}), not "
            f"{found.dtype} along {found.dims}."
        )
    found = found.astype(np.float64).fillna(0)
    if not (found.min() >= 0 and 0 < found.max() < np.inf):
        raise InputError(
            f"weights= run from {found.values.min():g} to {found.values.max():g}, but must be "
            "finite, not negative and not all 0."
        )
    name = weights if isinstance(weights, str) else getattr(weights, "name", None)
    return xr.Variable(found.dims, found.data, {"long_name": str(name or "given weights")})


def row_weights(
    ds: xr.Dataset, given: xr.Variable | None, target: Target, is_tuned: bool
) -> RowWeights:
    """As in any score, cell areas apply too, unless the weights vary over the cells."""
    cells, scored = find_areas(ds) if is_tuned else None, given
    if cells is not None and set(cells.dims) & set(target.sizes):
        areas = cells.relative().compute()
        is_apart = given is None or not set(given.dims) & set(cells.dims)
        is_mask = given is not None and np.isin(given.values, (0, 1)).all()
        if set(areas.dims) <= set(target.sizes) and (is_apart or is_mask):
            scored = areas.fillna(0) * (1 if given is None else given)
    return RowWeights(
        *(w if w is None else flatten(w, target.sizes)[target.elements] for w in (given, scored))
    )


def _takes_weights(part: Any) -> bool:
    from sklearn.utils.validation import has_fit_parameter

    return hasattr(part, "fit") and has_fit_parameter(part, "sample_weight")


def require_taking_weights(model: "BaseEstimator") -> None:
    for part in all_parts(model):
        is_innermost = hasattr(part, "predict") and len(parts_of(part)) == 1
        if is_innermost and not _takes_weights(part):
            raise InputError(
                f"{type(part).__name__} cannot be fitted with weights. Use another model, or "
                "leave out weights= and weight only the scores, with cv.assess.weighted(...)."
            )


def keywords_for_weights(model: Any) -> list[str] | None:
    """Under which names `fit` takes them; None if only metadata routing reaches every part."""
    from sklearn.pipeline import Pipeline

    if _takes_weights(model):
        return ["sample_weight"]
    if not isinstance(model, Pipeline):
        is_plain = not hasattr(model, "get_params") or not any(
            map(_takes_weights, all_parts(model))
        )
        return [] if is_plain else None
    keywords = []
    for name, step in model.steps:
        if (of_step := keywords_for_weights(step)) is None:
            return None
        keywords += [f"{name}__{keyword}" for keyword in of_step]
    return keywords


def request_weights(model: "BaseEstimator") -> None:
    """Have metadata routing, which must be on, bring them to every fit and score in the model."""
    from sklearn.base import is_classifier
    from sklearn.feature_selection import RFECV
    from sklearn.metrics import get_scorer

    for part in all_parts(model):
        if isinstance(part, RFECV) and part.scoring is None:  # it would make a scorer of its own
            part.scoring = "accuracy" if is_classifier(part.estimator) else "r2"
        if _takes_weights(part) and hasattr(part, "set_fit_request"):
            part.set_fit_request(sample_weight=True)
        if hasattr(part, "set_score_request"):
            part.set_score_request(sample_weight=True)
        if isinstance(getattr(part, "scoring", None), str):
            part.scoring = get_scorer(part.scoring)
        if hasattr(getattr(part, "scoring", None), "set_score_request"):
            part.scoring.set_score_request(sample_weight=True)
