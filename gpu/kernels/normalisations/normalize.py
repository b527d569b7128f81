"""Plans the passes that fold each group of elements, and then change every element by what was found."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.gpu.codegen.index_runs import Runs
from opverify.gpu.codegen.teams import team_for
from opverify.gpu.codegen.units import WORD_BYTES, lanes_within
from opverify.gpu.kernels.elementwise.map import OPERAND_NAMES, Operand, apply
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.fold_axes import fold_axes, stretches
from opverify.oracle.ops.reductions.folds.groups import kept_shape
from opverify.types.dtypes import Shape

_FOLDS = {
    "Softmax": partial(Fold, "exponentials"),
    "LogSoftmax": partial(Fold, "exponentials"),
    "Hardmax": partial(Fold, "rank"),
    "variance": partial(Fold, "moments"),
    "mean_square": partial(Fold, "sum", power=2),
    "l1": partial(Fold, "sum", power=1),
    "l2": partial(Fold, "sum", power=2),
}
_USUAL_HELD_ELEMENTS = 32
_USUAL_LOADS = 8
_USUAL_STRIDED_LOADS = 16
_MOST_HELD_ELEMENTS = 64
_MOST_LOADS = 32
"""These five count what one invocation keeps in its registers."""
_LARGEST_TEAM = 1024
_LARGEST_STRIDED_TEAM = 4
"""Its members read far apart, and the neighbouring teams must still fill a memory transaction."""
_Form = tuple[tuple[bool, bool], ...]


class Broadcast(NamedTuple):
    """A tensor, and the shape with which it broadcasts to the input."""

    storage: Storage
    shape: Shape


class _Located(NamedTuple):
    """How normalize_apply.wgsl finds an operand's element from the output's flat position."""

    name: str
    form: _Form
    uniforms: str
    """The name under which the uniforms of its Runs are found."""


class _SplitForm(NamedTuple):
    """How normalize_held.wgsl does: from the number of the group, and from the position within it."""

    between: _Form
    within: _Form


@dataclass(frozen=True)
class Normalize:
    """`source`, seen as `shape`, plus any `addends`, is normalised over `axes` into `target`."""

    build: Builder
    method: str
    source: Storage
    target: Storage
    shape: Shape
    axes: Sequence[int]
    operands: Mapping[str, Broadcast] = field(default_factory=dict)
    """Any of `scale`, `bias` and `gate`."""
    addends: Sequence[Broadcast] = ()
    saved_sum: Storage | None = None
    """Receives what is normalised."""
    activation: str = ""
    """`silu` or `sigmoid`. It is applied to the gate, or else to the result."""
    uniforms: Mapping[str, Scalar] = field(default_factory=lambda: {"epsilon": 0.0, "epsilon_after_root": 0.0})
    workgroup_size: int | None = None

    def __post_init__(self) -> None:
        if any(storage.itemsize == 8 for storage in self._storages):
            raise Unsupported("WGSL has no arithmetic on float64")

    def add_passes(self, statistics: Mapping[str, Use] | None = None, folds: bool = True) -> None:
        """`statistics` are further views for normalize_settle.wgsl. Without `folds` they hold the mean and variance."""
        if not statistics and self._try_one_pass():
            return
        if self.saved_sum is not None:
            self._add_up(self.saved_sum)
        plan = self
        if self.addends:
            plan = replace(self, source=self.build.scratch("float32", self.source.size), addends=())
            self._add_up(plan.source)
        plan._apply(plan._settle(statistics or {}, folds))

    @property
    def _broadcasts(self) -> dict[str, Broadcast]:
        return {**self.operands, **{f"addend{n}": addend for n, addend in enumerate(self.addends)}}

    @property
    def _storages(self) -> list[Storage]:
        return [self.source, self.target, *(each.storage for each in self._broadcasts.values())]

    @property
    def _fold(self) -> Fold:
        return _FOLDS[self.method](self.source.dtype)

    def _add_up(self, target: Storage) -> None:
        terms = [Operand.broadcast(*each, self.shape) for each in (Broadcast(self.source, self.shape), *self.addends)]
        apply(self.build, " + ".join(OPERAND_NAMES[: len(terms)]), terms, target, self.shape)

    def _settle(self, statistics: Mapping[str, Use], folds: bool) -> Broadcast:
        kept = kept_shape(self.shape, self.axes)
        settled = self.build.scratch("uint64", math.prod(kept))  # Two words for each group.
        uses = {**statistics, "settled": settled.write()}
        if folds:
            states = fold_axes(self.build, self._fold, self.shape, self.axes, None, source=self.source)
            uses["states"] = states.read(self._fold.words)
        self._dispatch("normalize_settle", settled.size, uses, {}, lifts="")
        return Broadcast(settled, kept)

    def _apply(self, settled: Broadcast) -> None:
        layouts = self._layouts({"settled": settled, **self.operands})
        lanes = self._lanes(layouts[name] for name in self.operands)
        # Operands of one layout share their uniforms, which lets the compiler divide once.
        owners = {runs: name for name, runs in layouts.items()}
        self._dispatch(
            "normalize_apply",
            math.ceil(self.target.size / lanes),
            self._uses(lanes) | {"settled": settled.storage.read()},
            {key: value for runs, name in owners.items() for key, value in runs.uniforms(name).items()},
            operands=tuple(_Located(name, runs.form, owners[runs]) for name, runs in layouts.items()),
            is_settled_by_lane=layouts["settled"].moves,
            straddles=layouts["settled"].stretch % lanes != 0,
        )

    def _try_one_pass(self) -> bool:
        """Adds normalize_held.wgsl and returns True, if a group is one stretch that fits a team's registers."""
        (outer, length, inner), *others = stretches(self.shape, self.axes)
        if others:
            return False
        is_strided, is_plain = inner > 1, not self._broadcasts
        is_ragged = self.source.itemsize == 2 and length % 2 == 1 and not is_strided
        is_ragged &= is_plain and self._fold.kind == "exponentials" and self.build.workgroup_size % 2 == 0
        # Rows that share a word must share a workgroup too.
        together = 2 if is_ragged else 1
        if is_strided:
            # Columns that share a word go together, since storing a part of one takes atomics.
            lanes = lanes_within(self.source, inner, WORD_BYTES // self.source.itemsize) if is_plain else 1
        else:
            lanes = 2 if is_ragged else self._lanes(self._layouts(self._broadcasts).values(), length)
        units = length if is_strided else math.ceil(length / lanes)
        team = self._team(units, lanes, is_strided, together)
        if team is None:
            return False
        uses = self._uses(lanes) | ({"saved_sum": self.saved_sum.write(lanes)} if self.saved_sum else {})
        stride = inner // lanes if is_strided else 1
        uniforms: dict[str, Scalar | Sequence[Scalar]] = {"team": team, "units": units, "stride": stride}
        forms = []
        for name, operand in self._broadcasts.items():
            between, within = self._split_layout(operand)
            uniforms |= between.uniforms(f"{name}_between") | within.uniforms(f"{name}_within")
            forms.append((name, _SplitForm(between.form, within.form)))
        self._dispatch(
            "normalize_held",
            outer * stride * team,
            uses,
            uniforms,
            self.workgroup_size or max(together * team, self.build.workgroup_size),
            # A software driver would spend longer on compiling a shader for each team than it could save.
            team=None if self.build.device.software else team,
            held=math.ceil(units / team),
            ragged=is_ragged,
            strided=is_strided,
            forms=tuple(forms),
        )
        return True

    def _team(self, units: int, lanes: int, is_strided: bool, together: int) -> int | None:
        """How many invocations share the `units` of a group, if `together` groups share a workgroup.

        None if their registers cannot hold it.
        """
        limits = self.build.device.limits
        widest = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
        room = (self.workgroup_size or widest) // together
        largest = min(room, _LARGEST_STRIDED_TEAM if is_strided else _LARGEST_TEAM)
        usual = _USUAL_STRIDED_LOADS if is_strided else min(_USUAL_HELD_ELEMENTS // lanes, _USUAL_LOADS)
        if self.addends or "gate" in self.operands:
            # A second large tensor takes registers too.
            usual //= 2
        members = math.ceil(units / usual)
        # Teams that fill a workgroup make room for each other, since a larger one would wait longer at its barriers.
        members = min(members, max(members, self.build.workgroup_size) // together)
        team = team_for(min(members, largest), room)
        most = min(_MOST_HELD_ELEMENTS // lanes, _MOST_LOADS)
        return team if units <= team * most else None

    def _layouts(self, operands: Mapping[str, Broadcast]) -> dict[str, Runs]:
        return {name: Runs.broadcasting(each.shape, self.shape) for name, each in operands.items()}

    def _split_layout(self, operand: Broadcast) -> tuple[Runs, Runs]:
        """The offset that the number of a group gives, and that which a position within the group adds."""
        steps = Operand.broadcast(*operand, self.shape).strides
        kept_axes = [axis for axis in range(len(self.shape)) if axis not in self.axes]
        return Runs.of(kept_shape(self.shape, self.axes), steps), Runs.of(kept_shape(self.shape, kept_axes), steps)

    def _lanes(self, layouts: Iterable[Runs], length: int = 0) -> int:
        """The widest vector that divides `length`, and within which each operand is constant or a vector too."""
        even = math.gcd(length, *(runs.stretch for runs in layouts))
        return min(lanes_within(storage, even) for storage in self._storages)

    def _uses(self, lanes: int) -> dict[str, Use]:
        uses = {"x": self.source.read(lanes), "y": self.target.write(lanes)}
        for name, runs in self._layouts(self._broadcasts).items():
            uses[name] = self._broadcasts[name].storage.read(lanes if runs.moves else 1)
        return uses

    def _dispatch(
        self,
        template: str,
        threads: int,
        uses: Mapping[str, Use],
        uniforms: Mapping[str, Scalar | Sequence[Scalar]],
        workgroup_size: int | None = None,
        **constants: object,
    ) -> None:
        count = math.prod(self.shape[axis] for axis in self.axes)
        shared = {"count": count, "inner": stretches(self.shape, self.axes)[0].inner, **self.uniforms}
        common = {"fold": self._fold, "method": self.method, "activation": self.activation, "finishes": False}
        constants = {**common, "lifts": "x", **constants}
        self.build.dispatch(template, threads, uses, {**uniforms, **shared}, workgroup_size, **constants)
