"""A plan whose data are sums. Its jobs pool those, where other plans' jobs sum pairs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod

import numpy as np
import xarray as xr

from xassess.bootstrap.results import OBSERVED_SUM
from xassess.coords.areas import CellAreas
from xassess.engine.adjustments import Transform
from xassess.engine.anomalies import Anomalies
from xassess.engine.classes import EDGE, ClassRule, ClassSet
from xassess.engine.job import Codes, Finish, Formulas, Job
from xassess.engine.plan import Plan, as_names
from xassess.engine.thresholds import Event
from xassess.engine.weights import Weights, with_areas
from xassess.errors import InputError, examples
from xassess.fields import Array, Field, MappedArray, SourceArray
from xassess.metrics.catalogue import NAMES, find_metrics
from xassess.metrics.metric import Dims, Known, Metric
from xassess.pairing.options import Options
from xassess.pairing.pair import MODEL, Pair, Sides
from xassess.pairing.report import Pairing
from xassess.pairing.side import Side
from xassess.statistics.base import GridAxis, PairSums, State
from xassess.statistics.moments import Fractions
from xassess.statistics.spectra import Spectrum
from xassess.statistics.tile import WEIGHT, Operand, Tile
from xassess.sums.summed import CELL_AREA, FIELD, Summed

_MEMBER, _EVERY_MODEL = "__member__", "__every_model__"
_ONE = SourceArray(np.ones(()), ())


@dataclass(frozen=True)
class _Pooled(State):
    """Another state's summaries as an operand, with their fields along a first axis."""

    state: State
    operand: Operand

    in_place = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        return (self.operand,)

    @property
    def n_fields(self) -> int:
        return self.state.n_fields

    def summarise(self, tile: Tile) -> Array:
        fields = np.broadcast_to(tile.operands[self.operand], (self.n_fields, *tile.shape))
        if tile.weight is not None:
            fields = self.state.weighted(fields, np.fmax(tile.weight, 0))
        summary = np.zeros((self.n_fields, tile.n_slots, prod(tile.kept_shape)))
        for slot, (belongs, series) in enumerate(tile.series(*fields)):
            parts = np.array(series) if belongs is None else np.where(belongs, series, 0)
            if parts.size:
                summary[:, slot] = self.state.pool(parts.swapaxes(1, 2))[0]
        return summary.reshape(self.n_fields, tile.n_slots, *tile.kept_shape)

    def merge(self, total: Array, part: Array) -> None:
        self.state.merge(total, part)

    def pool(self, parts: Array) -> tuple[Array, Array]:
        return self.state.pool(parts)


@dataclass(frozen=True)
class _StoredEvent(Event):
    text: str = ""

    def __str__(self) -> str:
        return self.text


def _where_every_model_is(fields: Array, counts: Array) -> Array:
    """Sums of models that were added apart count only where all have the same pairs."""
    least, most = counts.min(axis=0), counts.max(axis=0)
    if ((least > 0) & (least < most)).any():
        raise InputError(
            "The sums of the models were made apart, and hold different numbers of pairs for the "
            "same date. Make them in one assessment, which leaves out each gap for all models."
        )
    return fields if least.all() else np.where(least > 0, fields, 0)


