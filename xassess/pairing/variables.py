"""Which arrays the user means: found by name, or taken from Datasets, tables and lists."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.axes import get_variable, role_of, stated_name
from xassess.coords.inputs import Predictions, UserData, as_labelled, axis_columns, data_names
from xassess.coords.tables import as_key, is_id, is_key_column, numeric_keys
from xassess.coords.times import Times
from xassess.errors import InputError, examples
from xassess.pairing.pair import Sides
from xassess.pairing.side import Side, frame_of

_NAMES = {
    "obs": {"obs", "observed", "observation", "observations", "reference", "truth"},
    "pred": {
        "pred",
        "predicted",
        "prediction",
        "predictions",
        "forecast",
        "fcst",
        "sim",
        "simulated",
    },
}
_BETWEEN_WORDS = re.compile(r"[\s_.-]+")
_PLACING_ATTRS = ("crs", "grid_mapping", "cell_measures")
_LABELLED = xr.Dataset | xr.DataArray | pd.Series | pd.DataFrame


class Variables(NamedTuple):
    """What is to be scored, by name."""

    sides: dict[Hashable, Sides]
    as_datasets: bool
    #: The variables of Datasets that are not, each with the reason.
    left_out: dict[Hashable, str]


def _readings(ds: xr.Dataset) -> dict[str, list[tuple[Hashable, str]]]:
    """For each side the variables that could be it, with what else their names say."""
    readings: dict[str, list[tuple[Hashable, str]]] = {"pred": [], "obs": []}
    for name in ds.data_vars:
        parts = _BETWEEN_WORDS.split(str(name).strip().lower())
        for role, words in _NAMES.items():
            if parts[0] in words:
                readings[role].append((name, "_".join(parts[1:])))
            elif parts[-1] in words:
                readings[role].append((name, "_".join(parts[:-1])))
    return readings


def _find_names(ds: xr.Dataset, pred: Predictions | None, obs: UserData | None) -> tuple[Any, Any]:
    """Fill in the sides that were not given."""
    both = [name for side in (pred, obs) for name in (side if isinstance(side, list) else [side])]
    given = [name for name in both if isinstance(name, str)]
    readings = _readings(ds)
    preds, observed = (
        [(name, rest) for name, rest in readings[role] if name not in given]
        for role in ("pred", "obs")
    )
    pairs: list[tuple[Any, Any, str]]
    if pred is None and obs is None:
        pairs = [(p, o, rest) for p, rest in preds for o, other in observed if rest == other]
    else:
        rests = {rest for role in _NAMES for name, rest in readings[role] if name in given}
        rests |= {"", *(name.lower() for name in given)}
        found = [
            (name, rest) for name, rest in (preds if pred is None else observed) if rest in rests
        ]
        pairs = [(name, obs, rest) if pred is None else (pred, name, rest) for name, rest in found]
    pairs = [pair for pair in pairs if not pair[2]] or pairs
    if len(pairs) != 1:
        example = pairs[0] if pairs else ("...", "...")
        raise InputError(
            f"Cannot tell the prediction and the observations among {examples(ds.data_vars, 20)}. "
            f"Name them, as in ds.assess(pred={example[0]!r}, obs={example[1]!r})."
        )
    return pairs[0][:2]


def _apart(ds: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset] | None:
    """Both sides of several variables, if they are named as `pairs` names them."""
    stems = [str(name).removesuffix("_obs") for name in ds.data_vars if str(name).endswith("_obs")]
    pred, obs = ({f"{stem}_{role}": stem for stem in stems} for role in ("pred", "obs"))
    if len(stems) < 2 or {*pred, *obs} != set(data_names(ds)) or set(stems) & set(ds.variables):
        return None
    return ds.drop_vars(obs).rename(pred), ds.drop_vars(pred).rename(obs)


def scored_names(ds: xr.Dataset) -> list[Hashable]:
    """The data variables that are not there to describe the others."""
    times = Times.of(ds)
    # Beside start dates, a column `lead` is no metal.
    axes = [*axis_columns(ds), times.lead, "lead" if times.start is not None else None]
    return [
        name
        for name in data_names(ds, axes)
        if (variable := ds.variables[name]).ndim and not str(name).endswith(("_bnds", "_bounds"))
        if "cf_role" not in variable.attrs and not is_id(name, variable)
        if role_of(name, variable) not in ("time", "init")
    ]


def _as_array(values: Any, role: str, like: ArrayLike) -> xr.DataArray:
    """A plain array, with the labels of the other side if that has any."""
    values = values if hasattr(values, "shape") else np.asarray(values)
    if not values.shape:
        raise InputError(
            f"{role}={values.item()!r} is neither an array nor a variable of a Dataset."
        )
    if values.shape != np.shape(like):
        raise InputError(
            f"Arrays without labels must have one shape, but {role} has {values.shape} and the "
            f"other side {np.shape(like)}. Reshape one, or wrap both in DataArrays with named dims."
        )
    if isinstance(like, xr.DataArray):
        return xr.DataArray(values, like.coords, like.dims)
    return xr.DataArray(values)


def _by_model(pred: Predictions, has_dataset: bool) -> dict[Hashable, Any]:
    if isinstance(pred, Mapping) and not isinstance(pred, xr.Dataset):
        models = dict(pred)
    elif isinstance(pred, list | tuple) and (
        has_dataset or all(isinstance(p, _LABELLED) for p in pred)
    ):
        labels = [p if isinstance(p, str | int) else getattr(p, "name", None) for p in pred]
        if None in labels or len(set(labels)) < len(labels):
            raise InputError(
                "Each prediction needs its own name: pass a dict, {'raw': a, 'new': b}."
            )
        models = dict(zip(labels, pred, strict=True))
    else:
        return {None: as_labelled(pred)}
    if not models:
        raise InputError("pred= is empty: give at least one prediction.")
    return {label: as_labelled(model) for label, model in models.items()}


def _with_own_analyses(preds: Any, analyses: Mapping[Any, UserData]) -> Variables:
    if not isinstance(preds, Mapping) or set(preds) != set(analyses):
        raise InputError(
            f"obs= is a dict of analyses for {examples(analyses, 8)}, so the predictions must be a "
            "dict of those very models. For one set of observations, pass it without a dict."
        )
    each = {label: find_sides({label: preds[label]}, None, analyses[label]) for label in preds}
    first = next(iter(each.values()))
    if not first.as_datasets:  # lone variables meet whatever they are called
        by_name = {next(iter(first.sides)): [next(iter(v.sides.values())) for v in each.values()]}
    else:
        by_name = {
            name: [found.sides[name] for found in each.values() if name in found.sides]
            for name in dict.fromkeys(name for found in each.values() for name in found.sides)
        }
    sides: dict[Hashable, Sides] = {}
    left_out = {name: why for found in each.values() for name, why in found.left_out.items()}
    for name, by_model in by_name.items():
        if len(by_model) < len(each):
            left_out.setdefault(name, "a model or its analysis lacks it")
            continue
        models = {label: side for one in by_model for label, side in one.preds.items()}
        own = {label: one.obs for label, one in zip(models, by_model, strict=True)}
        sides[name] = Sides(by_model[0].obs, models, own)
    if not sides:
        raise InputError("The models and their analyses have no variable in common. Rename one.")
    return Variables(sides, first.as_datasets, left_out)


def find_sides(data: Any, pred: Any, obs: Any) -> Variables:
    if isinstance(obs, Mapping) and not isinstance(obs, xr.Dataset):
        return _with_own_analyses(pred if data is None else data, obs)
    given = pred if data is None else data
    are_columns = isinstance(given, pd.Series) and isinstance(obs, pd.Series)
    if are_columns and given.index.has_duplicates and given.index.equals(obs.index):
        data, pred, obs = pd.DataFrame({"pred": given, "obs": obs}), "pred", "obs"
    data, obs = as_labelled(data), as_labelled(obs)
    if isinstance(data, xr.Dataset) and pred is None and obs is None:
        data, obs = _apart(data) or (data, None)
    ds = data if isinstance(data, xr.Dataset) else None
    if ds is None and data is not None and pred is not None:
        raise InputError("The first argument is the prediction already: leave out pred=.")
    if (pred is None and (ds is None or isinstance(obs, xr.Dataset))) or (
        ds is not None
        and pred is None
        and isinstance(obs, xr.DataArray)
        and not _readings(ds)["pred"]
    ):
        pred = data
    elif ds is not None and (pred is None or obs is None):
        pred, obs = _find_names(ds, list(pred) if isinstance(pred, tuple) else pred, obs)
    if pred is None or obs is None:
        raise InputError("Give both sides, as in pred.assess(obs=obs) or xa.assess(pred, obs=obs).")

    def is_name(item: UserData | None) -> bool:
        return ds is not None and isinstance(item, str | int)

    models = _by_model(pred, ds is not None)
    used = tuple(item for item in (obs, *models.values()) if is_name(item))

    frames: dict[tuple[Hashable, ...], xr.Dataset] = {}
    known: dict[Hashable, tuple[xr.Dataset, Any]] = {}

    def side(item: Any, role: str, name: Hashable, other: Any) -> Side:
        if is_name(item) and ds is not None:
            array = get_variable(ds, item, role)
            if array.dims not in frames:
                frames[array.dims] = frame_of(array, ds, used)
            return Side.of(array, role, ds, frames[array.dims])
        if isinstance(item, xr.Dataset):
            array = item[_counterpart(item, name, role)]
            # Variables that lie alike share their frame.
            placing = (str(stated_name(array.variable, attr)) for attr in _PLACING_ATTRS)
            key = id(item), array.dims, *placing
            if key not in frames:
                frames[key] = frame_of(array, item, _without_positions(item, names))
            return Side.of(array, role, item, frames[key], known)
        if not isinstance(item, xr.DataArray):
            item = _as_array(item, role, ds[other] if is_name(other) and ds is not None else other)
        return Side.of(item, role)

    first = next(iter(models.values()))
    as_datasets = isinstance(obs, xr.Dataset) and isinstance(first, xr.Dataset)
    if as_datasets:
        datasets = {label: m for label, m in models.items() if isinstance(m, xr.Dataset)}
        names = _common_names(obs, list(datasets.values()))
        if 0 < len(keys := numeric_keys(first, obs, names)) < len(names):
            names, obs = [name for name in names if name not in keys], _with_keys(obs, keys)
            datasets = {label: _with_keys(model, keys) for label, model in datasets.items()}
            models |= datasets
        left_out = _left_out(obs, datasets, names)
    else:
        left_out = {}
        named = first if isinstance(obs, xr.Dataset) else obs
        names = [named if is_name(named) else getattr(named, "name", None)]
    sides = {
        name: Sides(
            side(obs, "obs", name, first),
            {label: side(model, "pred", name, obs) for label, model in models.items()},
        )
        for name in names
    }
    return Variables(sides, as_datasets, left_out)


def _without_positions(ds: xr.Dataset, names: list[Hashable]) -> list[Hashable]:
    """A mesh has longitudes and latitudes for its nodes, and more for its faces."""
    roles = {name: role_of(name, ds.variables.get(name)) for name in names}
    return [name for name in names if roles[name] not in ("longitude", "latitude")]


def _with_keys(table: xr.Dataset, keys: list[Hashable]) -> xr.Dataset:
    return table.assign_coords({key: as_key(table.variables[key]) for key in keys if key in table})


def _same_name(ds: xr.Dataset, name: Hashable) -> Hashable:
    if name in ds.data_vars:
        return name
    wanted = str(name).strip().lower()
    alike = [other for other in ds.data_vars if str(other).strip().lower() == wanted]
    return alike[0] if len(alike) == 1 else None


def _counterpart(ds: xr.Dataset, name: Hashable, role: str) -> Hashable:
    if (found := _same_name(ds, name)) is not None:
        return found
    if len(names := scored_names(ds)) == 1:
        return names[0]
    raise InputError(
        f"{role} is a Dataset without a variable {name!r}; it has {examples(names, 20)}. "
        f"Pass one of them, as in {role}=ds[{next(iter(names), 'name')!r}]."
    )


def _common_names(obs: xr.Dataset, preds: list[xr.Dataset]) -> list[Hashable]:
    observed = scored_names(obs)
    names = [name for name in observed if all(_same_name(p, name) is not None for p in preds)]
    if not names:
        raise InputError(
            "The Datasets have no variable in common: pred has "
            f"{examples(scored_names(preds[0]), 8)} and obs has {examples(observed, 8)}. Rename "
            "one, or pass two DataArrays."
        )
    # A table's depths or members may only tell its rows apart.
    names = [name for name in names if not is_key_column(obs, name)] or names
    numbers = [name for name in names if obs.variables[name].dtype.kind in "biuf"]
    return numbers or names


def _left_out(
    obs: xr.Dataset, preds: dict[Hashable, xr.Dataset], scored: list[Hashable]
) -> dict[Hashable, str]:
    """Why each variable that a side has is not scored."""
    reasons: dict[Hashable, str] = {}
    with_others = [ds for ds in (obs, *preds.values()) if set(ds.data_vars) - set(scored)]
    for name in (name for ds in with_others for name in scored_names(ds)):
        lacking = [label for label, pred in preds.items() if _same_name(pred, name) is None]
        if _same_name(obs, name) is None:
            reasons[name] = "obs lacks it"
        elif lacking and name not in scored:
            who = "pred" if len(lacking) == len(preds) else examples(lacking, 8)
            verb = "lacks" if len(lacking) in (1, len(preds)) else "lack"
            reasons[name] = f"{who} {verb} it"
    return reasons
