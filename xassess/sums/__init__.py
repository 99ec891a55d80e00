"""Sums that users keep: making, adding, storing and scoring them."""

from xassess.sums.sums import Sums

__all__ = ["Sums"]