@dataclass(frozen=True)
class SumsPlan(Plan):
    summed: Summed = field(kw_only=True)

    @classmethod
    def of(cls, name: Hashable, summed: Summed) -> "SumsPlan":
        """Its sides hold no values. They stand for the labels, and for what was summed."""
        meaning, details = summed.meaning, summed.details
        frame = summed.frame.drop_vars(CELL_AREA, errors="ignore")
        stated = {"units": meaning.units, "long_name": details.long_name}
        attrs: dict[Hashable, str] = {key: text for key, text in stated.items() if text}

        def side(role: str, sizes: Mapping[Hashable, int], is_boolean: bool) -> Side:
            nothing = SourceArray(np.broadcast_to(0.0, tuple(sizes.values())), tuple(sizes))
            dtype = np.dtype(bool if is_boolean else float)
            return Side("the sums", role, name, nothing, frame, attrs, dtype, period=meaning.period)

        members: dict[Hashable, int] = {_MEMBER: details.n_members} if meaning.is_ensemble else {}
        pred = side("pred", {**summed.sizes, **members}, details.pred_is_boolean)
        observed = {dim: n for dim, n in summed.sizes.items() if dim != MODEL}
        obs = side("obs", observed, meaning.kind == "events")
        pair = Pair(
            pred=pred,
            obs=obs,
            observed_dims=details.observed_dims,
            aliases=dict(details.aliases.items()),
            guards=(),
            options=Options(min_count=details.min_count),
            report=Pairing("sums", {}, ()),
            given=Sides(obs, {None: pred}),
        )
        edges = (
            Side.of(xr.DataArray(list(meaning.edges), dims=EDGE), "edges")
            if meaning.edges
            else None
        )
        return cls(
            pair,
            transform=Transform(meaning.transform) if meaning.transform else None,
            anomalies=Anomalies(climatology=_ONE) if meaning.anomalies else None,
            event=_StoredEvent(meaning.event[0], text=meaning.event[1]) if meaning.event else None,
            classes=ClassRule(meaning.classes, edges) if meaning.classes else None,
            member=_MEMBER if meaning.is_ensemble else None,
            summed=summed,
        )

    @property
    def is_vector(self) -> bool:
        return self.summed.meaning.is_vector

    @cached_property
    def class_set(self) -> ClassSet:
        assert self.classes is not None
        return ClassSet(
            self.classes.labels or (), self.summed.meaning.classes_are_ordered, self.classes
        )

    @property
    def held_scores(self) -> list[str]:
        def is_held(name: str) -> bool:
            try:
                states = self.formulas(find_metrics(name, self.known)).states
                return all(self._holder(state) is not None for state in states)
            except InputError:  # it was made with arguments
                return False

        return [name for name in self.summed.details.scores if name in NAMES and is_held(name)]

    def grid_axes(self, dims: Sequence[Hashable] | None) -> tuple[GridAxis, ...]:
        for state in self.summed.summaries:
            if isinstance(state, Fractions):
                return state.axes
        raise self._not_held()

    def cells_in(self, axes: Sequence[GridAxis], length: str) -> tuple[int, tuple[int, ...]]:
        for state in self.summed.summaries:
            if isinstance(state, Fractions) and state.length == length:
                return int(state.window), state.widths
        raise self._not_held()

    def zonal_axis(self) -> GridAxis:
        for state in self.summed.summaries:
            if isinstance(state, Spectrum):
                return state.axis
        raise self._not_held()

    @property
    def has_given_weights(self) -> bool:
        return super().has_given_weights or self.summed.meaning.weighting not in (
            "none",
            "cell area",
        )

    @property
    def known(self) -> Known:
        meaning = self.summed.meaning
        is_density = meaning.is_normal and meaning.event is None
        return Known(is_density=is_density, has_quantiles=self.summed.details.has_quantiles)

    def has_dim(self, name: Hashable) -> bool:
        return super().has_dim(name) or name in self.summed.details.summed_dims

    def find_dims(self, dim: Dims, argument: str = "dim") -> tuple[Hashable, ...]:
        """Dims that are summed already may be named again, as in a call on the data."""
        if dim is not None and dim is not ... and argument == "dim":
            summed = self.summed.details.summed_dims
            dim = [d for d in as_names(dim) if self.dim_called(d) in self.sizes or d not in summed]
        return super().find_dims(dim, argument)

    @cached_property
    def weights(self) -> Weights:
        frame, stored = self.summed.frame, self.summed.meaning.weighting
        cells = None
        if CELL_AREA in frame.variables:
            areas = frame.variables[CELL_AREA].to_base_variable()
            cells = CellAreas(self.summed.details.area_dims, (areas / areas.mean()).copy)
        weights = with_areas(self.pair, self.given_weights, self.reduced, cells)
        if stored == "none":
            return weights
        if weights.field is None:
            return Weights(_ONE, stored)
        return replace(weights, description=f"{stored} times {weights.description}")

    def _not_held(self) -> InputError:
        return InputError(
            f"The sums were made for {examples(self.summed.details.scores, 12)}, and do not hold "
            "what this needs. Name it in .sums([...]) when making them, or ask the data for it."
        )

    def _holder(self, state: State) -> State | None:
        wanted = replace(state, side="pred")
        return next((held for held in self.summed.summaries if held.covers(wanted)), None)

    def _counting_state(self, in_runs: bool) -> State:
        state = super()._counting_state(in_runs)
        return state if self._holder(state) is not None else next(iter(self.summed.summaries))

    def formulas(self, metrics: Sequence[Metric], *, in_runs: bool = False) -> Formulas:
        return super().formulas(metrics)  # tables are held whole, also for intervals

    def _summary(self, state: State) -> Field:
        """The fields of this state, for the models or for the baseline."""
        if (holder := self._holder(state)) is None:
            if state != OBSERVED_SUM:
                raise self._not_held()
            return SourceArray(np.zeros(state.n_fields), (FIELD,))
        every = SourceArray(self.summed.summaries[holder], (FIELD, *self.summed.sizes))
        fields: Field = every
        if isinstance(state, PairSums) and isinstance(holder, PairSums):
            rows = [0, 1, *(2 + holder.names().index(name) for name in state.names())]
            fields = MappedArray(partial(np.take, indices=rows, axis=0), (every,), (FIELD,))
        if MODEL not in self.summed.sizes:
            return fields
        models = self.summed.frame.indexes[MODEL]
        if state.side == "pred":
            chosen = xr.Variable((MODEL,), models.get_indexer(self.pair.frame.indexes[MODEL]))
        else:
            assert self.baseline is not None
            chosen = xr.Variable((), models.get_loc(self.baseline.frame[MODEL].item()))
        first = SourceArray(next(iter(self.summed.summaries.values()))[0], tuple(self.summed.sizes))
        counts = first.rename({MODEL: _EVERY_MODEL})
        return MappedArray(
            _where_every_model_is, (fields.take(MODEL, chosen), counts), (FIELD, _EVERY_MODEL)
        )

    def job(
        self,
        states: Sequence[State],
        finish: Finish,
        codes: Sequence[Codes] | None = None,
        given: Mapping[Operand, Field] | None = None,
    ) -> Job:
        pooled = [
            _Pooled(state, Operand(None, "sums", name=str(i))) for i, state in enumerate(states)
        ]
        operands = {each.operand: self._summary(each.state) for each in pooled}
        if self.weights.field is not None and self.weights.field is not _ONE:
            operands[WEIGHT] = self.weights.field
        codes = [grouping.codes for grouping in self.groupings] if codes is None else codes
        return Job(self.sizes, self.reduced, operands, tuple(codes), tuple(pooled), finish)
