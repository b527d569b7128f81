"""Plans thin.wgsl, which multiplies a few rows by a large matrix at the speed of reading that matrix."""

import math

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder
from opverify.gpu.kernels.products.dot import multiply_directly
from opverify.gpu.kernels.products.product import (
    LONGEST_LOOP,
    QUAD,
    Product,
    has_vectors,
    offsets_layout,
    product_uniforms,
    split_sum,
    total_length,
)

_MOST_ROWS = 4
_FEWEST_TERMS = 32
_MOST_SUMS = 4 * QUAD
"""Of one invocation. With more registers, too few run at a time to keep memory busy."""
_USUAL_WORKGROUP, _LARGEST_WORKGROUP = 512, 1024
_SMALLEST_TEAM = 16
"""From here on, the teams' quarters take no more workgroup memory than their members' sums."""
_USUAL_TEAM = 32
_SHORTEST_READ = 64
"""The bytes that neighbouring invocations read together. Fewer leave most of each line of the cache unused."""
_BUSY_ALONG_SUM, _BUSY_FOR_EACH_ROW = 1 << 17, 1 << 15
"""Invocations that keep a large GPU's memory busy. One has no loads in flight while it multiplies its rows."""
_FEWEST_STEPS = 8
"""A sum is cut into parts only while each invocation keeps this many."""


def _terms_per_step(product: Product) -> int:
    """Those that one load of a brings. More than two quads would take too many registers."""
    return min(VECTOR_BYTES // max(product.tensors[name].itemsize for name in "ab"), 2 * QUAD)


def is_thin(product: Product) -> bool:
    """Whether a has few rows, and both factors can be read in vectors."""
    groups, lanes = product.groups(), _terms_per_step(product)
    _, rows, columns, terms = map(total_length, groups.values())
    has_vectors_of_b = has_vectors(groups, "b", "inner", lanes) or has_vectors(groups, "b", "columns", QUAD)
    is_in_vectors = has_vectors(groups, "a", "inner", lanes) and has_vectors_of_b
    return rows <= _MOST_ROWS < columns and terms >= _FEWEST_TERMS and is_in_vectors


def _fitting_workgroup(build: Builder, wanted: int) -> int:
    """Its memory must hold two quads for each invocation."""
    limits = build.device.limits
    fitting = limits["max-compute-workgroup-storage-size"] // (2 * VECTOR_BYTES)
    widest = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
    return 1 << (min(fitting, widest, wanted).bit_length() - 1)


def share_sums(strips: int, steps: int, busy: int, largest_team: int) -> tuple[int, int]:
    """The invocations in a team, and the parts of the sum that further teams take."""
    team = _SMALLEST_TEAM
    while 2 * team <= min(largest_team, steps) and (team < _USUAL_TEAM or 2 * strips * team <= busy):
        team *= 2
    useful_parts = min(busy // (strips * team), steps // (team * _FEWEST_STEPS))
    return team, max(math.ceil(steps / team / LONGEST_LOOP), useful_parts)


def multiply_thin(build: Builder, product: Product) -> None:
    groups, lanes = product.groups(), _terms_per_step(product)
    batch, rows, columns, terms = map(total_length, groups.values())
    along_sum = has_vectors(groups, "b", "inner", lanes)
    is_wide = not along_sum and rows * lanes <= _MOST_SUMS and has_vectors(groups, "b", "columns", lanes)
    strip_width = lanes if is_wide else QUAD
    strips, steps = math.ceil(columns / strip_width), terms // lanes
    busy = _BUSY_ALONG_SUM if along_sum else rows * _BUSY_FOR_EACH_ROW
    if along_sum:
        workgroup_size = largest_team = _fitting_workgroup(build, _USUAL_WORKGROUP)
    elif strip_width < lanes and batch * strips * steps >= busy * _FEWEST_STEPS:
        # Narrow strips of a large matrix are read quickest many side by side, even if the sum must be cut for that.
        workgroup_size, largest_team = _fitting_workgroup(build, _LARGEST_WORKGROUP), _USUAL_TEAM
    else:
        workgroup_size = _fitting_workgroup(build, _USUAL_WORKGROUP)
        largest_team = workgroup_size * strip_width * product.tensors["b"].itemsize // _SHORTEST_READ
    team, parts = share_sums(batch * strips, steps, busy, largest_team)
    first, finish = split_sum(build, product, parts)
    result_lanes = QUAD if has_vectors(groups, "y", "columns", QUAD) else 1
    build.dispatch(
        "thin",
        parts * batch * strips * team,
        first.uses({"a": lanes, "b": lanes if along_sum else strip_width, "y": result_lanes}),
        {
            **product_uniforms(first, groups),
            "term_step": groups["inner"][-1].stride("b") // strip_width,
            "strips": strips,
            "parts": parts,
            "steps": steps,
            "part_steps": math.ceil(steps / parts),
            "part_size": product.tensors["y"].size,
        },
        workgroup_size=workgroup_size,
        layout=offsets_layout(first, groups),
        rows=rows,
        along_sum=along_sum,
        team=team,
        adds_to_rows=False,
    )
    if finish:
        multiply_directly(build, finish)
