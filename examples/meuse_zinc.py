"""Zinc in the topsoil of the Meuse floodplain: from 155 samples to a map with 90% limits.

The data are those of Rikken and van Rijn (1993), as the R package sp distributes them.

python examples/meuse_zinc.py folder/with/meuse.csv/and/meuse_grid.csv
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import xassess as xa

folder = Path(sys.argv[1])
samples = pd.read_csv(folder / "meuse.csv")[["x", "y", "zinc"]]
cells = pd.read_csv(folder / "meuse_grid.csv", index_col=["y", "x"])
raster = cells[["dist", "soil", "ffreq"]].to_xarray().assign_attrs(crs="EPSG:28992")

fitted = xa.fit(
    samples,
    RandomForestRegressor(30),
    target="zinc",
    features=raster,
    folds=xa.KNNDM(5, raster),
    tune={"min_samples_leaf": [2, 8]},
)
print(fitted, fitted.cv.assess.metrics(["rmse", "r2", "morans_i"]).to_pandas(), sep="\n")

found = fitted.predict(raster, level=0.9)
zinc = found[["lower", "pred", "upper"]].to_dataarray("zinc", name="mg/kg")
zinc.plot(col="zinc", vmin=0, subplot_kws={"aspect": 1, "xticks": [], "yticks": []})
plt.savefig("meuse_zinc.png")
