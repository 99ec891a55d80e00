"""The kernels read any layout of memory, several values at a time, and nothing beside it."""

import numpy as np
import pytest
import xarray as xr

import xassess as xa


def expected(obs, pred, axis):
    o, p = (np.where(np.isnan(obs + pred), np.nan, side.astype(float)) for side in (obs, pred))
    a, b = (side - np.nanmean(side, axis, keepdims=True) for side in (o, p))
    return {
        "count": (o == o).sum(axis),
        "rmse": np.sqrt(np.nanmean((p - o) ** 2, axis)),
        "mae": np.nanmean(abs(p - o), axis),
        "pearson_r": np.nansum(a * b, axis)
        / np.sqrt(np.nansum(a * a, axis) * np.nansum(b * b, axis)),
        "centered_rmse": np.nanstd(p - o, axis),
        "max_error": np.nanmax(abs(p - o), axis),
    }


def among_infinities(values, rng):
    """The same values as a view of other memory, in any order of the axes and with any steps."""
    order, steps = rng.permutation(values.ndim), rng.choice([1, 1, 1, -1, 2, -3], values.ndim)
    shape = np.array(values.shape) * abs(steps) + 2 * (margins := rng.integers(0, 2, values.ndim))
    memory = np.full(shape[order], np.inf, values.dtype).transpose(np.argsort(order))
    view = memory[tuple(slice(m, n - m) for m, n in zip(margins, shape, strict=True))]
    view = view[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return view


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "shape", [(3, 7, 5), (9, 2, 31), (21, 1, 1027), (13, 2, 2048), (2, 3001, 12)]
)
def test_any_layout_gives_the_plain_formulas(shape):
    rng = np.random.default_rng(shape)
    for axis in [0, 1, 2, (0, 2), (0, 1, 2)] * 2:
        obs, pred = rng.normal(300, 1, (2, *shape)).astype("f4")
        obs[rng.random(shape) < 0.2] = obs[:10, :, :3] = np.nan
        sides = (xr.DataArray(among_infinities(own, rng), dims=list("abc")) for own in (obs, pred))
        a = xa.assess(obs=next(sides), pred=next(sides))
        dims = np.array(list("abc"))[np.atleast_1d(axis)].tolist()
        for name, values in expected(obs, pred, axis).items():
            np.testing.assert_allclose(
                a.metrics(name, dims)[name], values, 1e-9, 1e-12, err_msg=name
            )


def test_values_may_start_at_any_byte():
    rng = np.random.default_rng(0)
    obs, pred = rng.normal(size=(2, 40, 30)).astype("f4")
    received = np.frombuffer(b"0" + obs.tobytes(), "f4", offset=1).reshape(obs.shape)
    records = np.zeros(obs.shape, "u1,f4")
    records["f1"] = pred
    a = xa.assess(records["f1"], obs=received)
    for axis in (0, 1):
        for name, values in expected(obs, pred, axis).items():
            np.testing.assert_allclose(a.metrics(name, f"dim_{axis}")[name], values, 1e-9)
    members = xr.DataArray(received, dims=("member", "case"))
    spread = xa.assess(members, obs=members[0]).ensemble().spread()
    np.testing.assert_allclose(spread, np.sqrt(obs.var(0, float, ddof=1).mean()))


@pytest.mark.parametrize("stretch", [1, 3, 11, 40])
def test_groups_may_change_at_any_pace_along_a_row(stretch):
    rng = np.random.default_rng(stretch)
    obs, pred = rng.normal(300, 1, (2, 5, 440))
    obs[rng.random(obs.shape) < 0.2] = np.nan
    labels = rng.choice([0, 1, 2, np.nan], (5, 440 // stretch + 1)).repeat(stretch, 1)[:, :440]
    a = xa.assess(pred, obs=obs)
    for own in (labels, labels[0]):
        grouped = a.groupby(xr.DataArray(own, dims=["dim_0", "dim_1"][-own.ndim :]))
        for group in np.unique(own[own >= 0]):
            for name, value in expected(np.where(own == group, obs, np.nan), pred, None).items():
                assert grouped.metrics(name)[name].sel(group=group) == pytest.approx(value)
