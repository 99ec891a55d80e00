"""Splitters, which are recipes without data, and the folds that they make."""

from xassess.folds.autocorrelation import variogram
from xassess.folds.crossed import Crossed
from xassess.folds.folds import Folds
from xassess.folds.grouped import Groups, LeaveOneOut
from xassess.folds.matched import KNNDM, NNDM
from xassess.folds.random import HoldOut, KFold, OutOfBag
from xassess.folds.spatial import Clusters, SpaceBlocks
from xassess.folds.splitter import Splitter
from xassess.folds.temporal import Forward, TimeBlocks
from xassess.folds.thiessen import thiessen_weights

__all__ = [
    "KNNDM",
    "NNDM",
    "Clusters",
    "Crossed",
    "Folds",
    "Forward",
    "Groups",
    "HoldOut",
    "KFold",
    "LeaveOneOut",
    "OutOfBag",
    "SpaceBlocks",
    "Splitter",
    "TimeBlocks",
    "thiessen_weights",
    "variogram",
]
