"""Plain NumPy formulas, and loops around them, that the library is held against."""

import itertools
import re

import numpy as np
import xarray as xr

import xassess as xa


def mean(x, w):
    return np.sum(w * x) / np.sum(w)


def cov(x, y, w):
    return mean((x - mean(x, w)) * (y - mean(y, w)), w)


def willmott_d(o, p, w):
    centre = mean(o, w)
    return 1 - mean((p - o) ** 2, w) / mean((abs(p - centre) + abs(o - centre)) ** 2, w)


def varies(x):
    return 1.0 if np.ptp(x) > 0 else np.nan


FORMULAS = {
    "bias": lambda o, p, w: mean(p - o, w),
    "mae": lambda o, p, w: mean(abs(p - o), w),
    "mse": lambda o, p, w: mean((p - o) ** 2, w),
    "rmse": lambda o, p, w: np.sqrt(mean((p - o) ** 2, w)),
    "sse": lambda o, p, w: np.sum(w * (p - o) ** 2),
    "r2": lambda o, p, w: 1 - mean((p - o) ** 2, w) / cov(o, o, w) * varies(o),
    "pearson_r": lambda o, p, w: (
        cov(o, p, w) / np.sqrt(cov(o, o, w) * cov(p, p, w)) * varies(o) * varies(p)
    ),
    "willmott_d": willmott_d,
}


def score(formula, pred, obs, dims, weights=1.0):
    """A formula, or the name of one, applied to each series in a loop."""
    name, formula = formula, FORMULAS.get(formula, formula)

    def one(o, p, w):
        o, p, w = (np.ravel(x).astype(float) for x in (o, p, w))
        valid = ~np.isnan(o) & ~np.isnan(p)
        if name == "count":
            return valid.sum()
        used = valid & (w > 0)
        with np.errstate(all="ignore"):
            return formula(o[used], p[used], w[used]) if used.any() else np.nan

    arrays = xr.broadcast(obs, pred, xr.DataArray(weights))
    dims = [dims] if isinstance(dims, str) else list(dims)
    return xr.apply_ufunc(
        one, *arrays, input_core_dims=[dims] * 3, vectorize=True, output_dtypes=[float]
    )


def by_group(formula, pred, obs, dims, labels, weights=1.0):
    """`score` for each combination of labels, with the other values masked."""
    distinct = [np.unique(x.values[x.notnull().values]) for x in labels]
    parts = []
    for values in itertools.product(*distinct):
        own = obs
        for label, value in zip(labels, values, strict=True):
            own = own.where(label == value)
        where = {label.name: [value] for label, value in zip(labels, values, strict=True)}
        parts.append(score(formula, pred, own, dims, weights).expand_dims(where).rename("score"))
    return xr.combine_by_coords(parts)["score"]


def assert_same(actual, expected, rtol=1e-9, atol=1e-11):
    """Equal values on equal labels, in any order of dims and labels."""
    assert set(actual.dims) == set(expected.dims)
    actual, expected = actual.compute(), expected.transpose(*actual.dims)
    assert actual.sizes == expected.sizes
    expected = expected.sel({d: actual[d].values for d in actual.dims if d in expected.indexes})
    np.testing.assert_allclose(actual.values, expected.values, rtol=rtol, atol=atol)


def cube(shape=(40, 5, 30), gaps=0.1, seed=0, dtype=float):
    """A Dataset of obs and pred on (time, y, x)."""
    rng = np.random.default_rng(seed)
    obs = rng.normal(10, 2, shape)
    pred = obs + rng.normal(0.3, 1, shape)
    for side in (obs, pred):
        side[rng.random(shape) < gaps / 2] = np.nan
    dims = ("time", "y", "x")
    coords = {
        "time": xr.date_range("2001-01-01", periods=shape[0], freq="10D"),
        "y": np.arange(shape[1]) * 10.0,
        "x": np.arange(shape[2]) * 10.0,
    }
    variables = {"obs": obs, "pred": pred}
    return xr.Dataset(
        {name: (dims, x.astype(dtype), {"units": "K"}) for name, x in variables.items()}, coords
    )


def autoregressive(rng, rho, shape):
    """Stationary AR(1) series of unit variance along the first axis."""
    series = rng.normal(size=shape)
    for i in range(1, len(series)):
        series[i] = rho * series[i - 1] + np.sqrt(1 - rho**2) * series[i]
    return series


def series(start, values, freq="D", **attrs):
    time = xr.date_range(start, periods=len(values), freq=freq)
    return xr.DataArray(np.asarray(values, float), {"time": time}, attrs=attrs)


def as_advised(pred, obs, **options):
    """The Assessment of a user who passes the first option that each refusal names."""
    for _ in range(5):
        try:
            return xa.assess(pred, obs=obs, **options)
        except xa.InputError as error:
            advice = re.search(r"(?:Pass|with|counts:) (\w+)='([^']+)'", str(error))
            if advice is None or options.get(advice[1]) == advice[2]:
                raise
            options[advice[1]] = advice[2]
    raise AssertionError(f"still refused with {options}")
