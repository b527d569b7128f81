"""DFT and STFT."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import SHORT_FLOATS, Precision
from opverify.oracle.compute.chunks import Chunk, spread_over
from opverify.oracle.compute.shapes import with_axis
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, sum_twins
from opverify.oracle.ops.signals.spectrum import transformed
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape
from opverify.types.tensor import Tensor

_REAL, _COMPLEX = 1, 2
"""The length of the last axis."""
_AXIS_INPUT_SINCE = 20
_DEFAULT_AXIS = -2
_BYTES_PER_POINT = 200
"""For judging a line, which is transformed whole."""
_LONGEST_WITH_TWINS = 1 << 14
"""In a longer transform, coarse factors may lose as much as one term of a twin."""
_MODEL_FRAMES = (400, 512, 20, 320, 1024, 2048, 1200, 509)
_MOST_OVERLAP = 4
"""The frames that share one sample, in a drawn case that is not small."""


def _positive(node: Node, name: str) -> int | None:
    given = node.scalar(name)
    if given is not None and given < 1:
        node.refuse(name, f"must be at least 1, not {given}")
    return None if given is None else int(given)


class Fourier(Operator):
    """Transforms each line of `samples` along `axis`, after multiplying it by `window`."""

    x: Tensor
    parts: int
    """Whether x is _REAL or _COMPLEX."""
    axis: int
    length: int
    """Of the transform."""
    onesided: bool
    inverse = False
    window: Tensor | None = None

    @abstractmethod
    def samples(self) -> Array:
        """A view of x that has the output's shape, except along `axis` and the last axis."""

    @property
    def has_real_output(self) -> bool:
        """Whether x is the first half of a spectrum, whose second half is its mirror image."""
        return self.inverse and self.onesided

    @property
    def bins(self) -> int:
        """The length of an output's line."""
        return self.length // 2 + 1 if self.onesided and not self.inverse else self.length

    def _declare(self, lines: Shape) -> None:
        """`lines` is the output's shape without the parts. Its entry for `axis` does not matter."""
        shape = (*with_axis(lines, self.axis, self.bins), _REAL if self.has_real_output else _COMPLEX)
        self.outputs = [self.node.output(self.x.dtype, shape)]
        self.work = 4 * self.outputs[0].size * self.length.bit_length()
        self.piece_bytes = _BYTES_PER_POINT * self.length if self.outputs[0].size else 0

    def answers(self) -> list[Answer]:
        output = self.outputs[0]
        return [Answer(output, self._block, uncut=(self.axis, len(output.shape) - 1))]

    def terms(self, precision: Precision, lines: Array) -> Estimate:
        """What is transformed, for `lines` of the samples. Both are [..., position, part]."""
        terms = Estimate.read(precision, self.mirrored(lines) if self.has_real_output else lines)
        return terms if self.window is None else terms * Estimate.read(precision, self.window.numpy()[:, None])

    def mirrored(self, half: Array) -> Array:
        """The whole spectrum of a real signal."""
        whole = np.zeros((*half.shape[:-2], self.length, _COMPLEX), half.dtype)
        whole[..., : half.shape[-2], :] = half
        images = whole[..., (self.length - 1) // 2 : 0 : -1, :]
        whole[..., self.length // 2 + 1 :, :] = images * np.array([1, -1], half.dtype)
        return whole

    def spectrum(self, terms: Estimate) -> tuple[Estimate, Array | None]:
        return transformed(terms, self.length, self.inverse, self.bins)

    def _block(self, chunk: Chunk, bounded: bool) -> Block:
        whole_lines = with_axis(chunk[:-1], self.axis, slice(None))
        precision = Precision.of(self.node, self.x.dtype).tracking(bounded)
        terms = self.terms(precision, np.moveaxis(self.samples()[whole_lines], self.axis, -2))
        result, norm = self.spectrum(terms)
        inside = (*with_axis((slice(None),) * len(whole_lines), self.axis, chunk[self.axis]), chunk[-1])

        def cut(part: Array) -> Array:
            return spread_over(np.moveaxis(part, -2, self.axis), inside)

        def by_line(marks: Array) -> Array:
            return cut(np.asarray(marks.any((-2, -1), keepdims=True)))

        block = result.rearranged(cut).block(self.x.dtype, None if norm is None else cut(norm))
        is_unusual = ~np.isfinite(terms.value)
        if not is_unusual.any():
            return block
        if self.has_real_output:
            # The imaginary parts of the bins that are their own mirror images have no weight.
            if self.node.reads(NON_FINITE_SPREADS):
                is_reached = by_line(is_unusual)
                block = block.also_accepting(lambda actual: is_reached & ~np.isfinite(actual))
            is_unusual[..., 2 * np.arange(self.length) % self.length == 0, 1] = False
        return self._spoiled(block, by_line(is_unusual))

    def _spoiled(self, block: Block, is_spoiled: Array) -> Block:
        """For lines with a NaN or an infinity among their terms.

        Which of those an output becomes depends on the algorithm, and it may stay finite where the factor is 0. So it
        is only asked that one part of each bin is not finite, or one element of a real line.
        """
        witnesses = self.axis if self.has_real_output else -1

        def accepts(actual: Array) -> Array:
            is_partial = actual.shape[witnesses] < self.outputs[0].shape[witnesses]
            shows = is_partial | ~np.isfinite(actual).all(witnesses, keepdims=True)
            return np.broadcast_to(is_spoiled & shows, actual.shape)

        return replace(block, values=np.where(is_spoiled, np.nan, block.values)).also_accepting(accepts)

    def _twins_along(self, axis: int) -> Twins | None:
        """Sparse impulses along `axis` of x. A float32 bound shows one dropped term without them."""
        if self.x.dtype not in SHORT_FLOATS or self.length > _LONGEST_WITH_TWINS:
            return None
        # An inverse transform is a mean of rotated terms, and a forward one is `length` times that.
        means = sum_twins(self.node, [axis], is_mean=True, window=self.length)
        if means is None:
            return None

        def twin(number: int) -> Case:
            case = means.twin(number)
            assert case.atol is not None
            case.atol *= 1 if self.inverse else self.length
            if self.window is not None:
                case.inputs[2] = Tensor.from_numpy(np.ones(self.length, NUMPY_DTYPES[self.x.dtype]))
            return case

        return replace(means, twin=twin)


class DFT(Fourier, ops=["DFT"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("input")
        shape = self.x.shape
        if len(shape) < 2 or shape[-1] not in (_REAL, _COMPLEX):
            node.refuse("input", f"needs a signal axis and then a last axis of 1 or 2, not shape {list(shape)}")
        self.parts = shape[-1]
        given = node.attributes["axis"] if "axis" in node.attributes else node.scalar("axis")
        (self.axis,) = node.axes("axis", [_DEFAULT_AXIS if given is None else int(given)], len(shape))
        if self.axis == len(shape) - 1:
            node.refuse("axis", "the last axis holds the real and imaginary parts, and cannot be transformed")
        self.inverse, self.onesided = node.flag("inverse"), node.flag("onesided")
        if self.onesided and self.parts != (_COMPLEX if self.inverse else _REAL):
            needed = "complex input if it is inverse" if self.inverse else "real input unless it is inverse"
            node.refuse("onesided", f"a onesided transform needs {needed}")
        available = shape[self.axis]
        self.length = _positive(node, "dft_length") or (2 * (available - 1) if self.has_real_output else available)
        if self.length < 1:
            node.refuse("input", f"axis {self.axis} of length {available} is too short to go without dft_length")
        self.taken = min(available, self.length // 2 + 1 if self.has_real_output else self.length)
        """The elements of each line that count."""
        self._declare(shape[:-1])

    def samples(self) -> Array:
        return self.x.numpy()[(slice(None),) * self.axis + (slice(self.taken),)]

    def twins(self) -> Twins | None:
        return self._twins_along(self.axis)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version = generator.opset()
        dtype, rank = generator.dtype(), generator.rank(1, 4)
        inverse, onesided = generator.flag("inverse"), generator.flag("onesided")
        is_complex = inverse if onesided else generator.flag("complex")
        axis = generator.axis(rank, negative=False)
        # A large case would take gigabytes to pad to Bluestein's length, so it gets many lines of a model's length.
        shape: Shape
        if generator.size == "large":
            frame = generator.pick(_MODEL_FRAMES)
            shape, axis = (math.prod(generator.shape(rank)) // (2 * frame), frame), 1
        else:
            shape = generator.shape(rank, filled=[axis])
        rank, available = len(shape), shape[axis]
        natural = 2 * (available - 1) if inverse and onesided else available
        lengths = {"absent": natural, "same": natural, "cut": natural * 2 // 3, "padded": natural + 1 + natural // 4}
        kind = generator.pick(["absent", *lengths], "dft_length")
        is_absent = kind == "absent" and natural > 0
        length = None if is_absent else np.array(max(lengths[kind], 1), generator.dtype(1))
        x = generator.tensor(dtype, (*shape, _COMPLEX if is_complex else _REAL))
        flags = {"inverse": int(inverse), "onesided": int(onesided)}
        written = axis - rank - 1 if generator.flag("negative_axis", one_in=3) else axis
        if version < _AXIS_INPUT_SINCE:
            return generator.case([x, length], axis=None if written == 1 else written, **flags)
        return generator.case([x, length, None if written == _DEFAULT_AXIS else np.array(written, np.int64)], **flags)


class STFT(Fourier, ops=["STFT"]):
    axis = 2

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, self.window = node.input("signal"), node.optional("window")
        shape = self.x.shape
        # PyTorch exports a real signal without its last axis, and runtimes accept that.
        if len(shape) < 2 or shape[2:] not in ((), (_REAL,), (_COMPLEX,)):
            node.refuse("signal", f"must have shape [batch, length, 1 or 2], not {list(shape)}")
        self.parts = math.prod(shape[2:])
        self.onesided = node.flag("onesided")
        if self.onesided and self.parts == _COMPLEX:
            node.refuse("onesided", "must be 0 for a complex signal")
        self.step = _positive(node, "frame_step") or 1
        if self.window is not None and (len(self.window.shape) != 1 or not self.window.size):
            node.refuse("window", f"must have rank 1 and not be empty, not shape {list(self.window.shape)}")
        self.length = _positive(node, "frame_length") or (shape[1] if self.window is None else self.window.size)
        if self.window is not None and self.window.size != self.length:
            node.refuse("window", f"has {self.window.size} elements, and frame_length is {self.length}")
        if not 0 < self.length <= shape[1]:
            node.refuse("signal", f"its {shape[1]} samples do not fill a frame of {self.length or 1}")
        self.frames = (shape[1] - self.length) // self.step + 1
        self._declare((shape[0], self.frames, self.length))

    def signal(self) -> Array:
        return self.x.numpy().reshape(*self.x.shape[:2], self.parts)

    def samples(self) -> Array:
        return np.moveaxis(sliding_window_view(self.signal(), self.length, axis=1)[:, :: self.step], -1, self.axis)

    def twins(self) -> Twins | None:
        return self._twins_along(1)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, integers = generator.dtype(), generator.dtype(1)
        shape = generator.shape(2, filled=[1])
        batch, samples = sorted(shape) if generator.size != "small" else shape
        if generator.size == "small":
            length = generator.integer(1, samples)
            step = generator.integer(1, length + 1)
        else:
            length = min(generator.pick(_MODEL_FRAMES), samples)
            steps = [length] if generator.size == "large" else [length // _MOST_OVERLAP, length * 2 // 5, length]
            step = max(generator.pick(steps), 1)
        is_complex = generator.size != "large" and generator.flag("complex", one_in=4)
        onesided = not is_complex and not generator.flag("twosided", one_in=3)
        framing = generator.pick(["window", "both", "window", "both", "frame_length", "neither"], "framing")
        if framing == "neither" and generator.size == "large":
            framing = "frame_length"
        signal = generator.tensor(dtype, (batch, samples, _COMPLEX if is_complex else _REAL))
        window = generator.tensor(dtype, [length], terms=length) if framing in ("window", "both") else None
        frame_length = np.array(length, integers) if framing in ("frame_length", "both") else None
        return generator.case([signal, np.array(step, integers), window, frame_length], onesided=int(onesided))
