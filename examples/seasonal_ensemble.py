"""Verifying a seasonal ensemble forecast of temperature against a reanalysis.

    python examples/seasonal_ensemble.py forecast.nc reanalysis.nc

Both files hold `tas` on start date, lead, latitude and longitude, the forecast on `member` too, as
SEAS5 and ERA5 do in the sample data of the R package CSTools.
"""

import sys

import matplotlib.pyplot as plt
import xarray as xr

import xassess as xa

if len(sys.argv) != 3:
    sys.exit(__doc__)

pred, obs = (xr.load_dataset(path).tas for path in sys.argv[1:])
raw = xa.assess(pred, obs=obs).ensemble("member")
climatology = xa.climatology(obs, member="member")

skill = raw.bootstrap().skill("crps", climatology)
print("CRPS skill against the other winters: {:.2f} [{:.2f}, {:.2f}]".format(*skill.values))

views = {"as issued": raw, "anomalies": raw.anomalies()}
figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for (name, a), ax in zip(views.items(), axes, strict=True):
    scores = a.summary()
    print(
        f"{name}: spread {scores.spread:.2f} K, RMSE {scores.rmse:.2f} K, ratio "
        f"{scores.spread_skill_ratio:.2f}"
    )
    ranks = a.rank_histogram()
    ax.bar(ranks["rank"], ranks / ranks.sum())
    ax.axhline(1 / ranks.size, color="black", linewidth=1)
    ax.set(title=name, xlabel="rank of the observation", xticks=[1, ranks.size])
axes[0].set_ylabel("share of cases")
figure.savefig("rank_histograms.png", dpi=120)
