"""What remains of a seasonal hindcast's skill once its bias and the trend are taken out.

    python examples/corrected_hindcast.py forecast.nc reanalysis.nc

The files are those of seasonal_ensemble.py.
"""

import sys

import pandas as pd
import xarray as xr

import xassess as xa

if len(sys.argv) != 3:
    sys.exit(__doc__)

pred, obs = (xr.load_dataset(path).tas for path in sys.argv[1:])
raw = xa.assess(pred, obs=obs).ensemble("member")
climatology = xa.climatology(obs, member="member")

views = {"as issued": raw, "debiased": raw.debiased(), "also detrended": raw.debiased().detrended()}
table = pd.DataFrame(
    {
        name: {
            "bias (K)": float(a.bias()),
            "RMSE (K)": float(a.rmse()),
            "CRPS skill": float(a.skill("crps", climatology)),
        }
        for name, a in views.items()
    }
)
print(table.round(2))

# Anomalies have no bias to correct.
for name, a in {"as issued": raw, "detrended": raw.detrended()}.items():
    print(f"anomaly correlation, {name}: {float(a.anomalies().pearson_r()):.2f}")
