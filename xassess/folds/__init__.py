"""Splitters, which are recipes without data, and the folds that they make."""

from xassess.folds.areas import thiessen_weights
from xassess.folds.folds import Folds
from xassess.folds.grouped import Groups, LeaveOneOut
from xassess.folds.matched import KNNDM, NNDM
from xassess.folds.random import HoldOut, KFold, OutOfBag
from xassess.folds.spatial import Clusters, SpaceBlocks, variogram
from xassess.folds.splitter import Crossed, Splitter
from xassess.folds.temporal import Forward, TimeBlocks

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
