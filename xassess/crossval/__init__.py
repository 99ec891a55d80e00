"""Fitting models over folds, and what follows from that for new data."""

from xassess.crossval.applicability import applicability
from xassess.crossval.cells import CellRegression
from xassess.crossval.intervals import prediction_intervals
from xassess.crossval.validate import cross_validate

__all__ = ["CellRegression", "applicability", "cross_validate", "prediction_intervals"]
