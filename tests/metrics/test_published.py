"""Values from publications and from R."""

import json

import numpy as np
import pytest

import xassess as xa

OUR_NAMES = {"tpr": "hit_rate", "fpr": "false_alarm_rate"}


@pytest.fixture(scope="module")
def cases(shared):
    return {case["id"]: case for case in json.loads(shared("published.json").read_text())}


def check(case, results):
    for name, expected in case["expected"].items():
        tolerance = (
            case["tolerance"][name] if isinstance(case["tolerance"], dict) else case["tolerance"]
        )
        assert float(results[name]) == pytest.approx(expected, abs=tolerance), name


def from_table(table):
    pred, obs = (np.repeat(index.ravel(), np.ravel(table)) for index in np.indices(np.shape(table)))
    return (
        xa.assess(pred == 0, obs=obs == 0)
        if len(table) == 2
        else xa.assess(pred, obs=obs).classes()
    )


def test_finleys_tornadoes():
    # Finley 1884, as tabulated by Wilks.
    result = from_table([[28, 72], [23, 2680]]).summary()
    np.testing.assert_allclose(
        result[["n", "accuracy", "pss", "hss"]].to_dataarray(),
        [2803, 0.966, 0.523, 0.355],
        atol=5e-4,
    )


@pytest.mark.parametrize(
    "name",
    [
        "finley_cawcr",
        "finley_full_precision",
        "finley_never_warn",
        "wilks_3class",
        "wilks_3class_first_vs_rest",
    ],
)
def test_tables(cases, name):
    a = from_table(cases[name]["inputs"]["table_pred_rows_obs_cols"])
    check(
        cases[name], {key: getattr(a, OUR_NAMES.get(key, key))() for key in cases[name]["expected"]}
    )


def test_ten_days_of_temperature(cases):
    case = cases["cawcr_temperature_10"]
    check(case, xa.assess(**case["inputs"]).metrics(case["expected"]))


def test_nist_norris(cases):
    case = cases["nist_norris"]
    a = xa.assess(case["inputs"]["y"], obs=case["inputs"]["x"])
    sse, dof = 36 * a.rmse_unsystematic() ** 2, a.correlation_test().effective_n - 2
    results = {"r_squared": a.pearson_r2(), "sse": sse, "residual_sd": np.sqrt(sse / dof)}
    check(
        case,
        {
            **a.metrics(["slope", "intercept"]),
            **results,
            "f": a.f_test().statistic,
            "df1": 1,
            "df2": dof,
        },
    )


def test_anscombes_quartet(cases):
    case, results = cases["anscombe"], {}
    for i in "1234":
        x, y = case["inputs"][f"x{i}"], case["inputs"][f"y{i}"]
        own = dict(
            xa.assess(y, obs=x).metrics(["bias", "pearson_r", "pearson_r2", "slope", "intercept"])
        )
        own |= {"mean_y": own["bias"] + np.mean(x), "r_squared": own["pearson_r2"]}
        results |= {f"{name}_{i}": value for name, value in own.items()}
    check(case, results)
