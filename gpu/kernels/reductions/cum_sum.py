"""CumSum and CumProd."""

import math
from functools import partial

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.teams import BUSY_THREADS, team_for
from opverify.gpu.codegen.units import lanes_within
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.fold_axes import stretches
from opverify.oracle.ops.reductions.cum_sum import CumProd, Scan

_SPAN = 8
"""The neighbouring elements that one invocation takes in each turn. Those of a whole team are a tile."""
_LARGEST_TEAM = 32
_FEWEST_TURNS = 4
_MOST_TURNS = 256
"""The tiles in a chunk of a line. It has more the more lines there are."""
_FEWEST_THREADS = BUSY_THREADS // 4
"""Cutting lines into chunks means reading them twice, so it is only done to reach this many invocations."""


@kernel(Scan)
def scan(op: Scan, build: Builder) -> None:
    (stretch,) = stretches(op.x.shape, [op.axis])
    fold = Fold("product" if isinstance(op, CumProd) else "sum", op.x.dtype)
    _scan(build, fold, build.input(), build.output(), stretch, op)


def exclusive_sums(build: Builder, counts: Storage) -> Storage:
    """For each of the uint32 `counts`, the sum of those before it."""
    sums = build.scratch("uint32", counts.size)
    _scan(build, Fold("sum", "uint32"), counts, sums, (1, counts.size, 1), None)
    return sums


def _scan(
    build: Builder, fold: Fold, source: Storage, target: Storage, stretch: tuple[int, int, int], op: Scan | None
) -> None:
    """Without `op`, this scans the totals of another scan's chunks, which are States."""
    outer, length, inner = stretch
    team = team_for(min(math.ceil(length / _SPAN), _LARGEST_TEAM), build.workgroup_size) if inner == 1 else 1
    tiles = math.ceil(length / (team * _SPAN))
    busy_turns = tiles * outer * inner * team // _FEWEST_THREADS
    turns = min(tiles, max(busy_turns, _FEWEST_TURNS), _MOST_TURNS)
    chunks = math.ceil(tiles / turns)
    width = lanes_within(source, length, _SPAN) if op and inner == 1 else 1
    lanes = width if op else fold.words
    jobs = outer * chunks * inner
    dispatch = partial(
        build.dispatch,
        "scan",
        jobs * team,
        uniforms={"length": length, "inner": inner, "chunks": chunks, "team": team, "turns": turns},
        fold=fold,
        lifts="x" if op else "",
        span=_SPAN,
        width=width,
        in_teams=team > 1,
        reverse=op is not None and op.reverse,
        exclusive=op is None or op.exclusive,
    )
    uses = {"x": source.read(lanes)}
    if chunks > 1:
        # Each chunk starts from the sum of the chunks before it, which is a scan of their totals.
        totals, carries = fold.states(build, jobs), fold.states(build, jobs)
        dispatch(uses | {"y": totals.write(fold.words)}, scans=False, carried=False, finishes=False)
        _scan(build, fold, totals, carries, (outer, chunks, inner), None)
        uses["carries"] = carries.read(fold.words)
    dispatch(uses | {"y": target.write(lanes)}, scans=True, carried=chunks > 1, finishes=op is not None)
