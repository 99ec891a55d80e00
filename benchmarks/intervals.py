"""What comparisons and further metrics add to an interval, and independent draws against SciPy."""

import numpy as np
from harness import Row, cube, run, same_values
from scipy import stats

import xassess as xa


def similar(ours, theirs):
    np.testing.assert_allclose(ours[1:3], theirs.confidence_interval, rtol=0.02)


def rows():
    ds = cube((480, 60, 100))
    a, baseline = ds.assess.bootstrap(), ds.pred + 0.5
    yield Row(
        "compare, 480 x 6,000 values",
        lambda: a.compare("rmse", baseline, "time"),
        {"our interval of the RMSE": lambda: a.rmse("time")},
        0.5,
        compare=lambda ours, one: same_values(
            ours.difference, (one - baseline.assess(obs=ds.obs).rmse("time"))[..., 0]
        ),
    )
    for n in (1000, 10_000):
        errors = np.random.default_rng(0).normal(size=n)

        def with_scipy(errors=errors):
            return stats.bootstrap(
                (errors,),
                lambda e, axis: np.sqrt((e**2).mean(axis)),
                n_resamples=1000,
                method="percentile",
                rng=0,
                batch=50,
            )

        yield Row(
            f"independent draws of {n:,} values, 1,000 replicates",
            lambda errors=errors: xa.assess(errors, obs=0 * errors).bootstrap(block=1).rmse(),
            {"SciPy": with_scipy},
            1 if n == 1000 else 2,
            compare=similar,
        )


if __name__ == "__main__":
    run(rows())
