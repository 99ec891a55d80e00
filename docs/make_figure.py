"""Draws the README's figure: python docs/make_figure.py

The data are OSTIA monthly means along the equator (Met Office, UK Open Government Licence).
"""

from pathlib import Path

import iris_sample_data
import matplotlib.pyplot as plt
import xarray as xr

import xassess as xa


def draw():
    sst = xr.load_dataset(f"{iris_sample_data.path}/ostia_monthly.nc").surface_temperature
    a = xa.assess(xa.persistence(sst), obs=sst)
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(11, 3.6), width_ratios=[1, 1.8], layout="constrained"
    )
    a.plot.scatter(ax=left).set_title("Last month as the forecast")
    a.plot.map("rmse", baseline=xa.climatology(sst), ax=right)
    right.set_title("Blue: where it beats the climatology")
    return figure


if __name__ == "__main__":
    draw().savefig(Path(__file__).with_name("figure.png"), dpi=90)
