"""How well does an air-quality forecast catch ozone episodes?

    python examples/ozone_episodes.py forecast.nc observations.nc

Both files hold hourly `o3` in µg/m³ on `time` and `station`. Their periods and stations may differ.
"""

import sys

import xarray as xr

import xassess as xa

if len(sys.argv) != 3:
    sys.exit(__doc__)


def daily_peak(path):
    days = xr.load_dataset(path).o3.resample(time="D")
    return days.max(keep_attrs=True).where(days.count() >= 18)


pred, obs = map(daily_peak, sys.argv[1:])
a = xa.assess(pred, obs=obs)
print(a)

names = ["count", "hit_rate", "false_alarm_ratio", "bias_ratio", "accuracy", "pss"]
scores = a.event(">", [100, 120, 140]).metrics(names)
print(f"\nDaily peaks above each threshold\n{scores.to_dataframe().round(2)}")

# A warning level is chosen on every other week and judged on the rest.
odd_week = obs.time.dt.isocalendar().week % 2 == 1
best = xa.assess(pred, obs=obs.where(odd_week)).event(">", 120).best_threshold("pss")
warnings = (pred >= best.threshold).where(pred.notnull())
judged = xa.assess(warnings, obs=(obs > 120).where(obs.notnull() & ~odd_week), units="ignore").pss()
print(f"\nWarning from a forecast of {best.threshold.item():.0f} µg/m³:")
print(f"PSS {best.score.item():.2f} where it was chosen, {judged.item():.2f} on the other weeks")
