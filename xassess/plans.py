"""A plan for each variable of Datasets or trees, and putting their results together."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import xarray as xr

from xassess.bootstrap.comparison import score_tests
from xassess.bootstrap.results import score_with_intervals
from xassess.bootstrap.settings import Bootstrap
from xassess.bootstrap.statements import with_cautions
from xassess.coords.inputs import Predictions, UserData
from xassess.engine.plan import Plan, as_names
from xassess.engine.results import score
from xassess.errors import InputError, examples
from xassess.metrics.metric import Dims, Metric
from xassess.pairing.models import pair_models
from xassess.pairing.options import Options, PairingOptions
from xassess.pairing.pair import Sides
from xassess.pairing.variables import Variables, find_sides

Work = Callable[[Plan], xr.Dataset]


class InNode(NamedTuple):
    """A variable in one node of a DataTree."""

    path: str
    name: Hashable

    def __str__(self) -> str:
        return f"{self.path.rstrip('/')}/{self.name}"


def _merged(results: Iterable[xr.Dataset]) -> xr.Dataset:
    return xr.merge(results, compat="override", join="outer", combine_attrs="override")


def _kind_of(metric: Metric) -> tuple[str | None, bool]:
    """Metrics of one kind are scored together: the dim that they span, and whether they test r."""
    return metric.spans, metric.of_correlation is not None


def _nodes(given: xr.DataTree) -> dict[str, xr.Dataset]:
    return {
        f"/{path}".removesuffix("."): node.to_dataset()
        for path, node in given.subtree_with_keys
        if node.data_vars
    }


def _in_trees(
    data: Predictions | None, pred: Predictions | None, obs: UserData | None
) -> Variables:
    """The variables of each node that all trees have. Whatever is no tree serves every node."""
    models = dict(data) if isinstance(data, dict) else {None: data}
    given = {**models, "__obs__": obs}
    trees = {label: _nodes(tree) for label, tree in given.items() if isinstance(tree, xr.DataTree)}
    paths = list(dict.fromkeys(path for nodes in trees.values() for path in nodes))
    shared = [path for path in paths if all(path in nodes for nodes in trees.values())]
    if not shared:
        raise InputError(
            f"The trees have no node with data in common among {examples(paths, 8)}. Give their "
            "nodes the same paths, or pass one node of each, as in tree['name'].dataset."
        )
    sides: dict[Hashable, Sides] = {}
    left_out: dict[Hashable, str] = {
        path: "a side lacks it" for path in paths if path not in shared
    }
    for path in shared:
        *preds, observed = (trees[k][path] if k in trees else item for k, item in given.items())
        found = find_sides(
            preds[0] if None in models else dict(zip(models, preds, strict=True)), pred, observed
        )
        sides |= {InNode(path, name): item for name, item in found.sides.items()}
        left_out |= {InNode(path, name): reason for name, reason in found.left_out.items()}
    return Variables(sides, found.as_datasets, left_out)


def _is_static(sides: Sides) -> bool:
    return not sides.obs.has_time or not any(pred.has_time for pred in sides.preds.values())


def _is_read_from_files(sides: Sides) -> bool:
    """Whether the only lazy arrays are those of files opened without chunks."""
    each = [sides.obs, *sides.preds.values()]
    is_chunked = any(side.field.is_lazy and not side.is_in_file for side in each)
    return any(side.is_in_file for side in each) and not is_chunked


@dataclass(frozen=True)
class Plans:
    """One plan per scored variable, and what applies to them all."""

    by_variable: Mapping[Hashable, Plan]
    as_datasets: bool
    bootstrap: Bootstrap | None = None
    #: The variables that are not scored, each with the reason.
    left_out: Mapping[Hashable, str] = field(default_factory=dict)
    #: Fields such as a land mask, beside variables that change with time.
    static: frozenset[Hashable] = frozenset()

    @classmethod
    def of(
        cls,
        data: Predictions | None,
        pred: Predictions | None,
        obs: UserData | None,
        options: PairingOptions,
    ) -> "Plans":
        settings = Options.of(options)
        given = [obs, *(data.values() if isinstance(data, dict) else [data])]
        has_trees = any(isinstance(item, xr.DataTree) for item in given)
        sides, as_datasets, left_out = (_in_trees if has_trees else find_sides)(data, pred, obs)
        static = frozenset(name for name in sides if len(sides) > 1 and _is_static(sides[name]))
        static = static if len(static) < len(sides) else frozenset()

        def plan(name: Hashable) -> Plan:
            return Plan(
                pair_models(sides[name], settings.without_time() if name in static else settings)
            )

        return cls({}, as_datasets, None, left_out, static)._with_each(sides, plan)

    def _with_each(self, names: Iterable[Hashable], plan: Callable[[Hashable], Plan]) -> "Plans":
        """With these plans. A static field that cannot follow the others is left out."""
        plans, left_out = {}, dict(self.left_out)
        for name in names:
            try:
                plans[name] = plan(name)
            except InputError as error:
                if name not in self.static:
                    raise
                left_out[name] = f"it does not change with time. {error}"
        return Plans(plans, self.as_datasets, self.bootstrap, left_out, self.static)

    def changed(self, change: Callable[[Plan], Plan]) -> "Plans":
        return self._with_each(self.by_variable, lambda name: change(self.by_variable[name]))

    def only(self, name: Hashable) -> "Plans":
        """One variable, as if it had been given by itself."""
        return Plans({None: self.by_variable[name]}, False, self.bootstrap)

    @property
    def omissions(self) -> list[str]:
        """A sentence for each variable that is not scored."""
        return [f"{name} is not scored: {reason}" for name, reason in self.left_out.items()]

    def scoring(self, metrics: Callable[[Plan], list[Metric]]) -> Work:
        """The work of scoring each plan's metrics, with intervals if those were asked for."""

        def work(plan: Plan) -> xr.Dataset:
            wanted, results = metrics(plan), []
            for spans, are_tests in dict.fromkeys(map(_kind_of, wanted)):
                part = [metric for metric in wanted if _kind_of(metric) == (spans, are_tests)]
                over = plan.spanning(spans)
                if self.bootstrap is not None:
                    results.append(score_with_intervals(over, part, self.bootstrap))
                else:
                    results.append((score_tests if are_tests else score)(over, part))
            return (
                results[0]
                if len(results) == 1
                else _merged(results)[[metric.name for metric in wanted]]
            )

        return work

    def _along(self, dim: Dims) -> dict[Hashable, Plan]:
        """As in xarray, each variable is reduced along those of the dims that it has."""
        if len(self.by_variable) == 1 or dim is None or dim is ...:
            return {name: plan.along(dim) for name, plan in self.by_variable.items()}
        asked = as_names(dim)
        dims_by_name = {
            name: [d for d in asked if plan.dim_called(d) in plan.sizes]
            for name, plan in self.by_variable.items()
        }
        widest = max(self.by_variable.values(), key=lambda plan: len(plan.sizes))
        widest.find_dims([d for d in asked if not any(d in dims for dims in dims_by_name.values())])
        return {
            name: self.by_variable[name].along(dims)
            for name, dims in dims_by_name.items()
            if dims or not asked
        }

    def _results(self, work: Work, dim: Dims) -> dict[Hashable, xr.Dataset]:
        results = {}
        for name, plan in self._along(dim).items():
            try:
                results[name] = work(plan)
            except InputError:
                if name not in self.static:
                    raise
                continue
            if _is_read_from_files(plan.pair.given):
                # Dask only reads such files piece by piece; their results are in memory.
                results[name] = results[name].compute(scheduler="threads")
            results[name] = with_cautions(results[name])
        return results

    def _joined(
        self, results: dict[Hashable, xr.Dataset], name_of: Callable[[Hashable, Hashable], Hashable]
    ) -> Any:
        """The results of all variables as a Dataset, or those of a tree's nodes as a tree."""
        nodes: dict[str, list[xr.Dataset]] = {}
        for key, result in results.items():
            path, name = key if isinstance(key, InNode) else ("", key)
            if self.as_datasets:
                result = result.rename({score: name_of(name, score) for score in result})
            nodes.setdefault(path, []).append(result)
        joined = {
            path: _merged(each) if self.as_datasets else each[0] for path, each in nodes.items()
        }
        return joined[""] if "" in joined else xr.DataTree.from_dict(joined)

    def table(self, work: Work, dim: Dims) -> xr.Dataset:
        """The variables that `work` gives; for Datasets, each after its variable's name."""
        return self._joined(self._results(work, dim), lambda name, key: f"{name}_{key}")

    def one(self, work: Work, dim: Dims) -> Any:
        """The single variable that `work` gives; for Datasets, under each variable's name."""
        results = self._joined(self._results(work, dim), lambda name, key: name)
        is_single = not self.as_datasets and isinstance(results, xr.Dataset)
        return results[next(iter(results))] if is_single else results
