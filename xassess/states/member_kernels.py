"""Kernels on ensembles as (case, member), in which missing members are NaN."""

from typing import Any

import numpy as np

from xassess.compiled import kernel


@kernel
def crps_of_sorted(members: Any, obs: Any, fair: bool) -> Any:
    """With the members in order, NaN last, the sum over all their pairs takes one pass."""
    out = np.empty(len(members))
    for case in range(len(members)):
        x, o, m = members[case], np.float64(obs[case]), members.shape[1]
        while m and np.isnan(x[m - 1]):
            m -= 1
        error = spread = 0.0
        for i in range(m):
            distance = np.float64(x[i]) - o
            error += abs(distance)
            spread += (2 * np.float64(np.int32(i)) + (1 - m)) * distance
        crps = error / m - spread / (m * max(m - fair, 1))
        # Infinity is a value, and NaN would be taken for a gap.
        out[case] = np.inf if m and np.isnan(crps) else crps
    return out


@kernel
def moments_by_case(members: Any) -> Any:
    """The count, mean and sum of squared deviations of each case."""
    out = np.empty((3, len(members)))
    for case in range(len(members)):
        x, n, total, squares = members[case], 0.0, 0.0, 0.0
        for i in range(len(x)):
            n, total = (
                n + (1.0 if x[i] == x[i] else 0.0),
                total + (np.float64(x[i]) if x[i] == x[i] else 0.0),
            )
        for i in range(len(x)):
            squares += (np.float64(x[i]) - total / n) ** 2 if x[i] == x[i] else 0.0
        out[0, case], out[1, case], out[2, case] = n, total / n, squares
    return out


@kernel
def ranks_by_case(members: Any, obs: Any) -> Any:
    """How many members are present, below the observation, and equal to it."""
    out = np.empty((3, len(members)))
    for case in range(len(members)):
        x, o = members[case], obs[case]
        n = below = equal = np.int32(0)
        for i in range(len(x)):
            n, below, equal = (
                np.int32(n + (x[i] == x[i])),
                np.int32(below + (x[i] < o)),
                np.int32(equal + (x[i] == o)),
            )
        out[0, case], out[1, case], out[2, case] = n, below, equal
    return out
