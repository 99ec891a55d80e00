"""Landslide susceptibility by logistic regression, with random and with k-means folds.

    python landslides.py lsl.csv

The data are 350 points in southern Ecuador (Muenchow, Brenning and Richter, 2012), from the R
package spDataLarge: `write.csv(spDataLarge::lsl, "lsl.csv", row.names = FALSE)`.
"Geocomputation with R" publishes a mean AUC per fold of 0.81 and 0.77 for this design.
"""

import argparse

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xassess as xa

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="lsl.csv")
parser.add_argument("--repeats", type=int, default=100)
args = parser.parse_args()

cv = xa.cross_validate(
    pd.read_csv(args.path),
    make_pipeline(StandardScaler(), LogisticRegression(C=1e6)),
    target="lslpts",
    features=["slope", "cplan", "cprof", "elev", "log10_carea"],
    folds={
        "random": xa.KFold(5, repeats=args.repeats),
        "k-means": xa.Clusters(5, repeats=args.repeats),
    },
)
a = xa.assess(cv.probability.sel(label=True, drop=True), obs=cv.obs)
table = {
    "mean AUC per fold": a.groupby(cv.fold).auc().mean(["repeat", "fold"]).to_pandas(),
    "pooled AUC": a.auc().mean("repeat").to_pandas(),
}
print(pd.DataFrame(table).round(3))
