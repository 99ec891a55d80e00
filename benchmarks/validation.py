"""Spatial folds, fitting over folds, and applicability."""

import numpy as np
import pandas as pd
import xarray as xr
from harness import Row, run
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.stats import wasserstein_distance
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

import xassess as xa


def plain_knndm(points, area, k):
    """The published steps, one SciPy call each; the smallest W."""
    n, target, found = len(points), KDTree(points).query(area)[0], []
    centred = points - points.mean(axis=0)
    along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    counts = np.unique(np.geomspace(k, n - 2, 100).round().astype(int))
    for cluster in cut_tree(ward(points), counts).T:
        sizes = np.bincount(cluster)
        order = np.argsort(np.bincount(cluster, along) / sizes)
        large, small = order[sizes[order] >= n / k], order[sizes[order] < n / k]
        fold = np.empty(len(sizes), int)
        fold[large] = np.arange(len(large))
        fold[small] = len(large) + np.arange(len(small)) % (k - len(large))
        fold = fold[cluster]
        if len(set(fold)) == k and np.bincount(fold).max() <= n / 2:
            held = [KDTree(points[fold != f]).query(points[fold == f])[0] for f in range(k)]
            found.append(wasserstein_distance(np.concatenate(held), target))
    return min(found)


def knndm(rng):
    points = rng.uniform(0, 1e5, (40, 2))[np.arange(4000) % 40] + rng.normal(0, 1500, (4000, 2))
    area = np.stack(np.meshgrid(*[np.linspace(0, 1e5, 32)] * 2), -1).reshape(-1, 2)
    table, cells = (pd.DataFrame(own, columns=["x", "y"]) for own in (points, area))
    return Row(
        "kNNDM, 4,000 points, 10 folds",
        lambda: xa.KNNDM(10, cells).split(table).distances(cells).w,
        {"plain SciPy": lambda: plain_knndm(points, area, 10)},
    )


def forest(rng, n):
    X = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("f")
    ds = X.assign(z=np.sin(X.f0) + X.f1 * X.f2 + rng.normal(size=n)).to_xarray()
    model = RandomForestRegressor(50, max_features=3, random_state=0)
    folds, z = ds.assess.folds(xa.KFold(5)), ds.z.values
    options = {"target": "z", "features": list(X), "folds": folds, "progress": False}
    splits = list(folds.to_sklearn())
    return Row(
        f"a forest, {n:,} rows, 5 folds",
        lambda: ds.assess.cross_validate(model, **options).pred,
        {"cross_val_predict": lambda: cross_val_predict(model, X, z, cv=splits, n_jobs=-1)},
        target=1,
    )


def cells(rng):
    values = rng.normal(size=(4, 120, 10_000))
    ds = xr.Dataset({name: (("time", "cell"), v) for name, v in zip("abcz", values, strict=True)})
    folds = ds.assess.folds(xa.TimeBlocks(5))
    splits = list(folds.to_sklearn())

    def loop():
        pred = np.empty_like(values[3])
        for cell in range(pred.shape[1]):
            X, z = values[:3, :, cell].T, values[3, :, cell]
            for train, test in splits:
                pred[test, cell] = LinearRegression().fit(X[train], z[train]).predict(X[test])
        return pred

    options = {"target": "z", "features": ["a", "b", "c"], "folds": folds}
    return Row(
        "CellRegression, 10,000 cells, 120 steps, 5 folds",
        lambda: ds.assess.cross_validate(xa.CellRegression(), **options).pred,
        {"a loop of LinearRegression": loop},
        target=100,
    )


def applicability(rng):
    names, known, asked = list("abcde"), rng.normal(size=(1000, 5)), rng.normal(size=(10**6, 5))
    known = (known - known.mean(axis=0)) / known.std(axis=0, ddof=1)
    train, mean = pd.DataFrame(known, columns=names), pdist(known).mean()
    new = xr.Dataset({n: (("y", "x"), asked[:, i].reshape(1000, -1)) for i, n in enumerate(names)})
    return Row(
        "applicability, a million cells, 5 features",
        lambda: xa.applicability(train, new, features=names).dissimilarity.values.ravel(),
        {"the KD-tree query alone": lambda: KDTree(known).query(asked, workers=-1)[0] / mean},
        target=0.8,
    )


def rows():
    rng = np.random.default_rng(0)
    return [knndm(rng), forest(rng, 500), forest(rng, 10_000), cells(rng), applicability(rng)]


if __name__ == "__main__":
    run(rows())
