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
_LARGEST_WORKGROUP = 512
_SUM_BYTES = 4 * QUAD
_SMALLEST_TEAM = 8
_USUAL_TEAM = 32
_FEWEST_NEIGHBOURS = 4
"""Invocations that read neighbouring vectors. Fewer leave most of each line of the cache unused."""
_BUSY_ALONG_COLUMNS, _BUSY_ALONG_SUM = 1 << 15, 1 << 17
"""Invocations that keep a large GPU's memory busy."""
_BUSY_FOR_A_FURTHER_ROW = 1 << 12
"""An invocation has no loads in flight while it multiplies, and each row makes that longer."""
_FEWEST_STEPS = 8
"""A sum is cut into parts only while each invocation keeps this many."""


def _lanes(product: Product) -> int:
    """Of one load of b. More than two quads would take too many registers for their sums."""
    return min(VECTOR_BYTES // max(product.tensors[name].itemsize for name in "ab"), 2 * QUAD)


def is_thin(product: Product) -> bool:
    """Whether a has few rows, and both factors can be read in vectors."""
    groups, lanes = product.groups(), _lanes(product)
    _, rows, columns, terms = map(total_length, groups.values())
    is_in_vectors = has_vectors(groups, "a", "inner", lanes) and any(
        has_vectors(groups, "b", group, lanes) for group in ("inner", "columns")
    )
    return rows <= _MOST_ROWS < columns and terms >= _FEWEST_TERMS and is_in_vectors


def _workgroup_size(build: Builder, sums: int) -> int:
    """The largest whose memory holds so many `sums` for each invocation."""
    limits = build.device.limits
    fitting = limits["max-compute-workgroup-storage-size"] // (sums * _SUM_BYTES)
    widest = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
    return 1 << (min(fitting, widest, _LARGEST_WORKGROUP).bit_length() - 1)


def share_sums(rows: int, strips: int, steps: int, along_sum: bool, workgroup_size: int) -> tuple[int, int]:
    """The invocations in a team, and the parts of the sum that further teams take."""
    busy = _BUSY_ALONG_SUM if along_sum else _BUSY_ALONG_COLUMNS + (rows - 1) * _BUSY_FOR_A_FURTHER_ROW
    largest = min(workgroup_size if along_sum else workgroup_size // _FEWEST_NEIGHBOURS, steps)
    team = _SMALLEST_TEAM
    while 2 * team <= largest and (team < _USUAL_TEAM or strips * team < busy):
        team *= 2
    useful_parts = min(busy // (strips * team), steps // (team * _FEWEST_STEPS))
    return team, max(math.ceil(steps / team / LONGEST_LOOP), useful_parts)


def multiply_thin(build: Builder, product: Product) -> None:
    groups, lanes = product.groups(), _lanes(product)
    batch, rows, columns, terms = map(total_length, groups.values())
    along_sum = has_vectors(groups, "b", "inner", lanes)
    strip_width = QUAD if along_sum else lanes
    strips, steps = math.ceil(columns / strip_width), terms // lanes
    workgroup_size = _workgroup_size(build, strip_width // QUAD)
    team, parts = share_sums(rows, batch * strips, steps, along_sum, workgroup_size)
    # Neighbouring invocations read neighbouring vectors of b: as one team, or else as members of different teams.
    apart = 1 if along_sum else workgroup_size // team
    first, finish = split_sum(build, product, parts)
    result_lanes = QUAD if has_vectors(groups, "y", "columns", QUAD) else 1
    build.dispatch(
        "thin",
        math.ceil(parts * batch * strips / apart) * apart * team,
        first.uses({"a": lanes, "b": lanes, "y": result_lanes}),
        {
            **product_uniforms(first, groups),
            "team": team,
            "apart": apart,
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
        smallest_team=_SMALLEST_TEAM,
        adds_to_rows=False,
    )
    if finish:
        multiply_directly(build, finish)
