"""Sums of products over strided operands: a tiled kernel for matrices, and a direct one for the rest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.types.dtypes import Array, is_float

_QUAD = 4
_LONGEST_LOOP = 2048
"""Turns of one invocation. A longer sum is cut into parts, which a further pass adds up."""
_BUSY_INVOCATIONS = 1 << 18
_BUSY_TILES = 256
_FEWEST_TILED = 4
"""A product with fewer rows, columns or terms reuses too little to gain from tiles."""


@dataclass(frozen=True)
class Span:
    """One axis of the iteration, and the step that it takes in each tensor that has it."""

    length: int
    strides: Mapping[str, int] = field(default_factory=dict)

    def stride(self, tensor: str) -> int:
        return self.strides.get(tensor, 0)


@dataclass(frozen=True)
class Product:
    """y = scale * (a @ b) + weight * c, in which b and c may be missing. y is dense."""

    tensors: Mapping[str, Storage]
    batch: Sequence[Span]
    rows: Sequence[Span]
    columns: Sequence[Span]
    inner: Sequence[Span]
    scale: float = 1.0
    weight: float = 1.0
    taps: Array | None = None
    """For a convolution, each term's offset in b, then its position along each padded axis."""
    padded: Sequence[int] = ()
    """Those axes' lengths. The columns' strides for `at0`, `at1`, ... give their own positions along them."""


class Tile(NamedTuple):
    """A workgroup is `down` by `across` invocations, and each sums `tall` by `wide` blocks of 4 x 4."""

    down: int
    across: int
    tall: int
    wide: int
    depth: int
    """The terms that workgroup memory holds at a time."""
    cost: float
    """The relative time of one multiplication."""

    @property
    def rows(self) -> int:
        return _QUAD * self.down * self.tall

    @property
    def columns(self) -> int:
        return _QUAD * self.across * self.wide


TILES = (
    Tile(16, 16, 2, 2, 8, 1.0),
    Tile(8, 16, 2, 2, 8, 1.1),
    Tile(16, 8, 2, 2, 8, 1.1),
    Tile(16, 16, 1, 1, 16, 1.5),
    Tile(4, 32, 2, 1, 8, 1.5),
    Tile(4, 32, 1, 1, 8, 2.2),
)


def total(spans: Sequence[Span]) -> int:
    return math.prod(each.length for each in spans)


def sum_dtype(tensor: Storage) -> str:
    """Of partial results. Integers wrap around, so their sign plays no part."""
    return ("float" if is_float(tensor.dtype) else "uint") + ("64" if tensor.itemsize == 8 else "32")


def multiply(build: Builder, product: Product) -> None:
    extents = [total(each) for each in (product.rows, product.columns, product.inner)]
    is_matrix = (
        "b" in product.tensors and sum_dtype(product.tensors["y"]) == "float32" and min(extents) >= _FEWEST_TILED
    )
    if product.taps is not None or is_matrix:
        _tiled(build, product)
    else:
        _direct(build, product)


def _merged(spans: Sequence[Span]) -> list[Span]:
    """As few axes as possible, each of which costs the shader a division; at least one."""
    merged: list[Span] = []
    for span in spans:
        if span.length == 1:
            continue
        names = {*span.strides, *merged[-1].strides} if merged else ()
        if merged and all(merged[-1].stride(name) == span.stride(name) * span.length for name in names):
            span = Span(merged.pop().length * span.length, span.strides)
        merged.append(span)
    return merged or [Span(1)]


def _describe(
    product: Product, groups: Mapping[str, Sequence[Span]]
) -> tuple[dict[str, Scalar | Sequence[Scalar]], tuple[tuple[str, int, tuple[str, ...]], ...]]:
    """The uniforms and the `layout` constant of offsets.wgsl."""
    uniforms: dict[str, Scalar | Sequence[Scalar]] = {}
    names = (*product.tensors, *(f"at{n}" for n in range(len(product.padded))))
    for group, spans in groups.items():
        uniforms |= {group: total(spans), f"{group}_length": [each.length for each in spans]}
        uniforms |= {f"{group}_{name}_": [each.stride(name) for each in spans] for name in names}
    for name, factor in (("scale", product.scale), ("weight", product.weight)):
        if product.tensors["y"].dtype == "float64":
            uniforms[name] = np.array([factor], np.float64).view(np.uint32).tolist()
        elif is_float(product.tensors["y"].dtype):
            uniforms[name] = float(factor)
        elif factor.is_integer():
            uniforms[name] = [int(factor) % 2**32, (int(factor) >> 32) % 2**32]
        else:
            raise Unsupported("integer tensors need whole numbers for alpha and beta")
    return uniforms, tuple((group, len(spans), names) for group, spans in groups.items())


def _in_parts(build: Builder, product: Product, parts: int) -> tuple[Product, Product | None]:
    """The product without its last touches, once for each part of the sum, and the pass that finishes it."""
    if parts == 1:
        return product, None
    y = product.tensors["y"]
    partial = build.scratch(sum_dtype(y), parts * y.size)
    factors = {name: each for name, each in product.tensors.items() if name != "c"}
    rest = {name: each for name, each in product.tensors.items() if name != "b"}
    outputs = [
        Span(each.length, {"a": each.stride("y"), "y": each.stride("y"), "c": each.stride("c")})
        for each in (*product.batch, *product.rows, *product.columns)
    ]
    finish = Product(
        rest | {"a": partial}, outputs, [], [], [Span(parts, {"a": y.size})], product.scale, product.weight
    )
    return replace(product, tensors=factors | {"y": partial}, scale=1.0), finish


