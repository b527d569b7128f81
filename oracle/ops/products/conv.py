"""Conv and ConvTranspose."""

import itertools
import math
import threading
from collections.abc import Hashable

import numpy as np

from opverify.errors import quote
from opverify.oracle.compute.blas import each_product
from opverify.oracle.compute.chunks import Chunk, chunk_shape, run_all, split, whole_chunk
from opverify.oracle.core.node import Node
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.products.contraction.sum_of_products import Addend, Prepare, SumOfProducts, prepared
from opverify.oracle.ops.products.conv_cases import draw_conv, draw_conv_transpose
from opverify.oracle.ops.windows.coverage import covering, covering_offsets, cropped, window_offsets
from opverify.oracle.ops.windows.geometry import Slide, each_tap, sliding, spatial_lengths, transposed
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape

_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 19, 1 << 22
"""Elements in the unfolded windows of one piece."""
_TAP_ELEMENTS = 1 << 15
"""A piece should have this many elements for each tap, to repay the call that copies them."""
_FEWEST_WINDOWS = 16
_BYTES_PER_KEPT_WEIGHT = 32
"""Large weights are kept in float64, in their several forms, only if the case has this many bytes for each."""


class Convolution(SumOfProducts):
    slides: list[Slide]
    # The windows of a chunk are gathered once for all filters.
    uncut = (1,)
    channel_axis: int
    """The axis of the weights that runs over the input's channels."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._lock = threading.Lock()
        self.x, self.w = self.factors = [node.input(position) for position in self.factor_positions]
        self.spatial, self.kernel = spatial_lengths(node, self.x), self.w.shape[2:]
        self.channels = self.x.shape[1]
        self.has_channels_last = node.flag("channels_last")
        """In X and in the output. `elements`, `contract` and `listed` still have them after the images."""
        if self.has_channels_last:
            self.spatial, self.channels = self.x.shape[1:-1], self.x.shape[-1]
        if len(self.kernel) != len(self.spatial) or 0 in self.kernel:
            cause = f"needs X's rank {len(self.x.shape)} and a window that is not empty, not {self.w}"
            node.refuse(self.factor_positions[1], cause)
        if (given := node.attributes["kernel_shape"]) and tuple(given) != self.kernel:
            node.refuse("kernel_shape", f"must be W's {list(self.kernel)}, not {quote(given)}")
        self.groups: int = node.attributes["group"]
        if self.groups < 1 or self.w.shape[0] % self.groups:
            node.refuse("group", f"must be 1 or more and divide W's {self.w.shape[0]}, not {self.groups}")

    def _declare(self, channels: int, filters: int, lengths: list[int]) -> None:
        """Checks the channels and the bias, and declares the output."""
        node = self.node
        if self.channels != channels:
            cause = f"{self.w} with group {self.groups} takes {channels} channels, not those of {self.x}"
            node.refuse(self.factor_positions[1], cause)
        shape = [self.x.shape[0], *lengths, filters] if self.has_channels_last else [self.x.shape[0], filters, *lengths]
        if (position := node.position("B")) is not None and (bias := node.optional(position)) is not None:
            if bias.shape != (filters,):
                node.refuse("B", f"must have the shape [{filters}], not {list(bias.shape)}")
            self.addend = Addend(position, (filters,) + (1,) * (0 if self.has_channels_last else len(lengths)))
        self.outputs = [node.output(self.x.dtype, shape)]
        self.work = self.x.shape[0] * self.w.size * math.prod(each.count for each in self.slides)

    @property
    def geometry(self) -> Hashable:
        return tuple(self.slides)

    def summed_axes(self, position: int) -> list[int]:
        """X reports none, since its windows overlap and so none of its axes runs over the terms."""
        return [self.channel_axis, *range(2, len(self.w.shape))] if position == 1 else []

    def _as_matrices(self, weights: Array) -> Array:
        """[group, row, term]"""
        return weights.reshape(self.groups, -1, math.prod(self.w.shape[1:]))

    def _weigh(self, name: str, prepare: Prepare, columns: Array, out: Array) -> None:
        """Multiplies `columns` [..., group, term, window] by the weights, into `out` [..., group, row, window]."""
        if self.w.size > max(_LARGEST_PIECE, self.nbytes // _BYTES_PER_KEPT_WEIGHT):
            matrices = self._as_matrices(self.elements(1))
            for groups, rows, _ in split(matrices.shape, coarse=True, uncut=[2]):
                np.matmul(prepare(matrices[groups, rows]), columns[..., groups, :, :], out=out[..., groups, rows, :])
            return
        with self._lock:
            if ("weights", name) not in self.kept:
                self.kept["weights", name] = prepared(self.elements(1), prepare)
        np.matmul(self._as_matrices(self.kept["weights", name]), columns, out=out)

    def _products(self, images: Array, groups: Array, offsets: Array, inside: Array, weights: Array) -> Array:
        """The terms of some outputs. `offsets` and `inside` are [tap, output]; `weights` is [channel, tap, output]."""
        planes, per_group = self.elements(0).reshape(self.x.shape[0], self.channels, -1), len(weights)
        channels = groups * per_group + np.arange(per_group)[:, None, None]
        return np.asarray(np.where(inside, planes[images, channels, offsets].astype(np.float64), 0) * weights)

    def _pieces(self, shape: Shape, elements_per_window: int) -> list[Chunk]:
        """Cuts [image, *windows] into pieces that stay small when their windows are unfolded into columns."""
        # Every piece pays for a call for each tap, and for reading all of the weights.
        elements = min(max(_SMALLEST_PIECE, math.prod(self.kernel) * _TAP_ELEMENTS, self.w.size), _LARGEST_PIECE)
        room = max(elements // elements_per_window, _FEWEST_WINDOWS)
        cuts: list[list[slice]] = []
        for length in reversed(shape):
            step = math.ceil(length / math.ceil(length / room))
            cuts.insert(0, [slice(start, min(start + step, length)) for start in range(0, length, step)])
            room = max(room // length, 1)
        return list(itertools.product(*cuts))


class ForwardConvolution(Convolution):
    """Each output is the sum over one window of the input."""

    channel_axis = 1

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.slides = sliding(node, self.spatial, self.kernel)
        self._declare(self.w.shape[1] * self.groups, self.w.shape[0], [each.count for each in self.slides])
        self.terms = math.prod(self.w.shape[1:])
        self.is_padded = any(each.before or each.after for each in self.slides)

    def contract(self, chunk: Chunk, name: str, prepare: Prepare, padding: float) -> Array:
        if not self.w.size:
            return np.zeros(chunk_shape(chunk))
        images, filters = self.elements(0)[chunk[0]], self.w.shape[0] // self.groups
        y = np.empty((len(images), self.w.shape[0], *chunk_shape(chunk[2:])))
        slides, read = zip(*map(cropped, self.slides, chunk[2:]), strict=True)
        images = images[:, :, *read]

        def convolve(piece: Chunk) -> None:
            windows = piece[1:]
            own_slides, reach = zip(*map(cropped, slides, windows), strict=True)
            source = prepare(images[piece[0], :, *reach])
            columns = np.full((*source.shape[:2], *self.kernel, *chunk_shape(windows)), padding)
            for tap, positions in each_tap(own_slides, whole_chunk(chunk_shape(windows))):
                columns[tap] = source[positions]
            # The windows of a piece are neighbours in memory, so this is a view.
            target = y[piece[0], :, *windows].reshape(len(source), self.groups, filters, -1, copy=False)
            self._weigh(name, prepare, columns.reshape(len(source), self.groups, self.terms, -1), target)

        pieces = self._pieces((len(y), *y.shape[2:]), self.terms * self.groups)
        run_all(each_product(pieces, convolve))
        return y[:, chunk[1]]

    def listed(self, indices: tuple[Array, ...]) -> Array:
        images, filters, *windows = indices
        weights = np.moveaxis(self.elements(1)[filters].reshape(len(filters), self.w.shape[1], -1), 0, -1)
        groups = filters // (self.w.shape[0] // self.groups)
        return self._products(images, groups, *window_offsets(self.slides, windows), weights.astype(np.float64))


class Conv(ForwardConvolution, ops=["Conv"]):
    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        return draw_conv(generator)


class ConvTranspose(Convolution, ops=["ConvTranspose"]):
    channel_axis = 0

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.slides = transposed(node, self.spatial, self.kernel)
        self._declare(self.w.shape[0], self.w.shape[1] * self.groups, [each.length for each in self.slides])
        self.terms = self.w.shape[0] // self.groups * math.prod(each.overlap for each in self.slides)

    def _as_matrices(self, weights: Array) -> Array:
        return super()._as_matrices(weights).mT

    def contract(self, chunk: Chunk, name: str, prepare: Prepare, padding: float) -> Array:
        slides, windows = zip(*map(covering, self.slides, chunk[2:]), strict=True)
        x = self.x.numpy()[chunk[0], :, *windows]
        y = np.zeros((len(x), self.outputs[0].shape[1], *chunk_shape(chunk[2:])))
        if not x.size:
            return y[:, chunk[1]]

        def spread(piece: Chunk) -> Array:
            source = prepare(x[piece[0], :, *piece[1:]])
            windows = math.prod(source.shape[2:])
            product = np.empty((len(source), self.groups, math.prod(self.w.shape[1:]), windows), source.dtype)
            self._weigh(name, prepare, source.reshape(len(source), self.groups, -1, windows), product)
            return np.asarray(product.reshape(len(source), -1, *self.kernel, *chunk_shape(piece[1:])))

        pieces = self._pieces((len(x), *x.shape[2:]), y.shape[1] * math.prod(self.kernel))
        # The windows of two pieces overlap, so one thread adds them all up.
        for columns, piece in zip(each_product(pieces, spread), pieces, strict=True):
            for tap, positions in each_tap(slides, piece[1:]):
                y[piece[0]][positions] += columns[tap]
        return y[:, chunk[1]]

    def listed(self, indices: tuple[Array, ...]) -> Array:
        images, filters, *positions = indices
        groups, members = np.divmod(filters, self.w.shape[1])
        by_group = self.w.numpy().reshape(self.groups, -1, self.w.shape[1], math.prod(self.kernel))
        weights = np.moveaxis(by_group[groups, :, members], 0, -1).astype(np.float64)
        return self._products(images, groups, *covering_offsets(self.slides, positions), weights)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        return draw_conv_transpose(generator)
