"""Rewrite the tables in metrics.md from the metrics' declarations."""

import inspect
import re
from pathlib import Path

import numpy as np

import xassess as xa
from xassess.metrics.catalogue import AllScores

PAGE = Path(__file__).with_name("metrics.md")
START = "<!-- The rest is written by make_metric_table.py. -->\n"
REQUIRED = {"nrmse": {"by": "mean"}, "fss": {"window": 3}, "share_within": {"limit": 1}}


def number(value):
    return "" if value is None else f"{value:.3g}".replace("inf", "∞").replace("-", "−")


def row(name):
    doc = inspect.getdoc(getattr(xa.catalogue, name))
    metric = getattr(xa.catalogue, name)(**REQUIRED.get(name, {}))
    others = re.search(r"Also called: (.*?)\.(?:\n\n|$)", doc, re.S)
    bounds = "any" if np.isinf(metric.bounds).all() else " to ".join(map(number, metric.bounds))
    cells = [
        f"`{name}`",
        doc.splitlines()[0].rstrip("."),
        bounds,
        number(metric.best),
        " ".join(others[1].split()) if others else "",
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def tables():
    lines = []
    for family in AllScores.__bases__:
        names = [name for name in vars(family) if not name.startswith("_")]
        own = [n for n in names if "nother name for" not in getattr(family, n).__doc__]
        lines += [
            "",
            f"### {family.__doc__}",
            "",
            "| Metric | Formula | Range | Best | Also called |",
        ]
        lines += ["|---" * 5 + "|", *map(row, own)]
    return "\n".join(lines) + "\n"


def page():
    return PAGE.read_text("utf-8").split(START)[0] + START + tables()


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
