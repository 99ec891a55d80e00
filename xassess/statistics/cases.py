"""What one case scores, from its members or probabilities, which run along a first axis."""

from math import prod

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.statistics.rows import SHORT_ROW, Spacing, as_native, flat_memory


def _by_case(members: Array, *others: Array) -> tuple[tuple[int, ...], list[Array]]:
    """The cases' shape, then the members as (member, row, case) and the others as (case,)."""
    shape = np.broadcast_shapes(members.shape[1:], *(other.shape for other in others))
    members = np.broadcast_to(as_native(members), (len(members), *shape))
    # The longest rows that need no copy, unless those are short.
    axes = [axis for axis, n in enumerate(members.shape) if axis and n > 1]
    while Spacing.of(members).along(axes, members.shape) is None:
        axes = axes[1:]
    length = prod(members.shape[axis] for axis in axes)
    members = members.reshape(len(members), -1, length if length >= SHORT_ROW else prod(shape))
    return shape, [members, *(np.broadcast_to(other, shape).ravel() for other in others)]


def with_members(ndim: int, values: Array) -> Array:
    """A single prediction is an ensemble of one."""
    return values if values.ndim > ndim else values[None]


def member_moments(members: Array) -> Array:
    from xassess.statistics import member_kernels as kernels

    shape, (by_case,) = _by_case(members)
    return kernels.moments(kernels.members_of(by_case), kernels.block_for(by_case)).reshape(
        3, *shape
    )


def member_mean(moments: Array) -> Array:
    return moments[1]


def member_variance(moments: Array) -> Array:
    return moments[2]


def expected_square_error(moments: Array) -> Array:
    """Of the mean, if the observation were one more member."""
    return member_variance(moments) * (1 + 1 / moments[0])


def fair_square_error(obs: Array, moments: Array) -> Array:
    """Of the mean, less what the sampling of the members adds to it. A single one adds nothing."""
    noise = np.where(moments[0] > 1, member_variance(moments) / moments[0], 0)
    return np.subtract(member_mean(moments), obs, dtype=np.float64) ** 2 - noise


def departures(values: Array, means: Array) -> Array:
    """values − means in float64. NumPy takes three times as long, since it converts each first."""
    from xassess.statistics.member_kernels import subtract

    shape = np.broadcast_shapes(values.shape, means.shape)
    values, means = np.broadcast_to(as_native(values), shape), as_native(means)
    order = np.argsort([-abs(stride) or -np.inf for stride in values.strides], kind="stable")
    values, means = (
        values.transpose(order),
        means[(None,) * (len(shape) - means.ndim)].transpose(order),
    )
    # The means are the same along some adjoining axes, such as that of the members.
    varies = [n > 1 or size == 1 for n, size in zip(means.shape, values.shape, strict=True)]
    first = 0 if all(varies) else varies.index(False)
    last = first + [*(n > 1 for n in means.shape[first:]), True].index(True)
    sizes = values.shape[:first], values.shape[first:last], values.shape[last:]
    means = np.broadcast_to(means, (*sizes[0], *(1,) * (last - first), *sizes[2]))
    out = np.empty(tuple(map(prod, sizes)))
    flat = [flat_memory(np.ascontiguousarray(array))[0] for array in (values, means)]
    subtract(flat[0], flat[1], out)
    return out.reshape(values.shape).transpose(np.argsort(order))


def squared_lengths(*components: Array) -> Array:
    """Of the observed vector, the predicted one and the error, from obs and pred of each part."""
    from xassess.statistics import member_kernels as kernels

    dtype = np.result_type(np.float32, *components)
    arrays = np.broadcast_arrays(*components)
    flat = tuple(flat_memory(np.ascontiguousarray(array, dtype))[0] for array in arrays)
    return kernels.squared_lengths(flat).reshape(3, *arrays[0].shape)


def crps(fair: bool, obs: Array, members: Array) -> Array:
    from xassess.statistics import member_kernels as kernels

    shape, (by_case, flat) = _by_case(with_members(obs.ndim, members), obs)
    blocks = kernels.block_for(by_case), kernels.block_to_sort(by_case)
    network = kernels.sorting_network(len(by_case))
    return kernels.crps(
        kernels.members_of(by_case), as_native(flat), fair, *blocks, network
    ).reshape(shape)


def _of_vectors(*parts: Array) -> tuple[tuple[int, ...], Array, Array]:
    """The cases' shape, obs as (component, case) and the members as (component, member, case)."""
    observed, predicted = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    predicted = tuple(with_members(observed[0].ndim, part) for part in predicted)
    shape = np.broadcast_shapes(*(p.shape for p in observed), *(p.shape[1:] for p in predicted))
    dtype = np.result_type(np.float32, *parts)
    obs = np.empty((len(observed), *shape), dtype)
    members = np.empty((len(observed), len(predicted[0]), *shape), dtype)
    for k in range(len(observed)):
        obs[k], members[k] = observed[k], predicted[k]
    return shape, obs.reshape(len(obs), -1), members.reshape(*members.shape[:2], -1)


def energy_score(fair: bool, *parts: Array) -> Array:
    """From each observed component, then each predicted one."""
    from xassess.statistics.case_kernels import energy_scores

    shape, obs, members = _of_vectors(*parts)
    return energy_scores(obs, members, fair).reshape(shape)


