"""What a state can ask for: a side of the pair, in one of its forms."""

from typing import Literal, NamedTuple

Predictor = Literal["pred", "baseline"]
#: The forms that the observations have too.
FormOfAnySide = Literal[
    "number",
    # What users' own metrics see: the number, or after `.event` or `.classes` the outcome.
    "value",
    # 1 for yes and 0 for no.
    "event",
    # The number of the class, from 0.
    "class",
    # The event or the class, whichever is scored.
    "outcome",
    # An event is that a level reaches a cut.
    "level",
    "cut",
]
Form = Literal[
    FormOfAnySide,
    # The mean of the observations in each value's group and cell, from an earlier pass.
    "mean",
    # The observations before any modifier, for their annual cycle.
    "unmodified",
    # Each case's score, from its members, probabilities or quantiles.
    "crps",
    "brier",
    "rps",
    "log_loss",
    "variance",
    "expected_square_error",
    "coverage",
    "interval_score",
    # Of the event. A `share` may also be a plain yes or no, and a `score` anything that ranks.
    "probability",
    "share",
    "score",
    "quantile",
    "quantile_level",
    # From where to where the observation ranks among the members.
    "ranks",
    # What a job has beside its sides.
    "weight",
    "run",
]


class Operand(NamedTuple):
    side: Literal["obs", Predictor, None]
    form: Form = "number"
    #: Whether a score takes out the sampling noise of an ensemble.
    fair: bool = False
    #: The share that an interval should hold; None for that of the outer quantiles.
    level: float | None = None


OBS, PRED = Operand("obs"), Operand("pred")
WEIGHT, RUN = Operand(None, "weight"), Operand(None, "run")
