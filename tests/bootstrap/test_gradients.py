"""Each formula's complex step against finite differences.

The step is silently wrong for `abs`, and for anything else that drops an imaginary part.
"""

import numpy as np
import pytest
import xarray as xr

import xassess as xa
from xassess.bootstrap.influence import RunSums
from xassess.metrics.catalogue import NAMES, find_metrics

RNG = np.random.default_rng(0)
COORDS = {"time": np.arange(40), "y": np.arange(6.0), "x": np.arange(6.0)}
OBS = xr.DataArray(RNG.gamma(3, size=(40, 6, 6)), COORDS)
MEMBERS = 0.8 * OBS + xr.DataArray(RNG.gamma(1, size=(7, 40, 6, 6)), dims=("member", *COORDS))
ONE, OTHER = (MEMBERS.isel(member=i) for i in (0, 1))
NUMBERS, ENSEMBLE = xa.assess(ONE, obs=OBS), xa.assess(MEMBERS, obs=OBS).ensemble()
KINDS = [
    NUMBERS,
    NUMBERS.classes(edges=[2, 4]),
    NUMBERS.event(">", 3),
    ENSEMBLE,
    ENSEMBLE.vector("x"),
    NUMBERS.classes(edges=[3]).weighted(1 + OBS.x),
    xa.assess(ONE / (ONE + 3), obs=OBS > 3),
    xa.assess(MEMBERS.quantile([0.1, 0.9], "member"), obs=OBS),
]
WITH_OPTIONS = {
    "nrmse": [{"by": by} for by in ("mean", "sd", "range")],
    "seeps": [{"dry": 2, "dry_share": 0.3, "heavy": 4}],
    "share_within": [{"limit": 1}],
    "qq": [{"levels": [0.3, 0.6]}],
    "fss": [{"window": 3}],
    "kge": [{}, {"version": 2012}],
    "hss": [{}, {"weighting": "quadratic"}],
    "f1": [{}, {"average": "macro"}, {"average": "weighted"}],
}
WITHOUT_INTERVAL = {"count", "max_error", "f_test", "correlation_test", "morans_i"}


@pytest.fixture
def checked(monkeypatch):
    """Holds each influence that the bootstrap finds against a central difference along its run."""
    influence, names = RunSums.influence, []

    def compared(sums, metric):
        found, step = influence(sums, metric), 1e-6
        for run in (0, 17):
            ends = []
            for sign in (1, -1):
                # Complex, or counts would be rounded.
                fields = [total.astype(complex) for total in sums.totals]
                for total, parts in zip(fields, sums.parts, strict=True):
                    total[: len(parts)] += sign * step * parts[:, run]
                ends.append(metric.scale.forward(sums.value(metric, fields).real))
            expected = (ends[0] - ends[1]) / (2 * step)
            known = np.isfinite(expected)
            np.testing.assert_allclose(found[..., run, :][known], expected[known], 1e-4, 1e-8)
            if known.any():
                names.append(metric.name)
        return found

    monkeypatch.setattr(RunSums, "influence", compared)
    return names


@pytest.mark.parametrize("name", sorted(set(NAMES) - WITHOUT_INTERVAL))
def test_every_formula_has_the_right_gradient(checked, name):
    for options in WITH_OPTIONS.get(name, [{}]):
        metric = getattr(xa.catalogue, name)(**options)
        checked.clear()
        for a in KINDS:
            try:
                a.bootstrap(20).metrics([metric])
            except xa.InputError:
                continue
        assert set(checked) == {part.name for part in find_metrics([metric])}


@pytest.mark.parametrize("name", ["rmse", "bias", "nse", "std_ratio"])
def test_differences_and_skills_have_the_right_gradient(checked, name):
    NUMBERS.compare(name, OTHER + 0.2)
    NUMBERS.bootstrap(20).skill(name, OTHER + 0.2)
    assert len(checked) >= 4


def test_the_check_finds_an_absolute_value(checked):
    bias = xa.catalogue.bias()
    size = xa.Metric("size", "", lambda s: abs(s.bias), bias.states, units=1, best=0)
    with pytest.raises(AssertionError):
        NUMBERS.bootstrap(20).metrics([size])
