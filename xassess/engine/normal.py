"""A prediction that is the mean of a normal distribution, and each case's score."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.engine.adjustments import as_difference
from xassess.errors import InputError
from xassess.fields import Array, Field, MappedArray, SourceArray
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL, Pair


def _checked(label: str, sd: Array) -> Array:
    if (least := np.fmin.reduce(sd, axis=None)) < 0:
        raise InputError(f"{label} holds {least:g}, but a standard deviation is not negative.")
    return sd


@dataclass(frozen=True)
class Normal:
    sd: Field
    #: The models that it was given for.
    models: pd.Index
    guards: tuple[Any, ...]

    def sd_of(self, labels: xr.Variable | None) -> Field:
        """For the models of these labels."""
        if labels is None or MODEL not in self.sd.sizes:
            return self.sd
        positions = self.models.get_indexer(labels.values.ravel()).reshape(labels.shape)
        return self.sd.take(MODEL, xr.Variable(labels.dims, positions))


def find_normal(pair: Pair, sd: Any) -> Normal:
    side, guards = conform(pair, sd, "sd", may_lack=True)
    field = MappedArray(partial(_checked, side.label), (as_difference(pair, side),))
    return Normal(field, pair.frame.indexes.get(MODEL, pd.Index([])), guards)


NO_SPREAD = SourceArray(np.zeros(()), ())


def crps(obs: Array, mean: Array, sd: Array) -> Array:
    from xassess.statistics.case_kernels import normal_crps

    arrays = np.broadcast_arrays(obs, mean, sd)
    dtype = np.result_type(np.float32, obs, mean)
    flat = (np.array(array, dtype, order="C").ravel() for array in arrays)
    return normal_crps(*flat).reshape(arrays[0].shape)


def crps_between(obs: Array, mean: Array, sd: Array, low: Array, high: Array) -> Array:
    """Of an observation that is clipped already: the whole score, less that of both tails."""
    from scipy.special import ndtr

    def tail(z: Array) -> Array:
        """The integral of Φ² up to z."""
        density, share = np.exp(-z * z / 2) / np.sqrt(2 * np.pi), ndtr(z)
        whole = z * share**2 + 2 * density * share - ndtr(np.sqrt(2) * z) / np.sqrt(np.pi)
        return np.where(z == -np.inf, 0, whole)

    tails = sd * (tail((low - mean) / sd) + tail((mean - high) / sd))
    return np.where(sd == 0, abs(np.clip(mean, low, high) - obs), crps(obs, mean, sd) - tails)


def standardised(obs: Array, mean: Array, sd: Array) -> Array:
    return np.where((sd == 0) & (obs == mean), 0, np.subtract(obs, mean, dtype=np.float64) / sd)


def log_loss(obs: Array, mean: Array, sd: Array) -> Array:
    if not sd.all():
        raise InputError("log_loss has no value where a normal prediction's sd is 0. Use crps.")
    z = np.subtract(obs, mean, dtype=np.float64)
    z = z / sd
    z *= z
    z *= 0.5
    z += np.log(sd * np.sqrt(2 * np.pi), dtype=np.float64)
    return z


def probability(below: bool, mean: Array, cut: Array, sd: Array) -> Array:
    from scipy.special import ndtr

    reaches = np.where((sd == 0) & (mean == cut), 1, ndtr((mean - cut) / sd))
    return 1 - reaches if below else reaches


def quantile(level: float, mean: Array, sd: Array) -> Array:
    from scipy.special import ndtri

    return mean + ndtri(level) * sd


def variance(mean: Array, sd: Array) -> Array:
    return np.square(sd, dtype=np.float64) + 0 * mean
