"""A sum of products over strided operands, as dot.py, thin.py and matrix.py take it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.types.dtypes import Array, is_float

LONGEST_LOOP = 2048
"""The most turns of one invocation's loop. A longer sum is cut into parts, which a further pass adds up."""
QUAD = 4
"""The sums that the kernels for matrices keep in one vector."""


@dataclass(frozen=True)
class Span:
    """One axis of the iteration, and the step that it takes in each tensor that has it."""

    length: int
    strides: Mapping[str, int] = field(default_factory=dict)

    def stride(self, tensor: str) -> int:
        return self.strides.get(tensor, 0)

    def continues(self, outer: "Span") -> bool:
        """Whether every tensor walks `outer` and then this as one axis."""
        return all(outer.stride(name) == self.stride(name) * self.length for name in {*self.strides, *outer.strides})


@dataclass(frozen=True)
class Product:
    """y = scale * (a @ b) + weight * c, in which b and c may be missing. y is dense."""

    tensors: Mapping[str, Storage]
    batch: Sequence[Span]
    rows: Sequence[Span]
    columns: Sequence[Span]
    inner: Sequence[Span]
    """The axes that are summed over."""
    scale: float = 1.0
    weight: float = 1.0
    taps: Array | None = None
    """For a convolution, each term's offset in b, then its position along each padded axis."""
    padded: Sequence[int] = ()
    """Those axes' lengths. The columns' strides for `at0`, `at1`, ... give their own positions along them."""

    @property
    def outputs(self) -> list[Span]:
        return [*self.batch, *self.rows, *self.columns]

    def groups(self) -> dict[str, list[Span]]:
        """The merged axes of a stack of matrix products."""
        spans = {"batch": self.batch, "rows": self.rows, "columns": self.columns, "inner": self.inner}
        return {name: merge_spans(each) for name, each in spans.items()}

    def uses(self, lanes: Mapping[str, int]) -> dict[str, Use]:
        """The tensors as a pass binds them. Those that `lanes` leaves out are accessed an element at a time."""
        return {
            name: (tensor.write if name == "y" else tensor.read)(lanes.get(name, 1))
            for name, tensor in self.tensors.items()
        }

    def taps_table(self, build: Builder) -> Use:
        """`taps` on the device, as taps.wgsl reads it."""
        assert self.taps is not None
        in_whole_vectors = np.pad(self.taps, ((0, 0), (0, -self.taps.shape[1] % QUAD)))
        return build.table(in_whole_vectors.astype(np.uint32)).read(QUAD)

    def swapped(self) -> "Product":
        """The same product with its factors exchanged, so that its rows become its columns."""
        other = {"a": "b", "b": "a"}

        def swap(span: Span) -> Span:
            return Span(span.length, {other.get(name, name): stride for name, stride in span.strides.items()})

        return replace(
            self,
            tensors={other.get(name, name): tensor for name, tensor in self.tensors.items()},
            batch=[swap(span) for span in self.batch],
            rows=[swap(span) for span in self.columns],
            columns=[swap(span) for span in self.rows],
            inner=[swap(span) for span in self.inner],
        )


def total_length(spans: Sequence[Span]) -> int:
    return math.prod(span.length for span in spans)


def sum_dtype(tensor: Storage) -> str:
    """The dtype of partial results. Integers wrap around, so their sign plays no part."""
    if is_float(tensor.dtype):
        return "float64" if tensor.itemsize == 8 else "float32"
    return "uint64" if tensor.itemsize == 8 else "uint32"


def merge_spans(spans: Sequence[Span]) -> list[Span]:
    """Leaves as few axes as possible, since each costs the shader a division, but at least one."""
    merged: list[Span] = []
    for span in spans:
        if span.length == 1:
            continue
        if merged and span.continues(merged[-1]):
            merged[-1] = Span(merged[-1].length * span.length, span.strides)
        else:
            merged.append(span)
    return merged or [Span(1)]


def has_vectors(groups: Mapping[str, Sequence[Span]], tensor: str, group: str, lanes: int) -> bool:
    """Whether the tensor holds the group's last axis as aligned vectors of so many lanes."""
    last = groups[group][-1]
    others = [span for spans in groups.values() for span in spans if span is not last]
    is_aligned = last.length % lanes == 0 and all(span.stride(tensor) % lanes == 0 for span in others)
    return last.stride(tensor) == 1 and is_aligned


def split_sum(build: Builder, product: Product, parts: int) -> tuple[Product, Product | None]:
    """Cuts the sum into parts.

    The first product writes each part's plain sum. The second adds up the parts, and applies the scale and the
    addend. With one part there is no second.
    """
    if parts == 1:
        return product, None
    y = product.tensors["y"]
    partials = build.scratch(sum_dtype(y), parts * y.size)
    without_addend = {name: tensor for name, tensor in product.tensors.items() if name != "c"}
    without_b = {name: tensor for name, tensor in product.tensors.items() if name != "b"}
    outputs = [
        Span(span.length, {"a": span.stride("y"), "y": span.stride("y"), "c": span.stride("c")})
        for span in product.outputs
    ]
    finish = Product(
        without_b | {"a": partials},
        batch=outputs,
        rows=[],
        columns=[],
        inner=[Span(parts, {"a": y.size})],
        scale=product.scale,
        weight=product.weight,
    )
    return replace(product, tensors=without_addend | {"y": partials}, scale=1.0), finish


def offsets_layout(
    product: Product, groups: Mapping[str, Sequence[Span]]
) -> tuple[tuple[str, int, tuple[str, ...]], ...]:
    """The `layout` of offsets.wgsl: each group's name, its number of axes, and what it has strides in."""
    return tuple((group, len(spans), _strided_names(product)) for group, spans in groups.items())


def product_uniforms(product: Product, groups: Mapping[str, Sequence[Span]]) -> dict[str, Scalar | Sequence[Scalar]]:
    """The lengths and strides for offsets.wgsl, and the two factors."""
    uniforms: dict[str, Scalar | Sequence[Scalar]] = {}
    for group, spans in groups.items():
        uniforms[group] = total_length(spans)
        uniforms[f"{group}_length"] = [span.length for span in spans]
        for name in _strided_names(product):
            uniforms[f"{group}_{name}_"] = [span.stride(name) for span in spans]
    dtype = product.tensors["y"].dtype
    return uniforms | {"scale": _factor(product.scale, dtype), "weight": _factor(product.weight, dtype)}


def _strided_names(product: Product) -> tuple[str, ...]:
    positions = [f"at{n}" for n in range(len(product.padded))]
    return (*product.tensors, *positions)


def _factor(factor: float, dtype: str) -> float | list[int]:
    """An f32, or the two words of a float64 or of an integer."""
    if dtype == "float64":
        return [int(word) for word in np.array([factor], np.float64).view(np.uint32)]
    if is_float(dtype):
        return float(factor)
    if not factor.is_integer():
        raise Unsupported("integer tensors need whole numbers for alpha and beta")
    return [int(factor) % 2**32, (int(factor) >> 32) % 2**32]
