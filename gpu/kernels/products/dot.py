"""Plans dot.wgsl, which sums each output by itself: short sums, 64-bit numbers, and the parts of a long sum."""

import math

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.teams import team_for
from opverify.gpu.kernels.products.product import (
    LONGEST_LOOP,
    Product,
    merge_spans,
    offsets_layout,
    product_uniforms,
    split_sum,
    sum_dtype,
    total_length,
)

_BUSY_INVOCATIONS = 1 << 18
"""Enough to keep a large GPU busy."""
_FEW_OUTPUTS = 16
"""With fewer, invocations that each take one output cannot fill a memory transaction."""
_TERMS_PER_INVOCATION = 32
"""A sum is shared among more invocations only while each keeps about this many terms."""


def multiply_directly(build: Builder, product: Product) -> None:
    outputs = merge_spans(sorted(product.outputs, key=lambda span: -span.stride("y")))
    inner = merge_spans(product.inner)
    count, terms = total_length(outputs), total_length(inner)

    # Neighbouring invocations should read neighbouring elements of the larger factor: as a team along one sum,
    # or else each for its own output.
    factors = [name for name in ("a", "b") if name in product.tensors]
    larger = max(factors, key=lambda name: product.tensors[name].size)
    team = 1
    if inner[-1].stride(larger) == 1 or count < _FEW_OUTPUTS:
        team = team_for(terms // _TERMS_PER_INVOCATION + 1, build.workgroup_size)

    terms_per_member = math.ceil(terms / team)
    needed_parts = math.ceil(terms_per_member / LONGEST_LOOP)
    useful_parts = min(terms_per_member // _TERMS_PER_INVOCATION, _BUSY_INVOCATIONS // max(count * team, 1))
    parts = max(needed_parts, useful_parts, 1)
    first, finish = split_sum(build, product, parts)
    groups = {"outputs": outputs, "inner": inner}
    build.dispatch(
        "dot",
        parts * count * team,
        first.uses({}),
        product_uniforms(first, groups) | {"team": team, "part_length": math.ceil(terms_per_member / parts) * team},
        layout=offsets_layout(first, groups),
        arithmetic=sum_dtype(product.tensors["a"]),
    )
    if finish:
        multiply_directly(build, finish)
