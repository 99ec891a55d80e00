"""Blocks that are dealt by class, and folds in feature space."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import xassess as xa


@pytest.mark.parametrize("seed", range(10))
def test_each_fold_holds_presences(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"site": rng.integers(0, 40, 900)})
    table["x"], table["y"] = 1e4 * (table.site % 8), 1e4 * (table.site // 8)
    table["date"] = pd.Timestamp("2000") + pd.to_timedelta(366 * table.site + 9, "D")
    table["seen"] = table.site.isin(rng.choice(40, 5, replace=False)) & (rng.random(900) < 0.7)
    for splitter in (
        xa.Groups("site", 5, stratify="seen", seed=seed),
        xa.SpaceBlocks(5, size=5e3, stratify="seen", seed=seed),
        xa.TimeBlocks(5, block="YS", stratify="seen", seed=seed),
    ):
        folds = table.assign(fold=splitter.split(table).labels.values)
        assert (folds.groupby("site").fold.nunique() == 1).all()
        assert folds.groupby("fold").seen.any().tolist() == [True] * 5
        assert folds.fold.value_counts().min() > 130


def test_folds_in_feature_space_are_those_of_the_standardised_features():
    rng = np.random.default_rng(0)
    kind = np.arange(200) % 5
    values = 9 * np.c_[np.cos(kind * 1.26), np.sin(kind * 1.26)] + rng.normal(0, 0.2, (200, 2))
    table = pd.DataFrame(values * [1e4, 1], columns=["height", "slope"])
    area = pd.DataFrame(rng.uniform(-15, 15, (2000, 2)) * [1e4, 1], columns=table.columns)

    def as_places(of):
        return ((of - table.mean()) / table.std()).set_axis(["x", "y"], axis=1)

    for in_features, on_map in [
        (xa.Clusters(5, features=list(table)), xa.Clusters(5)),
        (xa.KNNDM(5, area, features=list(table)), xa.KNNDM(5, as_places(area))),
    ]:
        found, expected = in_features.split(table), on_map.split(as_places(table))
        assert adjusted_rand_score(found.labels, expected.labels) == 1
    alike = xa.KNNDM(5, table + rng.normal(0, 0.01, (200, 2)), features=list(table))
    assert "random folds" in alike.split(table).description
