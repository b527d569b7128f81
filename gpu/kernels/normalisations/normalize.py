"""Plans normalize.wgsl, which folds each group of elements and then changes every element by what was found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar, Use
from opverify.gpu.codegen.index_runs import Runs
from opverify.gpu.codegen.teams import next_power_of_two, team_for
from opverify.gpu.codegen.units import lanes_within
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
_LARGEST_TEAM = 256
_FEWEST_HELD = 4
_MOST_HELD_ELEMENTS = 32
_MOST_HELD_VECTORS = 16
"""These three count the loads that one invocation keeps in registers."""
_LARGEST_STRIDED_TEAM = 4
"""Its members read far apart, and the neighbouring teams must still fill a memory transaction."""


class _Operand(NamedTuple):
    """A tensor that normalize.wgsl broadcasts to the input."""

    name: str
    form: tuple[tuple[bool, bool], ...]
    uniforms: str
    """The name under which the uniforms of its Runs are found."""
    moves: bool


@dataclass
class Normalize:
    """Input 0, seen as `shape`, goes to output 0. Inputs 1 and 2 are a scale and a bias of `parameter_shapes`."""

    build: Builder
    method: str
    shape: Shape
    axes: Sequence[int]
    parameter_shapes: Sequence[Shape] = ()
    uniforms: Mapping[str, Scalar] = field(default_factory=lambda: {"epsilon": 0.0, "epsilon_after_root": 0.0})
    workgroup_size: int | None = None

    def __post_init__(self) -> None:
        self._inputs = [self.build.input(position) for position in range(1 + len(self.parameter_shapes))]
        if any(storage.itemsize == 8 for storage in self._inputs):
            raise Unsupported("WGSL has no arithmetic on float64")
        self._fold = _FOLDS[self.method](self.build.input().dtype)
        self._stretches = stretches(self.shape, self.axes)
        count = math.prod(self.shape[axis] for axis in self.axes)
        self._shared = {"count": count, "inner": self._stretches[0].inner, **self.uniforms}
        self._dispatch = partial(self.build.dispatch, "normalize", fold=self._fold, method=self.method, finishes=False)
        self._layouts = {
            name: Runs.broadcasting(shape, self.shape)
            for name, shape in zip(("scale", "bias"), self.parameter_shapes, strict=False)
        }

    def add_passes(self, statistics: Mapping[str, Use] | None = None, folds: bool = True) -> None:
        """`statistics` are further views for step "settle". Without `folds` they hold the mean and the variance."""
        if not statistics and self._try_one_pass():
            return
        build, fold = self.build, self._fold
        kept = kept_shape(self.shape, self.axes)
        settled = build.scratch("uint64", math.prod(kept))  # Two words for each group.
        uses = dict(statistics or {})
        if folds:
            uses["states"] = fold_axes(build, fold, self.shape, self.axes, None).read(fold.words)
        self._dispatch(settled.size, uses | {"settled": settled.write()}, self._shared, step="settle", lifts="")

        layouts = {"settled": Runs.broadcasting(kept, self.shape), **self._layouts}
        lanes = self._lanes(layouts)
        threads = math.ceil(build.output().size / lanes)
        self._write_output(threads, lanes, layouts, uses={"settled": settled.read()}, uniforms={}, step="apply")

    def _try_one_pass(self) -> bool:
        """Adds step "fused" and returns True, if a group is one stretch that fits a team's registers."""
        if len(self._stretches) > 1:
            return False
        outer, length, inner = self._stretches[0]
        lanes = self._lanes(self._layouts, length) if inner == 1 else 1
        units = length // lanes
        team = team_for(math.ceil(units / _FEWEST_HELD), self.workgroup_size or _LARGEST_TEAM)
        if inner != 1:
            team = min(team, _LARGEST_STRIDED_TEAM)
        held = max(next_power_of_two(math.ceil(units / team)), _FEWEST_HELD)
        if held > (_MOST_HELD_VECTORS if lanes > 1 else _MOST_HELD_ELEMENTS):
            return False
        self._write_output(
            outer * inner * team,
            lanes,
            self._layouts,
            uses={},
            uniforms={"team": team, "units": units},
            workgroup_size=self.workgroup_size or max(team, self.build.workgroup_size),
            step="fused",
            held=held,
            strided=inner > 1,
        )
        return True

    def _lanes(self, layouts: Mapping[str, Runs], length: int = 0) -> int:
        """The widest vector that divides `length`, and within which each operand is constant or a vector too."""
        even = math.gcd(length, *(runs.stretch for runs in layouts.values()))
        return min(lanes_within(storage, even) for storage in self._inputs)

    def _write_output(
        self,
        threads: int,
        lanes: int,
        layouts: Mapping[str, Runs],
        uses: dict[str, Use],
        uniforms: dict[str, Scalar | Sequence[Scalar]],
        workgroup_size: int | None = None,
        **constants: object,
    ) -> None:
        uses |= {"x": self.build.input().read(lanes), "y": self.build.output().write(lanes)}
        for position, (name, runs) in enumerate(self._layouts.items(), 1):
            uses[name] = self.build.input(position).read(lanes if runs.moves else 1)
        # Operands of one layout share their uniforms, which lets the compiler divide once.
        owners = {runs: name for name, runs in layouts.items()}
        for runs, name in owners.items():
            uniforms |= runs.uniforms(name)
        operands = tuple(_Operand(name, runs.form, owners[runs], runs.moves) for name, runs in layouts.items())
        self._dispatch(
            threads, uses, uniforms | self._shared, workgroup_size, lifts="x", operands=operands, **constants
        )
