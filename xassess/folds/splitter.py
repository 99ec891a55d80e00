"""The base of all splitters, and crossing two of them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from xassess.coords.axes import Labelled
from xassess.errors import InputError
from xassess.folds.folds import Folds
from xassess.folds.partition import Partition, untested
from xassess.folds.samples import Samples, numbers_within
from xassess.folds.source import Source

if TYPE_CHECKING:
    from typing_extensions import TypeIs


# The samples, their division, and a few words on what the recipe came to.
Division = tuple[Samples, Partition, str]


class TooFew(InputError):
    """The data cannot fill the folds asked for, but would fill `possible` folds."""

    def __init__(self, message: str, possible: int = 0) -> None:
        super().__init__(message)
        self.possible = possible


@dataclass(frozen=True, repr=False)
class Splitter(ABC):
    """A recipe for folds. It is immutable and holds no data, so one serves any number of them."""

    def split(self, obj: Labelled, target: Hashable | None = None) -> Folds:
        """The folds of a Dataset, DataArray or DataFrame; the same as ``obj.assess.folds(self)``.

        With `target`, only the samples where that variable has a value count as valid.
        """
        return make_folds(self, Source.of(obj, target))

    @abstractmethod
    def _divide(self, source: Source) -> Division: ...

    def _inner(self) -> "Splitter":
        """The recipe of this kind for tuning inside one training part."""
        once: dict[str, Any] = {"repeats": 1} if hasattr(self, "repeats") else {}
        return replace(self, **once)

    def _for_estimators(self) -> "Splitter":
        """This inner recipe as an estimator's own `cv` gets it."""
        return self

    def _testing_all(self) -> "Splitter":
        """The nearest recipe that tests each sample exactly once, as a stack of models needs."""
        return self

    def __repr__(self) -> str:
        given = [
            f"{field.name}={shown}"
            for field in sorted(fields(self), key=lambda field: bool(field.kw_only))
            if (shown := _brief(getattr(self, field.name))) != repr(field.default)
            or field.name == "n_folds"
        ]
        return f"{type(self).__name__}({', '.join(given)})"


def _brief(value: Any) -> str:
    is_data = np.ndim(value) if hasattr(value, "ndim") else hasattr(value, "__geo_interface__")
    is_data = is_data or hasattr(value, "keys")
    return f"<{type(value).__name__}>" if is_data else repr(value)


def divide(splitter: Splitter, source: Source) -> Division:
    """Apply a recipe. A training part may hold too few blocks for it, and then gets fewer folds."""
    try:
        return splitter._divide(source)
    except TooFew as error:
        if not source.nested or not error.possible:
            raise
        fewer: dict[str, Any] = {"n_folds": error.possible}
        return replace(splitter, **fewer)._divide(source)


def make_folds(splitter: Splitter, source: Source) -> Folds:
    samples, partition, outcome = divide(splitter, source)
    if not source.nested and not (train := partition.sizes(samples.valid)[1]).all():
        raise InputError(
            f"{splitter!r} leaves fold {train.argmin() % partition.n_folds} no training data: all "
            "other samples are too close to its test samples. Use a smaller buffer or gap, larger "
            "blocks or another number of folds."
        )
    return Folds(samples, partition, f"{splitter!r}: {outcome}", splitter)


def no_splitter(given: Any, wanted: str) -> InputError:
    """The error for what was given in place of a splitter. `wanted` says what is taken."""
    kind = given if isinstance(given, type) else type(given)
    name = kind.__name__
    if any(base.__module__.startswith("sklearn.") for base in kind.__mro__):
        return InputError(
            f"{wanted}, but this {name} is scikit-learn's, which knows row numbers only. Use "
            "xassess's own: xa.KFold(5, stratify=), xa.Groups(by), xa.HoldOut(), xa.LeaveOneOut(), "
            "xa.TimeBlocks(5) for unshuffled stretches, or xa.Forward(5) for a TimeSeriesSplit."
        )
    if issubclass(kind, Splitter):
        return InputError(f"{wanted}, but this is the class itself. Call it: xa.{name}(...).")
    return InputError(f"{wanted}, not a {name}.")


def inner_recipe(folds: Folds) -> Splitter | None:
    """The recipe for tuning inside these folds. Stored folds have none."""
    return None if folds.splitter is None else folds.splitter._inner()


def require_enough(n_folds: int, available: int, message: str) -> None:
    if available < n_folds:
        raise TooFew(message, available if available > 1 else 0)


def is_count(value: Any) -> "TypeIs[int]":
    # numpy registers its durations as integers.
    return isinstance(value, Integral) and not isinstance(value, bool | np.timedelta64)


def check_count(value: Any, argument: str, least: int) -> None:
    if not is_count(value) or value < least:
        raise InputError(f"{argument}={value!r} must be a whole number, at least {least}.")


@dataclass(frozen=True, repr=False)
class Crossed(Splitter):
    """New places and new times at once: one fold for each pair of a fold of `a` and one of `b`.

    It tests the samples that both test, and trains on those that both train on, so a sample that
    shares only its place or only its time with the test set is unused. Pairs that would test no
    valid sample are dropped.
    """

    a: Splitter
    b: Splitter

    def __post_init__(self) -> None:
        for given in (self.a, self.b):
            if not isinstance(given, Splitter):
                example = "Crossed(Groups('station', 5), TimeBlocks(4))"
                raise no_splitter(given, f"Crossed takes two splitters, as in {example}")

    def _inner(self) -> Splitter:
        return Crossed(self.a._inner(), self.b._inner())

    def _testing_all(self) -> Splitter:
        return Crossed(self.a._testing_all(), self.b._testing_all())

    def _divide(self, source: Source) -> Division:
        (of_a, a, said_a), (of_b, b, said_b) = divide(self.a, source), divide(self.b, source)
        if a.draws is not None or b.draws is not None:
            raise InputError(
                "OutOfBag cannot be crossed. Use KFold or Groups with repeats= and n_folds=."
            )
        repeats = max(len(a.labels), len(b.labels))
        if {len(a.labels), len(b.labels)} - {1, repeats}:
            raise InputError("Give both crossed splitters the same repeats=, or only one of them.")
        # Keys stand for a sample only if they settle both of its folds.
        keys = list(dict.fromkeys(of_a.keys + of_b.keys)) if of_a.keys and of_b.keys else []
        also = [*of_a.frame.data_vars, *of_b.frame.data_vars]
        samples = Samples.of(source, [*of_a.sizes, *of_b.sizes], keys, also)
        in_a, in_b = (numbers_within(part.sizes, samples.sizes) for part in (of_a, of_b))
        first, second = a.labels[:, in_a], b.labels[:, in_b]
        pair = np.where((first < 0) | (second < 0), -1, first * np.int64(b.n_folds) + second)
        pairs = np.setdiff1d(pair[:, samples.valid], [-1])
        if not pairs.size:
            raise InputError(f"{self!r} tests nothing: no valid sample is tested by both.")
        labels, tested = untested(repeats, len(samples)), np.isin(pair, pairs)
        labels[tested] = np.searchsorted(pairs, pair[tested])

        def train(split: int) -> NDArray[np.bool_]:
            repeat, fold = divmod(split, len(pairs))
            i, j = divmod(int(pairs[fold]), b.n_folds)
            by_a = a.train(repeat % len(a.labels) * a.n_folds + i)
            return by_a[in_a] & b.train(repeat % len(b.labels) * b.n_folds + j)[in_b]

        usable = a.usable[in_a] & b.usable[in_b]
        return (
            samples,
            Partition.of_masks(len(pairs), labels, usable, train),
            f"{said_a} by {said_b}",
        )
