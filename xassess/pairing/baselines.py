"""Finding the baseline that a model is compared with, and putting it on the pair's labels."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError, examples
from xassess.geo.axes import find_time
from xassess.pairing.conversion import in_units_of
from xassess.pairing.labels import match_labels
from xassess.pairing.operands import as_side, conform
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.pairer import pair_sides
from xassess.pairing.side import Side

_OWN_MEMBER = "__member__"


def _among_models(pair: Pair, position: int) -> tuple[Pair, Side]:
    others = np.delete(np.arange(pair.sizes[MODEL]), position)
    if not len(others):
        raise InputError("The baseline is the only model: there is nothing to compare it with.")
    if pair.models:
        baseline, models = pair.models[position], tuple(pair.models[i] for i in others)
    else:
        baseline, models = (
            replace(
                pair.pred,
                field=pair.pred.field.take(MODEL, xr.Variable((), position)),
                frame=pair.frame.isel({MODEL: position}),
            ),
            (),
        )
    pred = pair.pred.take(MODEL, others)
    return replace(
        pair, pred=pred, obs=replace(pair.obs, frame=pred.frame), models=models
    ), baseline


def _has_times_of(side: Side, other: Side) -> bool:
    own, theirs = find_time(side.frame), find_time(other.frame)
    return (
        own is not None
        and theirs is not None
        and side.frame[own].variable.equals(other.frame[theirs].variable)
    )


def _paired_like_the_sides(pair: Pair, side: Side) -> Side:
    """The baseline through those options of `assess` that concern it."""
    (pred, obs), options = pair.given, pair.options
    is_grid = side.horizontal is not None and side.horizontal.is_grid
    has_time = find_time(side.frame) is not None
    if not (options.interp and is_grid) and not (has_time and options.moves_labels):
        return side
    shift = (
        options.obs_shift
        if _has_times_of(side, obs)
        else options.pred_shift
        if _has_times_of(side, pred)
        else None
    )
    changes: dict[str, Any] = {"pred_shift": shift, "interp": options.interp if is_grid else None}
    changes |= {name: None for name in ("init", "lead") if getattr(options, name) not in side.frame}
    if not has_time:
        changes |= {"time": None, "how": "mean", "min_coverage": None}
    if side.attrs.get("baseline"):  # made from the observations, so on their valid times
        changes |= {"init": None, "lead": None, "lead_units": None}
    return pair_sides(side, obs, replace(options, **changes)).pred


def with_baseline(pair: Pair, given: Any, member: Hashable = None) -> tuple[Pair, Side]:
    """The pair, without the baseline if that is one of its models, and the baseline."""
    labels = pair.pred.index(MODEL)
    if isinstance(given, Hashable) and labels is not None and given in labels:
        return _among_models(pair, int(labels.get_loc(given)))
    if given is None or (isinstance(given, str) and not pair.has_variable(given)):
        models = "" if labels is None else f"one of the models ({examples(labels, 8)}), "
        raise InputError(f"baseline= is {models}a variable's name or a DataArray, not {given!r}.")
    if (
        isinstance(given, xr.Dataset)
        and pair.pred.name in given
        and not given.get(pair.obs.name, given).attrs.get("baseline")
    ):
        given = Side.of(
            given[pair.pred.name], "baseline", given
        )  # such as another cross-validation
    if isinstance(given, str):
        source = next(
            s
            for s in (pair.pred.source, pair.obs.source, pair.frame)
            if s is not None and given in s
        )
        given = Side.of(source[given], "baseline", source)
    side = _paired_like_the_sides(pair, as_side(pair, given, "baseline").as_numbers())
    levels = side.index("quantile"), pair.pred.index("quantile")
    if (
        levels[0] is not None
        and levels[1] is not None
        and (match_labels(levels[0].values, levels[1].values, None).positions < 0).any()
    ):
        raise InputError(
            f"The baseline has the quantiles {examples(levels[0], 8)}, and needs the model's."
        )
    # An ensemble's members have nothing to do with the model's.
    side = side.rename({member: _OWN_MEMBER} if member in side.sizes else {})
    side, guards = conform(
        pair, side, "baseline", may_lack=True, may_add_dims=_OWN_MEMBER in side.sizes
    )
    side = replace(side, field=side.field.rename({_OWN_MEMBER: member}))
    side = in_units_of(replace(side, frame=pair.frame), pair.obs, pair.options.units)[0]
    return replace(pair, guards=pair.guards + guards), side
