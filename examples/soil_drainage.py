"""Scoring a map of ordered soil drainage classes on held-out sites.

    python examples/soil_drainage.py berne.csv

The table is `berne` from the R package geoGAM (Nussbaum and others), saved with write.csv.
"""

import sys

import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import xassess as xa

if len(sys.argv) != 2:
    sys.exit(__doc__)

sites = pd.read_csv(sys.argv[1]).copy()  # in one block, or pandas warns of its 238 columns
covariates = sites.loc[:, "timeset":].select_dtypes("number").columns
train = sites[(sites.dataset == "calibration") & sites.dclass.notna()]
forest = RandomForestClassifier(100, random_state=0).fit(train[covariates], train.dclass)
test = sites[sites.dataset == "validation"]
test = test.assign(forest=forest.predict(test[covariates]))

a = xa.assess(test, pred="forest", obs="dclass").classes(labels=["well", "moderate", "poor"])
print(a.confusion().to_pandas())
print(a.metrics(["hit_rate", "precision", "f1"]).to_dataframe().round(2))
scores = a.metrics(["accuracy", "pss", "gerrity", xa.catalogue.hss(weighting="linear")])
print(scores.to_pandas().round(2).to_string())
