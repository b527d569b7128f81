"""Plans unfold.wgsl, which writes a convolution's windows out as a plain matrix."""

import math
from collections.abc import Sequence
from dataclasses import replace

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.kernels.products.product import QUAD, Product, Span, offsets_layout, product_uniforms, total_length

_FEWEST_FILTERS = 256
"""Every filter reads the windows a fifth faster. With fewer, writing them costs most of what that saves."""
_LEAST_WORK = 1 << 30
"""Multiplications. Below this, a further pass costs more than it saves."""
_TERMS_PER_INVOCATION = 6
"""They share the divisions that find the invocation's windows. More take too many registers."""


def repays_unfolding(build: Builder, product: Product) -> bool:
    """Float16 windows are slow to read in place: each element takes a load, a test for padding and a shift."""
    batch, filters, windows, terms = map(total_length, product.groups().values())
    x = product.tensors["b"]
    is_large = filters >= _FEWEST_FILTERS and batch * filters * windows * terms >= _LEAST_WORK
    fits = windows % QUAD == 0 and build.can_spare(batch * terms * windows * x.itemsize)
    return not build.device.software and x.dtype == "float16" and is_large and fits


def unfolded(build: Builder, product: Product) -> Product:
    """Adds the pass, and returns the product that reads its matrices, each of terms by windows."""
    groups, x = product.groups(), product.tensors["b"]
    batch, _, windows, terms = map(total_length, groups.values())
    matrices, slices = build.scratch(x.dtype, batch * terms * windows), math.ceil(terms / _TERMS_PER_INVOCATION)
    build.dispatch(
        "unfold",
        batch * slices * windows // QUAD,
        {"b": x.read(), "taps": product.taps_table(build), "y": matrices.write(QUAD)},
        {**product_uniforms(product, groups), "slices": slices, "padded": product.padded},
        layout=offsets_layout(product, groups),
        padded_axes=len(product.padded),
        slice_terms=_TERMS_PER_INVOCATION,
    )

    def dense(spans: Sequence[Span], step: int) -> list[Span]:
        """The same axes, of which the last is `step` apart in the matrices."""
        kept = [{name: span.stride(name) for name in product.tensors} for span in spans]
        return [
            Span(span.length, kept[axis] | {"b": step * total_length(spans[axis + 1 :])})
            for axis, span in enumerate(spans)
        ]

    return replace(
        product,
        tensors={**product.tensors, "b": matrices},
        batch=dense(product.batch, terms * windows),
        columns=dense(product.columns, 1),
        inner=dense(product.inner, windows),
        taps=None,
        padded=(),
    )
