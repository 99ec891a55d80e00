"""Each metric that a peer has, on some 20 million values."""

import numpy as np
import scores.categorical as cat
import scores.continuous as sc
import xarray as xr
import xskillscore as xs
from harness import Row, cube, run, same_values
from sklearn import metrics as sk

import xassess as xa

SHAPE = (365, 160, 350)
ON_MOMENTS = [
    "bias",
    "mae",
    "mse",
    "rmse",
    "sse",
    "r2",
    "pearson_r",
    "pearson_r2",
    "rmse_systematic",
    "rmse_unsystematic",
    "centered_rmse",
    "kge",
    "percent_bias",
    "multiplicative_bias",
    "fractional_bias",
    "concordance",
    "slope",
    "intercept",
    "std_ratio",
]
EVENT_SCORES = {
    "pss": ("peirce_skill_score", "peirce_score"),
    "hss": ("heidke_skill_score", "heidke_score"),
    "accuracy": ("accuracy", "accuracy"),
    "hit_rate": ("hit_rate", "hit_rate"),
    "ets": ("equitable_threat_score", "equit_threat_score"),
}


def number_rows(ds):
    # Peers take the means of each side over its own values, so both get the same gaps.
    obs, pred = ds.obs, ds.pred.where(ds.obs.notnull())
    a, inputs = pred.assess(obs=obs), [obs, pred]
    by_scores = {
        "bias": sc.additive_bias,
        "mae": sc.mae,
        "r2": sc.nse,
        "pearson_r": sc.correlation.pearsonr,
        "spearman_r": sc.correlation.spearmanr,
        "kge": sc.kge,
        "percent_bias": sc.pbias,
        "multiplicative_bias": sc.multiplicative_bias,
    }
    by_xskillscore = {"slope": xs.linslope} | {
        name: getattr(xs, name)
        for name in ["mae", "r2", "pearson_r", "spearman_r", "mape", "median_absolute_error"]
    }
    for name in by_scores | by_xskillscore:
        peers = {}
        if name in by_scores:
            peers["scores"] = lambda f=by_scores[name]: f(pred, obs, reduce_dims="time")
        if name in by_xskillscore:
            peers["xskillscore"] = lambda f=by_xskillscore[name]: f(obs, pred, "time", skipna=True)
        target = 3 if name == "spearman_r" else 2
        yield Row(
            f"{name} over time", lambda name=name: getattr(a, name)("time"), peers, target, inputs
        )
    yield Row(
        "correlation_test over time",
        lambda: a.correlation_test("time").p_value,
        {"xskillscore": lambda: xs.pearson_r_eff_p_value(obs, pred, "time", skipna=True)},
        # The two count the independent pairs in different ways, so only their verdicts compare.
        compare=lambda ours, theirs: same_values(ours < 0.05, theirs < 0.05),
    )
    yield Row(
        f"{len(ON_MOMENTS)} formulas on moments together",
        lambda: a.metrics(ON_MOMENTS, "time"),
        {"our kge alone": lambda: a.kge("time")},
        0.5,
        inputs,
        lambda ours, one: same_values(ours.kge, one),
    )


def event_rows(ds):
    obs, pred, edges = ds.obs, ds.pred, np.array([-np.inf, 18, np.inf])

    def with_scores(method):
        operator = cat.ThresholdEventOperator(default_event_threshold=18)
        return getattr(
            operator.make_contingency_manager(pred, obs).transform(reduce_dims="time"), method
        )()

    for name, (theirs, other) in EVENT_SCORES.items():
        peers = {
            "scores": lambda method=theirs: with_scores(method),
            "xskillscore": lambda m=other: getattr(
                xs.Contingency(obs, pred, edges, edges, "time"), m
            )(),
        }
        yield Row(
            f"{name} over time, with gaps",
            lambda name=name: getattr(ds.assess.event(">=", 18), name)("time"),
            peers,
            40 if name == "pss" else 2,
            [obs, pred],
        )


def whole_array_rows():
    rng = np.random.default_rng(0)
    obs = rng.integers(0, 20, (4500, 4500), "u1")
    pred = np.where(rng.random(obs.shape, "f4") < 0.7, obs, obs[::-1])
    rasters = xr.Dataset({"obs": (("y", "x"), obs), "pred": (("y", "x"), pred)})
    peers = {
        "confusion": lambda o, p: sk.confusion_matrix(o, p).T,
        "kappa": sk.cohen_kappa_score,
    }
    for name, peer in peers.items():
        yield Row(
            f"{name} of a 20-class raster",
            lambda name=name: getattr(rasters.assess.classes(), name)(),
            {"scikit-learn": lambda peer=peer: peer(obs.ravel(), pred.ravel())},
            20 if name == "confusion" else 2,
            [obs, pred],
        )
    o, p = (side.values.ravel() for side in cube(SHAPE, gaps=0).values())
    for name, peer, truth in [
        ("max_error", sk.max_error, o),
        ("median_absolute_error", sk.median_absolute_error, o),
        ("auc", sk.roc_auc_score, o > 18),
    ]:
        yield Row(
            f"{name} of one long series",
            getattr(xa.assess(p, obs=truth), name),
            {"scikit-learn": lambda peer=peer, truth=truth: peer(truth, p)},
        )


def rows():
    ds = cube(SHAPE)
    yield from number_rows(ds)
    yield from event_rows(ds)
    yield from whole_array_rows()


if __name__ == "__main__":
    run(rows())
