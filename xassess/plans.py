"""A plan for each variable of Datasets or trees, and putting their results together."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import xarray as xr

from xassess.bootstrap.comparison import score_tests
from xassess.bootstrap.results import score_with_intervals
from xassess.bootstrap.settings import Bootstrap
from xassess.bootstrap.statements import with_cautions
from xassess.coords.inputs import Predictions, UserData
from xassess.engine.plan import NoMeaning, Plan, as_names
from xassess.engine.results import score
from xassess.engine.vectors import along_dim, of_components
from xassess.engine.weights import carried_weights
from xassess.errors import InputError, examples
from xassess.metrics.metric import Dims, Known, Metric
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


def is_read_from_files(sides: Sides) -> bool:
    """Whether the only lazy arrays are those of files opened without chunks."""
    each = [sides.obs, *sides.preds.values(), *(sides.analyses or {}).values()]
    is_chunked = any(side.field.is_lazy and not side.is_in_file for side in each)
    return any(side.is_in_file for side in each) and not is_chunked


@dataclass(frozen=True)
class Plans:
    """One plan per scored variable, and what applies to them all."""

    #: The variables as they were paired. Modifiers change these, and vectors are made of them.
    paired: Mapping[Hashable, Plan]
    as_datasets: bool
    bootstrap: Bootstrap | None = None
    #: The variables that are not scored, each with the reason.
    left_out: Mapping[Hashable, str] = field(default_factory=dict)
    #: Fields such as a land mask, beside variables that change with time.
    static: frozenset[Hashable] = frozenset()
    #: The names of the components of each vector, or the dim that they lie along.
    vectors: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    component_dim: Hashable = None
    #: Whether the paired variables are there only as the components of a vector.
    are_components: bool = False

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
            pair = pair_models(sides[name], settings.without_time() if name in static else settings)
            return Plan(pair, carried_weights(pair))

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
        return replace(self, paired=plans, left_out=left_out)

    def changed(self, change: Callable[[Plan], Plan]) -> "Plans":
        return self._with_each(self.paired, lambda name: change(self.paired[name]))

    @cached_property
    def by_variable(self) -> dict[Hashable, Plan]:
        """All that is scored: the paired variables and the vectors."""
        dim = self.component_dim
        plans = {
            name: along_dim(plan, dim) if dim in plan.pair.obs.sizes else plan
            for name, plan in self.paired.items()
        }
        vectors = {
            name: of_components(name or "the vector", [plans[part] for part in parts])
            for name, parts in self.vectors.items()
        }
        return vectors if self.are_components else plans | vectors

    @property
    def known(self) -> Known:
        return next(iter(self.paired.values())).known

    def require_values(self, what: str) -> None:
        if any(plan.held_scores is not None for plan in self.paired.values()):
            raise InputError(
                f"{what} needs the values, which sums lack. Call it on the assessment of the data."
            )

    def with_vectors(self, dim: Hashable, named: Mapping[str, Sequence[Hashable]]) -> "Plans":
        if (dim is None) == (not named) or not isinstance(dim, str | None):
            raise InputError(
                "vector takes the components by name, as in .vector(wind=('u', 'v')), or the dim "
                "that they lie along, as in .vector('component')."
            )
        if dim is not None and not any(dim in p.pair.obs.sizes for p in self.paired.values()):
            dims = dict.fromkeys(d for plan in self.paired.values() for d in plan.pair.obs.sizes)
            raise InputError(f"The components' dim {dim!r} is not among {examples(dims, 8)}.")
        vectors = dict(self.vectors)
        for name, parts in named.items():
            vectors |= self._in_nodes(name, parts)
        plans = replace(self, vectors=vectors, component_dim=dim or self.component_dim)
        _ = plans.by_variable  # so that unlike components are refused here
        return plans

    def _in_nodes(
        self, name: str, parts: Sequence[Hashable]
    ) -> dict[Hashable, tuple[Hashable, ...]]:
        """A vector and its components as keys of the plans; in a tree, for each node with them."""
        paths = dict.fromkeys(key.path if isinstance(key, InNode) else None for key in self.paired)
        found: dict[Hashable, tuple[Hashable, ...]] = {}
        for path in () if isinstance(parts, str) or len(set(parts)) < max(len(parts), 2) else paths:
            vector, *keys = (key if path is None else InNode(path, key) for key in (name, *parts))
            if vector in self.by_variable:
                raise InputError(
                    f"There is a variable {name!r} already. Give the vector another name."
                )
            if all(key in self.paired for key in keys):
                found[vector] = tuple(keys)
        if not found:
            raise InputError(
                f"{name}= takes two or more of the scored variables ({examples(self.paired, 12)}), "
                f"not {parts!r}. Pass both sides as Datasets that hold the components."
            )
        return found

    def only(self, name: Hashable) -> "Plans":
        """One variable, as if it had been given by itself."""
        alone = Plans({}, False, self.bootstrap, component_dim=self.component_dim)
        if name not in self.vectors:
            return replace(alone, paired={None: self.paired[name]})
        paired = {part: self.paired[part] for part in self.vectors[name]}
        return replace(alone, paired=paired, vectors={None: tuple(paired)}, are_components=True)

    @property
    def omissions(self) -> list[str]:
        """A sentence for each variable that is not scored."""
        return [f"{name} is not scored: {reason}" for name, reason in self.left_out.items()]

    def scoring(self, metrics: Callable[[Plan], list[Metric]]) -> Work:
        """The work of scoring each plan's metrics, with intervals if those were asked for."""

        def work(plan: Plan) -> xr.Dataset:
            wanted, results = metrics(plan), []
            wanted = list(filter(plan.has_meaning_for, wanted)) or wanted
            for spans, are_tests in dict.fromkeys(map(_kind_of, wanted)):
                part = [metric for metric in wanted if _kind_of(metric) == (spans, are_tests)]
                over = plan.for_metrics(part)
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

    def along(self, dim: Dims) -> dict[Hashable, Plan]:
        """As in xarray, each variable is reduced along those of the dims that it has."""
        if len(self.by_variable) == 1 or dim is None or dim is ...:
            return {name: plan.along(dim) for name, plan in self.by_variable.items()}
        asked = as_names(dim)
        dims_by_name = {
            name: [d for d in asked if plan.has_dim(d)] for name, plan in self.by_variable.items()
        }
        widest = max(self.by_variable.values(), key=lambda plan: len(plan.sizes))
        widest.find_dims([d for d in asked if not any(d in dims for dims in dims_by_name.values())])
        return {
            name: self.by_variable[name].along(dims)
            for name, dims in dims_by_name.items()
            if dims or not asked
        }

    def results(
        self, work: Callable[[Hashable, Plan], xr.Dataset], dim: Dims
    ) -> dict[Hashable, xr.Dataset]:
        results, refusal = {}, None
        for name, plan in self.along(dim).items():
            try:
                results[name] = work(name, plan)
            except InputError as error:
                if name not in self.static and not isinstance(error, NoMeaning):
                    raise
                refusal = error
                continue
            if is_read_from_files(plan.pair.given):
                # Dask only reads such files piece by piece; their results are in memory.
                results[name] = results[name].compute(scheduler="threads")
            results[name] = with_cautions(results[name])
        if not results and refusal is not None:
            raise refusal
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
        return self._joined(
            self.results(lambda name, plan: work(plan), dim), lambda name, key: f"{name}_{key}"
        )

    def one(self, work: Work, dim: Dims) -> Any:
        """The single variable that `work` gives; for Datasets, under each variable's name."""
        results = self._joined(
            self.results(lambda name, plan: work(plan), dim), lambda name, key: name
        )
        is_single = not self.as_datasets and isinstance(results, xr.Dataset)
        return results[next(iter(results))] if is_single else results