def variogram_score(order: float, *parts: Array) -> Array:
    from xassess.statistics.case_kernels import variogram_scores

    shape, obs, members = _of_vectors(*parts)
    return variogram_scores(obs, members, order).reshape(shape)


def crps_of_quantiles(levels: Array, obs: Array, quantiles: Array) -> Array:
    from xassess.statistics.case_kernels import quantile_crps

    shape, (by_case, flat) = _by_case(with_members(obs.ndim, quantiles), obs)
    return quantile_crps(levels, as_native(flat), by_case).reshape(shape)


def _reaching(members: Array, *cuts: Array) -> Array:
    """How many members are present, then how many reach each cut."""
    from xassess.statistics import member_kernels as kernels

    shape, (by_case, *flat) = _by_case(with_members(cuts[0].ndim, members), *cuts)
    rows = np.full((1 + len(cuts), prod(shape)), -np.inf, np.result_type(np.float32, *cuts))
    rows[1:] = flat
    return kernels.reaching(kernels.members_of(by_case), rows, kernels.block_for(by_case)).reshape(
        -1, *shape
    )


def counts_between(members: Array, cuts: Array) -> Array:
    """How many members are below, between and above the cuts; none if a cut is NaN."""
    counts = _reaching(members, *cuts)
    for k in range(len(cuts)):
        counts[k] -= counts[k + 1]
    return counts * ~np.isnan(cuts).any(axis=0) if np.isnan(cuts).any() else counts


def event_counts(below: bool, levels: Array, cut: Array) -> Array:
    """How many members say no, and how many yes."""
    counts = counts_between(levels, cut[None])
    return counts[::-1] if below else counts


def rank_range(obs: Array, members: Array) -> Array:
    """From where to where, between 0 and 1, the observation ranks among the members present."""
    obs = obs.astype(np.result_type(obs.dtype, members.dtype, np.float32))
    n, from_obs, above = _reaching(members, obs, np.nextafter(obs, obs.dtype.type(np.inf)))
    return np.stack([n - from_obs, n - above + 1]) / np.where(n > 0, n + 1, np.nan)


def class_counts(n_classes: int, like: Array, numbers: Array) -> Array:
    """How many members are in each class."""
    cuts = np.arange(1, n_classes, dtype=np.float32).reshape(-1, *like.shape)
    return counts_between(numbers, cuts) if len(cuts) else _reaching(numbers, like)[:1]


def require_probabilities(label: str, values: Array) -> Array:
    # Float32 probabilities may add up to a little over 1.
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if least < -1e-6 or most > 1 + 1e-6:
        raise InputError(
            f"{label} holds {least if least < 0 else most:g}, but a probability lies from 0 to 1. "
            "If it is in percent, divide it by 100."
        )
    return np.clip(values, 0, 1) if least < 0 or most > 1 else values


def require_whole(label: str, shares: Array) -> Array:
    totals = require_probabilities(label, shares).sum(axis=0)
    # Rounding to whole percents can move each share by 0.005.
    if (wrong := abs(totals - 1) > 0.005 * len(shares) + 1e-6).any():
        raise InputError(
            f"The probabilities of the classes in {label} add up to {totals[wrong][0]:g}, not 1."
        )
    return shares


def _noise(shares: Array, counts: Array | None) -> Array | float:
    """What a finite ensemble's sampling adds to the squared errors of its shares, on average."""
    return 0.0 if counts is None else shares * (1 - shares) / np.maximum(counts.sum(axis=0) - 1, 1)


def shares_of(counts: Array) -> Array:
    return counts / counts.sum(axis=0, dtype=counts.dtype)


def _outcomes(obs: Array, shares: Array) -> Array:
    return obs == np.arange(len(shares)).reshape(-1, *(1,) * obs.ndim)


def brier(obs: Array, shares: Array, counts: Array | None = None) -> Array:
    """Summed over classes. With `counts` of members, it is the fair form."""
    return ((shares.astype(np.float64) - _outcomes(obs, shares)) ** 2 - _noise(shares, counts)).sum(
        axis=0
    )


def brier_of_event(obs: Array, share: Array, counts: Array | None = None) -> Array:
    return np.subtract(share, obs, dtype=np.float64) ** 2 - _noise(share, counts)


def rps(obs: Array, shares: Array, counts: Array | None = None) -> Array:
    cumulative = shares.cumsum(axis=0, dtype=np.float64)[:-1]
    reached = obs <= np.arange(len(cumulative)).reshape(-1, *(1,) * obs.ndim)
    return ((cumulative - reached) ** 2 - _noise(cumulative, counts)).sum(axis=0) + 0 * shares[-1]


def log_loss(obs: Array, shares: Array) -> Array:
    return -np.log((shares * _outcomes(obs, shares)).sum(axis=0, dtype=np.float64))


def interval_score(low: float, high: float, obs: Array, lower: Array, upper: Array) -> Array:
    """Of the quantiles at the levels `low` and `high`."""
    from xassess.statistics.member_kernels import interval_scores

    arrays = np.broadcast_arrays(*map(as_native, (obs, lower, upper)))
    scores = interval_scores(low, high, *(array.flatten() for array in arrays))
    return scores.reshape(arrays[0].shape)
