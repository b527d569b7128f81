"""DeformConv: a convolution whose taps are moved by offsets, and read between the input's positions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.compute.blas import each_product
from opverify.oracle.compute.chunks import Chunk, chunk_shape, run_all, split
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, product_twins
from opverify.oracle.ops.products.contraction.sum_of_products import Prepare
from opverify.oracle.ops.products.conv import ForwardConvolution
from opverify.oracle.ops.products.deform_cases import draw_deform_conv
from opverify.oracle.ops.products.deformed_samples import Samples
from opverify.types.case import Case
from opverify.types.dtypes import Array


def _sizes(weights: Array) -> Array:
    return np.asarray(np.abs(finite_or_zero(weights.astype(np.float64))))


class DeformConv(ForwardConvolution, ops=["DeformConv"]):
    """The first factor of its products is the samples, which are made of X, the offsets and the mask."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.offset_groups: int = node.attributes["offset_group"]
        if self.offset_groups < 1 or self.channels % self.offset_groups:
            node.refuse("offset_group", f"must be 1 or more and divide X's {self.channels}, not {self.offset_groups}")
        images, _, *windows = self.outputs[0].shape
        taps = self.offset_groups * math.prod(self.kernel)
        for name, planes in (("offset", taps * len(windows)), ("mask", taps)):
            if (given := node.optional(name)) is not None:
                if given.shape != (images, planes, *windows):
                    node.refuse(name, f"must have the shape {[images, planes, *windows]}, not {list(given.shape)}")
                self.factors.append(given)
        # The zeros around the input are part of the samples.
        self.is_padded = False
        self.work += images * self.channels * math.prod((*self.kernel, *windows)) * 2 ** len(windows)

    def samples(self, images: Array, windows: Sequence[Array], channels: Array) -> Samples:
        """Those of some windows. `channels` has the axes [channel, window], and may be 1 long on the second."""
        taps, rank = math.prod(self.kernel), len(self.kernel)
        flat_windows = np.ravel_multi_index(tuple(windows), self.outputs[0].shape[2:])
        groups = channels // (self.channels // self.offset_groups) if self.offset_groups > 1 else np.zeros((1, 1), int)
        planes = groups[:, None] * taps + np.arange(taps)[:, None]

        def read(name: str, plane: Array) -> Array:
            given = self.node.input(name).numpy()
            return np.asarray(given.reshape(*given.shape[:2], -1)[images, plane, flat_windows], np.float64)

        origins = [
            window * slide.stride + tap[:, None] * slide.dilation - slide.before
            for slide, window, tap in zip(self.slides, windows, np.indices(self.kernel).reshape(rank, -1), strict=True)
        ]
        offsets = [read("offset", planes * rank + axis) for axis in range(rank)]
        mask = read("mask", planes) if self.node.optional("mask") else np.ones(())
        return Samples(self.x.numpy(), (images * self.channels + channels)[:, None], origins, offsets, mask)

    def _product(self, chunk: Chunk, name: str, prepare: Prepare, columns: Callable[[Samples], Array]) -> Array:
        """The prepared weights times what `columns` makes of the samples, within a chunk of the output."""
        images, _, *windows = chunk_shape(chunk)
        y = np.zeros((self.w.shape[0], images * math.prod(windows)))
        starts = [cut.start for cut in (chunk[0], *chunk[2:])]

        def multiply(piece: Chunk) -> None:
            places = np.unravel_index(np.arange(piece[0].start, piece[0].stop), (images, *windows))
            image, *window = (place + start for place, start in zip(places, starts, strict=True))
            own = columns(self.samples(image, window, np.arange(self.channels)[:, None]))
            target = y.reshape(self.groups, -1, y.shape[1])[..., piece[0]]
            self._weigh(name, prepare, own.reshape(self.groups, self.terms, -1), target)

        if self.w.size:
            run_all(each_product(list(split((y.shape[1], self.groups * self.terms), uncut=[1])), multiply))
        return np.moveaxis(y.reshape(len(y), images, *windows), 0, 1)[:, chunk[1]]

    def contract(self, chunk: Chunk, name: str, prepare: Prepare, padding: float) -> Array:
        return self._product(chunk, name, prepare, lambda samples: prepare(samples.values()))

    def with_errors_of_factors(self, sums: Estimate, chunk: Chunk) -> Estimate:
        precision = sums.precision
        inherited = self._product(chunk, "sizes", _sizes, lambda each: each.errors(precision))
        sums = replace(sums, error=sums.error + inherited)
        if self._largest_sample <= precision.largest:
            return sums
        breakdowns = self._product(chunk, "ones", lambda w: np.ones(w.shape), lambda each: each.breakdowns(precision))
        return sums.overflowing_at(lambda: breakdowns > 0, NON_FINITE_SPREADS)

    @cached_property
    def _largest_sample(self) -> float:
        """The most that interpolating may reach. It is NaN or infinite if X, an offset or the mask is."""
        x, offset, *mask = (float(np.abs(each.numpy()).max(initial=1)) for each in (self.x, *self.factors[2:]))
        return 2.0 ** len(self.kernel) * x * math.prod(mask) if math.isfinite(offset) else math.inf

    def listed(self, indices: tuple[Array, ...]) -> Array:
        images, filters, *windows = indices
        depth = self.w.shape[1]
        channels = filters // (self.w.shape[0] // self.groups) * depth + np.arange(depth)[:, None]
        weights = np.moveaxis(self.w.numpy()[filters].reshape(len(filters), depth, -1), 0, -1)
        return np.asarray(self.samples(images, windows, channels).values() * weights.astype(np.float64))

    def twins(self) -> Twins | None:
        """Their offsets and masks are 1 and -1 too, so their samples are exact."""
        return product_twins(self.node, [self.summed_axes(0), self.summed_axes(1)], self.terms, [1.0, 1.0])

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        return draw_deform_conv(generator)
