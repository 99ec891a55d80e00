"""Splitters, which are recipes without data, and the folds that they make."""

from xassess.folds.folds import Folds
from xassess.folds.spatial import SpaceBlocks
from xassess.folds.splitter import Splitter
from xassess.folds.temporal import TimeBlocks

__all__ = ["Folds", "SpaceBlocks", "Splitter", "TimeBlocks"]
