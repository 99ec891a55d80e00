"""Draws the first table of performance.md: python docs/make_speed_chart.py"""

from pathlib import Path
from textwrap import shorten

import matplotlib.pyplot as plt

PAGE = Path(__file__).with_name("performance.md")


def draw():
    section = PAGE.read_text("utf-8").split("## Whole jobs")[1].split("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")]
    rows = sorted(rows[1:], key=lambda row: float(row[3]))
    jobs = [shorten(row[0], 62, placeholder=" …") for row in rows]
    figure, ax = plt.subplots(figsize=(9, 6), layout="constrained")
    ax.axvline(1, color="black", linewidth=1)
    for column, marker, label in ((3, "o", "usual size"), (6, "x", "ten times that")):
        ax.plot([float(row[column]) for row in rows], jobs, marker, label=label)
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
    ax.set_xlabel("times faster than by hand")
    ax.grid(axis="y", color="0.9")
    ax.legend(loc="lower right")
    return figure


if __name__ == "__main__":
    draw().savefig(PAGE.with_name("whole_jobs.png"), dpi=100)
