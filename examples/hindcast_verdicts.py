"""Where does a decadal hindcast of sea surface temperature beat persistence, lead by lead?

    python examples/hindcast_verdicts.py hindcast.nc reconstruction.nc

The hindcast has `SST` on `init` and `lead` in years, the reconstruction on `time`, both on 2-D
`TLONG` and `TLAT`, as the CESM-DP-LE and FOSI files of the climpred project do.
"""

import sys

import matplotlib.pyplot as plt
import xarray as xr

import xassess as xa

if len(sys.argv) != 3:
    sys.exit(__doc__)

hindcast, observed = (xr.load_dataset(path).SST for path in sys.argv[1:])
# Anomalies per lead remove the model's drift, from the baseline's side too.
a = xa.assess(hindcast, obs=observed).anomalies()
baseline = xa.persistence(observed, steps=hindcast.lead)
result = a.compare("rmse", baseline, dim="init")
print("Share of sea cells with a better hindcast, by lead")
print(
    (result.verdict == 1)
    .where(result.p_value.notnull())
    .mean(["nlat", "nlon"])
    .to_pandas()
    .round(2)
)

shown = result.sel(lead=[1, 2, 3, 5, 7, 10])
panels = shown.difference.plot(
    x="TLONG", y="TLAT", col="lead", col_wrap=3, center=0, size=2.2, aspect=1.5,
    cbar_kwargs={"label": "RMSE less that of persistence (K)"},
)  # fmt: skip
for ax, verdict in zip(panels.axs.flat, shown.verdict, strict=True):
    decided = verdict.values != 0
    ax.plot(shown.TLONG.values[decided], shown.TLAT.values[decided], "k.", markersize=1)
panels.set_axis_labels("longitude (°E)", "latitude (°N)")
plt.suptitle("Dots: a verdict, at a false discovery rate of 5%", y=1.03)
plt.savefig("hindcast_verdicts.png", dpi=120, bbox_inches="tight")