def _direct(build: Builder, product: Product) -> None:
    outputs = _merged(sorted((*product.batch, *product.rows, *product.columns), key=lambda each: -each.stride("y")))
    inner = _merged(product.inner)
    count, terms = total(outputs), total(inner)
    largest = max(("a", "b"), key=lambda name: product.tensors[name].size if name in product.tensors else -1)
    team = 1
    # Neighbouring invocations read neighbouring elements: along the sum, or along the output.
    if inner[-1].stride(largest) == 1 or count < 16:
        team = min(build.workgroup_size & -build.workgroup_size, 1 << (terms // 32).bit_length())
    each = math.ceil(terms / team)
    parts = max(math.ceil(each / _LONGEST_LOOP), min(each // 32, _BUSY_INVOCATIONS // max(count * team, 1)), 1)
    first, finish = _in_parts(build, product, parts)
    uniforms, layout = _describe(first, {"outputs": outputs, "inner": inner})
    build.dispatch(
        "dot",
        parts * count * team,
        {name: tensor.write() if name == "y" else tensor.read() for name, tensor in first.tensors.items()},
        uniforms | {"team": team, "part_length": math.ceil(each / parts) * team},
        layout=layout,
        arithmetic=sum_dtype(product.tensors["a"]),
    )
    if finish:
        _direct(build, finish)


def choose_tile(batch: int, rows: int, columns: int, terms: int) -> tuple[Tile, int]:
    """The tile and the number of parts of the sum that should take the least time."""

    def time(choice: tuple[Tile, int]) -> float:
        tile, parts = choice
        tiles = batch * math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns) * parts
        # Few tiles leave much of a large GPU idle, and each part is written and read again.
        area = tile.rows * tile.columns
        summing = max(tiles * area, _BUSY_TILES * tile.down * tile.across * 32) * (terms / parts + 32) * tile.cost
        return summing + (parts > 1) * (batch * rows * columns * parts * 60 + 5e7)

    fewest = math.ceil(terms / (8 * _LONGEST_LOOP))
    splits = [fewest << n for n in range(9) if n == 0 or terms // (fewest << n) >= 64]
    return min(((tile, parts) for tile in TILES for parts in splits), key=time)


def _tiled(build: Builder, product: Product) -> None:
    if product.taps is None and any(each.stride("y") == 1 and each.length > 1 for each in product.rows):
        product = _swapped(product)
    groups = {name: _merged(getattr(product, name)) for name in ("batch", "rows", "columns", "inner")}
    batch, rows, columns, terms = map(total, groups.values())
    tile, parts = choose_tile(batch, rows, columns, terms)
    first, finish = _in_parts(build, product, parts)
    is_windowed = product.taps is not None

    def lanes(name: str, group: str) -> int:
        """4 if the tensor holds the group's last axis as aligned vectors."""
        last = groups[group][-1]
        others = [each for spans in groups.values() for each in spans if each is not last]
        is_aligned = last.length % _QUAD == 0 and all(each.stride(name) % _QUAD == 0 for each in others)
        return _QUAD if last.stride(name) == 1 and is_aligned else 1

    y = first.tensors["y"]
    uses: dict[str, Use] = {
        "a": first.tensors["a"].read(lanes("a", "rows")),
        "b": first.tensors["b"].read(1 if is_windowed else lanes("b", "columns")),
        # Single stores let neighbouring invocations take neighbouring windows, whose loads then coalesce.
        "y": y.write(1 if is_windowed and y.itemsize == 4 else lanes("y", "columns")),
    }
    if "c" in first.tensors:
        uses["c"] = first.tensors["c"].read()
    if product.taps is not None:
        units = np.pad(product.taps, ((0, 0), (0, -product.taps.shape[1] % _QUAD)))
        uses["taps"] = build.table(units.astype(np.uint32)).read(_QUAD)
    uniforms, layout = _describe(first, groups)
    tiles = [math.ceil(columns / tile.columns), math.ceil(rows / tile.rows), batch, parts]
    uniforms |= {"tiles": tiles, "steps": math.ceil(terms / parts / tile.depth), "padded": product.padded}
    build.dispatch(
        "matrix",
        math.prod(tiles) * tile.down * tile.across,
        uses,
        uniforms | {"part_size": product.tensors["y"].size},
        workgroup_size=tile.down * tile.across,
        layout=layout,
        tile=tile,
        padded=len(product.padded),
        adds_to_rows=not any(each.stride("c") for each in product.columns),
        along_sum=tuple(groups["inner"][-1].stride(name) == 1 for name in "ab"),
    )
    if finish:
        _direct(build, finish)


def _swapped(product: Product) -> Product:
    """The same product with its factors exchanged, so that its rows become its columns."""
    other = {"a": "b", "b": "a"}

    def swap(spans: Sequence[Span]) -> list[Span]:
        return [Span(each.length, {other.get(name, name): n for name, n in each.strides.items()}) for each in spans]

    tensors = {other.get(name, name): each for name, each in product.tensors.items()}
    batch, rows, columns, inner = map(swap, (product.batch, product.columns, product.rows, product.inner))
    return replace(product, tensors=tensors, batch=batch, rows=rows, columns=columns, inner=inner)
