"""Which fits a cross-validation needs, and making them as dask tasks."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from xassess.crossval.learners import (
    Estimator,
    Inputs,
    Learner,
    Parameters,
    Part,
    Prediction,
    Scorer,
    pooled_score,
    reporting,
)
from xassess.crossval.strategy import ALL, NO_INNER_FOLD, InnerFolds, Strategy
from xassess.errors import InputError
from xassess.folds.partition import Numbers, RowSplits
from xassess.threads import current_client

if TYPE_CHECKING:
    from distributed import Client, Future


Job = TypeVar("Job")
Result = TypeVar("Result")
# Beyond this many tasks, scheduling costs more than the evener load saves.
_MAX_TASKS = 1_000
_QUIET_SECONDS = 3
_MAX_LOSSES = 3
MAX_FITS = 2_000_000


class Runner:
    """Calls ``func(shared, job)`` for many jobs on dask's current scheduler."""

    def __init__(self, shared: Any, progress: bool) -> None:
        self._client, self._progress = current_client(), progress
        self._shared = _Opaque(shared)
        self._sent: Future | None = None

    def map(
        self, func: Callable[[Any, Job], Result], jobs: Sequence[Job], title: str
    ) -> list[Result]:
        if not jobs:
            return []
        size = -(-len(jobs) // _MAX_TASKS)
        batches = [_Opaque(jobs[start : start + size]) for start in range(0, len(jobs), size)]
        bar = {
            "desc": title,
            "delay": _QUIET_SECONDS,
            "leave": False,
            "disable": not self._progress,
        }
        if self._client is None:
            results = self._locally(func, batches, bar)
        else:
            with _leaving_the_workers_thread():
                results = self._on_cluster(self._client, func, batches, bar)
        return [result for batch in results for result in batch]

    def _locally(
        self, func: Callable[..., Result], batches: list["_Opaque"], bar: dict[str, Any]
    ) -> Sequence[list[Result]]:
        import dask
        from tqdm.dask import TqdmCallback

        shared = dask.delayed(_itself, pure=False)(self._shared)
        tasks = [dask.delayed(_batch, pure=False)(func, shared, batch) for batch in batches]
        # Estimators that swap the warning filters in several threads can leave them changed.
        with warnings.catch_warnings(), TqdmCallback(**bar):
            return dask.compute(*tasks)

    def _on_cluster(
        self,
        client: "Client",
        func: Callable[..., Result],
        batches: list["_Opaque"],
        bar: dict[str, Any],
    ) -> Sequence[list[Result]]:
        from distributed import as_completed
        from tqdm.auto import tqdm

        results: dict[int, list[Result]] = {}
        with tqdm(total=len(batches), **bar) as progress:
            for losses in count():
                if self._sent is None:
                    self._sent = client.scatter(self._shared, hash=False)
                futures = {
                    client.submit(_batch, func, self._sent, batch, pure=False): i
                    for i, batch in enumerate(batches)
                    if i not in results
                }
                try:
                    for future in as_completed(futures):
                        results[futures[future]] = future.result()  # a failed fit raises at once
                        progress.update()
                    break
                except CancelledError:
                    # Scattered data are lost with the worker that holds them, so send them again.
                    if losses == _MAX_LOSSES:
                        raise
                    self._sent = None
                finally:
                    client.cancel(list(futures))
        return [results[i] for i in range(len(batches))]


class _Opaque:
    """Keeps dask from searching a value for tasks, and from hashing it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _itself(wrapped: _Opaque) -> _Opaque:
    return wrapped


def _batch(func: Callable[..., Result], shared: _Opaque, jobs: _Opaque) -> list[Result]:
    return [func(shared.value, job) for job in jobs.value]


def _leaving_the_workers_thread() -> AbstractContextManager[Any]:
    """A task that waits for other tasks must make room for them."""
    import distributed

    try:
        distributed.get_worker()
    except ValueError:  # this is no task
        return nullcontext()
    return distributed.worker_client()


class Fit(NamedTuple):
    model: Hashable
    strategy: Hashable
    split: int


class Outcome(NamedTuple):
    rows: Numbers
    prediction: Prediction
    #: The fitted estimator, where it is kept.
    model: Any
    parameters: Parameters
    inner_score: float


@dataclass(frozen=True, eq=False)
class Work:
    """All that the tasks share."""

    inputs: Inputs
    learners: Mapping[Hashable, Learner]
    strategies: Mapping[Hashable, Strategy]
    scorer: Scorer | None
    #: By strategy, if an estimator has folds of its own. Tasks make those as they are asked for.
    inner: Mapping[Hashable, InnerFolds]
    #: Whether the fit to all rows gives its estimator, in place of predictions.
    keeps_model: bool

    def describe(self, fit: Fit) -> str:
        model = "The model" if fit.model is None else f"Model {fit.model!r}"
        strategy = "" if fit.strategy is None else f" of strategy {fit.strategy!r}"
        return f"{model} on {self.strategies[fit.strategy].name_of(fit.split)}{strategy}"


def run_fits(
    work: Work,
    fits: list[Fit],
    candidates: Mapping[Hashable, list[Parameters]],
    dividers: Mapping[Hashable, InnerFolds],
    progress: bool,
) -> dict[Fit, Outcome]:
    """Tune inside each training part, then fit on the whole part and predict its test rows."""
    tuned = [fit for fit in fits if fit.model in candidates]
    inner: dict[tuple[Hashable, int], Strategy] = {}
    _require_few(len(fits), "Use fewer folds= or repeats=.")
    for fit in tuned:
        if fit[1:] not in inner:
            inner[fit[1:]] = nested = _inner(work, fit, dividers[fit.strategy])
            # Estimate the total from the first inner folds, to refuse a huge search early.
            searches = sum(len(candidates[f.model]) for f in tuned) if len(inner) == 1 else 0
            _require_few(
                searches * len(nested.samples.partition),
                "Give inner= with few folds, such as KFold(5), or fewer values in tune=.",
            )
    runner = Runner(work, progress)
    trials = [
        (fit, inner[fit[1:]].sizes, inner[fit[1:]].samples, parameters)
        for fit in tuned
        for parameters in candidates[fit.model]
    ]
    scores = iter(runner.map(_try, trials, "tuning"))
    best: dict[Fit, tuple[Parameters, float]] = dict.fromkeys(fits, ({}, np.nan))
    for fit in tuned:
        found = np.array([next(scores) for _ in candidates[fit.model]])
        if np.isnan(found).all():
            raise InputError(
                f"{work.describe(fit)} has no inner score for any candidate. Check that it "
                "predicts values, or use another scoring=."
            )
        best[fit] = candidates[fit.model][np.nanargmax(found)], np.nanmax(found)
    results = runner.map(_predict, [(fit, best[fit][0]) for fit in fits], "fitting")
    return {fit: Outcome(*made, *best[fit]) for fit, made in zip(fits, results, strict=True)}


def _require_few(n_fits: int, advice: str) -> None:
    if n_fits > MAX_FITS:
        raise InputError(f"This needs {n_fits:,} fits, and may need {MAX_FITS:,}. {advice}")


def _inner(work: Work, fit: Fit, divider: InnerFolds) -> Strategy:
    try:
        return divider.of(divider.outer.at(fit.split)[0])
    except InputError as error:
        raise InputError(f"{work.describe(fit)}: {error}") from error


def _try(work: Work, trial: tuple[Fit, dict[Hashable, int], RowSplits, Parameters]) -> float:
    fit, sizes, samples, parameters = trial
    outer, learner, inputs = work.strategies[fit.strategy], work.learners[fit.model], work.inputs
    # The inner folds only ever index into the outer training rows.
    rows = outer.at(fit.split)[0]
    splits = samples.take(inputs.target.positions(sizes)[rows])
    dims, tested, parts = (*outer.sizes, *sizes), [], []
    for number, (train, test) in enumerate(splits):
        if train.size:
            tested.append(np.unique(rows[test]))
            what = f"{work.describe(fit)}, inner fold {number} with {parameters},"
            with reporting(what, learner, inputs):
                part = Part(rows[train], tested[-1], dims, work.inner.get(fit.strategy))
                parts.append(learner.predict(inputs, parameters, part))
    if not parts:
        raise InputError(f"{work.describe(fit)} {NO_INNER_FOLD}")
    with reporting(f"{work.describe(fit)} was tuned, but scoring=", learner, inputs):
        return pooled_score(work.scorer, inputs, np.concatenate(tested), parts)


def _predict(work: Work, job: tuple[Fit, Parameters]) -> tuple[Numbers, Prediction, Any]:
    fit, parameters = job
    strategy, learner = work.strategies[fit.strategy], work.learners[fit.model]
    train, test = strategy.at(fit.split)
    if not train.size:
        raise InputError(
            f"{work.describe(fit)} has no training row with a target. Pass the splitter itself as "
            "folds=, so that the folds are built on the target."
        )
    part = Part(train, test, tuple(strategy.sizes), work.inner.get(fit.strategy))
    with reporting(work.describe(fit), learner, work.inputs):
        if fit.split == ALL and work.keeps_model and isinstance(learner, Estimator):
            return test[:0], Prediction(np.empty(0)), learner.fit(work.inputs, parameters, part)
        return test, learner.predict(work.inputs, parameters, part), None
