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
_WORKGROUP_SIZE = 256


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


def share_sums(strips: int, steps: int, along_sum: bool) -> tuple[int, int]:
    """The invocations in a team, and the parts of the sum that further teams take."""
    team = min(32 if along_sum else 64, 1 << steps.bit_length() - 1)
    return team, math.ceil(steps / team / LONGEST_LOOP)


def multiply_thin(build: Builder, product: Product) -> None:
    groups, lanes = product.groups(), _lanes(product)
    batch, rows, columns, terms = map(total_length, groups.values())
    along_sum = has_vectors(groups, "b", "inner", lanes)
    strips = math.ceil(columns / (QUAD if along_sum else lanes))
    steps = terms // lanes
    team, parts = share_sums(batch * strips, steps, along_sum)
    # Neighbouring invocations read neighbouring vectors of b: as one team, or else as members of different teams.
    apart = 1 if along_sum else _WORKGROUP_SIZE // team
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
        workgroup_size=_WORKGROUP_SIZE,
        layout=offsets_layout(first, groups),
        rows=rows,
        along_sum=along_sum,
        adds_to_rows=False,
    )
    if finish:
        multiply_directly(build, finish)
