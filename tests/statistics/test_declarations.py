"""What follows from declaring a sum, and how its kernels are compiled."""

import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from reference import assert_same, cube

import xassess as xa
from xassess.statistics.base import PairSums


@dataclass(frozen=True)
class Cubes(PairSums):
    fields = ("cubed_error",)

    @staticmethod
    def terms(pair):
        return (pair.weight * pair.error**3,)


MEAN_CUBE = xa.Metric(
    "mean_cube", "", formula=lambda s: s.mean("cubed_error"), states=(Cubes(),), units=3, best=0
)


def run(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("chunks", [None, 7])
def test_a_new_sum_has_weights_groups_chunks_and_intervals(chunks):
    ds = cube(gaps=0.1)
    weights = xr.DataArray(np.arange(ds.sizes["time"]) % 3, {"time": ds.time})
    a = xa.assess(ds if chunks is None else ds.chunk(chunks)).weighted(weights)
    cubes = (ds.pred.astype(float) - ds.obs) ** 3
    assert_same(a.metrics(MEAN_CUBE, "time").mean_cube, cubes.weighted(weights).mean("time"))
    in_numpy = xa.Metric.from_mean("in_numpy", lambda obs, pred: (pred - obs) ** 3)
    both = a.groupby(ds.time.dt.year % 2).bootstrap(100).metrics([MEAN_CUBE, in_numpy], "time")
    assert_same(both.mean_cube, both.in_numpy)


@pytest.mark.parametrize("terms", [lambda pair: (0.0, 0.0), lambda pair: (pair.obs / pair.pred,)])
def test_terms_that_do_not_fit_their_fields_or_a_gap_are_refused(terms):
    with pytest.raises(TypeError, match="For a gap"):
        type("Wrong", (PairSums,), {"fields": ("one",), "terms": staticmethod(terms)})


def test_kernels_give_the_same_as_plain_python():
    code = """
import numpy as np, xarray as xr, xassess as xa
rng = np.random.default_rng(0)
members = xr.DataArray(rng.gamma(2, size=(5, 70, 30)), dims=("member", "time", "site"))
obs = members[0].where(members[1] < 4) + 0.3
a, e = xa.assess(members[2], obs=obs), xa.assess(members, obs=obs).ensemble()
names = ["rmse", "mae", "kge", "mape", "max_error", "willmott_d", "spearman_r"]
for result in [
    a.metrics(names, "time"), a.metrics(names), a.groupby(obs > 1).metrics(names[:3]),
    a.classes(edges=[1, 2]).metrics("hss"), a.event(">", 2).metrics("pss"),
    e.metrics(["crps", "spread"]), e.event(">", 2).metrics("brier"),
    xa.assess(1 / (1 + members[2]), obs=obs > 2).metrics("log_loss"), a.bootstrap(20).metrics("r2"),
]:
    print(*result.to_dataarray().values.ravel())
"""
    compiled, plain = (np.array(run(code, NUMBA_DISABLE_JIT=x).split(), float) for x in "01")
    assert np.isfinite(compiled).all()
    np.testing.assert_allclose(plain, compiled, rtol=1e-9)


def test_cache_files_of_other_versions_are_deleted(tmp_path):
    code = "import xassess as xa; xa.assess([1.0, 5], obs=[1.0, 1]).mse()"
    run(code, NUMBA_CACHE_DIR=str(tmp_path))
    files = sorted(tmp_path.rglob("*.nb?"))
    version = files[0].name.split("_")[-2]
    old = files[0].with_name(files[0].name.replace(version, "0" * 8))
    old.write_bytes(b"")
    old.with_name("kernels.sum_along_4e8b6b5-197.py311.nbi").write_bytes(b"")
    run(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert sorted(tmp_path.rglob("*.nb?")) == files
