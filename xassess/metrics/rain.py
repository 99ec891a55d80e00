"""Scores made for precipitation."""

from numbers import Real
from typing import Any, NamedTuple

from xassess.errors import InputError
from xassess.metrics.ensembles import mean_term
from xassess.metrics.metric import POSITIVE, Dims, Family, Metric, Result
from xassess.statistics.terms import Mean
from xassess.statistics.tile import Operand


class SeepsClimate(NamedTuple):
    """The arguments of `seeps`."""

    dry: float | None
    dry_share: Any
    heavy: Any
    by: Any


class RainScores(Family[Result]):
    """Precipitation"""

    def seeps(
        self,
        dim: Dims = None,
        *,
        dry: float | None = None,
        dry_share: Any = None,
        heavy: Any = None,
        by: Any = "time.month",
    ) -> Result:
        """The mean penalty for confusing dry, light and heavy, by how rare each is in that place.

        From 0, the best, upwards; a forecast without skill scores 1. Places whose dry share is
        below 0.1 or above 0.85 are left out. Source: Rodwell and others 2010.
        Also called: stable equitable error in probability space.

        Parameters
        ----------
        dry
            The most that counts as dry, in the data's units. By default it is 0.2 mm.
        dry_share, heavy
            The local share of dry values, and the amount that a third of the wet ones exceed.
            They may lie on `month` and the like, as a climatology does.
        by
            Without those two, the groups in which they are found from the observations. A group
            needs 20 values.

        Examples
        --------
        >>> a = assess([0.0, 2.0, 9.0, 0.0], obs=[0.0, 2.0, 9.0, 2.0])
        >>> float(a.seeps(dry=0.2, dry_share=0.5, heavy=5))
        0.25
        """
        if (dry_share is None) != (heavy is None):
            raise InputError("Give both dry_share= and heavy=, or neither.")
        if dry is not None and not (isinstance(dry, Real) and dry >= 0):
            raise InputError(f"dry= is a number from 0 in the data's units, not {dry!r}.")
        metric = Metric(
            "seeps",
            "stable equitable error in probability space",
            formula=mean_term,
            states=(Mean(Operand("pred", "seeps")),),
            units=0,
            best=0,
            bounds=POSITIVE,
            given={"seeps": SeepsClimate(dry, dry_share, heavy, by)},
            adds=dry_share is not None,
        )
        return self._score(metric, dim)
