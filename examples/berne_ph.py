"""How well does a forest map topsoil pH? Random, block and kNNDM folds answer differently.

    python berne_ph.py berne.csv

The data are 1,052 soil sites near Berne (Nussbaum and others), from the R package geoGAM:
`write.csv(geoGAM::berne, "berne.csv", row.names = FALSE)`.
"""

import argparse

import pandas as pd
import shapely
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import xassess as xa

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="berne.csv")
sites = pd.read_csv(parser.parse_args().path)
features = list(sites.loc[:, "timeset":])
ds = sites.to_xarray()

# The file has no outline of the mapped land, so the sites' hull stands in for it.
area = shapely.multipoints(sites[["x", "y"]]).convex_hull
recipes = {
    "random": xa.KFold(5),
    "blocks": xa.SpaceBlocks(5, size="8 km"),
    "kNNDM": xa.KNNDM(5, area),
}
folds = {name: ds.assess.folds(recipe, target="ph.0.10") for name, recipe in recipes.items()}

encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
model = make_pipeline(
    make_column_transformer(
        (encoder, make_column_selector(dtype_exclude="number")), remainder="passthrough"
    ),
    RandomForestRegressor(50, max_features="sqrt", min_samples_leaf=3, random_state=0),
)
cv = ds.assess.cross_validate(model, target="ph.0.10", features=features, folds=folds)

table = cv.assess.metrics(["bias", "rmse", "r2"]).to_pandas()
table["W (m)"] = [own.distances(area).w.item() for own in folds.values()]
print(table.round(2))
print("\nThe folds with the smallest W are those most like predicting the whole area.")
