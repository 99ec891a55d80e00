"""Intervals: which units are resampled, the draws, and what follows from them."""
