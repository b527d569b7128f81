"""A depthwise convolution that looks only back, and finds what came before a sequence in its state."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Sums, replayed, summed
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.ops.elementwise.activations import ACTIVATIONS
from opverify.oracle.ops.recurrences.causal.layout import AXES, Coordinates, Layout
from opverify.oracle.ops.recurrences.shapes import require_rank, require_shape, within_range
from opverify.types.dtypes import Array

_STEEPEST_SILU = 1.1
_WORK_PER_TAP = 50
"""The oracle's cost of gathering one term, in multiplications of a matrix product."""


class CausalConvolution(Operator):
    x: Layout
    y: Layout
    state: Layout
    update: Layout | None = None
    state_name: str
    offsets: Array
    """The tokens before each sequence, and then the count of all tokens."""
    first_channel = 0
    """Of the input, if only some of its channels are convolved."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.dtype = node.input("input").dtype
        self.channels, _, self.taps = require_rank(node, "weight", 3)
        require_shape(node, "weight", (self.channels, 1, self.taps))
        if not self.taps:
            node.refuse("weight", "needs at least one tap")
        require_shape(node, "bias", (self.channels,))
        self.dilation = within_range(node, "dilation", 1)
        self.reach = (self.taps - 1) * self.dilation
        self.is_activated = node.choice("activation", ("none", "silu", "swish")) != "none"

    def declare_outputs(self) -> None:
        """Call once the layouts are known."""
        node = self.node
        if self.y.length("channel") != self.channels:
            node.refuse("weight", f"is for {self.channels} channels, but the input has {self.y.length('channel')}")
        require_shape(node, self.state_name, self.state.shape)
        layouts = [self.y, self.state, *([self.update] if self.update else [])]
        self.outputs = [node.output(self.dtype, each.shape) for each in layouts]
        self.work = _WORK_PER_TAP * self.taps * self.outputs[0].size

    @property
    def is_packed(self) -> bool:
        """Whether the sequences follow each other on the axis of positions."""
        return "item" not in self.x.names

    def _lengths(self, items: Array) -> Array:
        return np.asarray(self.offsets[items + 1] - self.offsets[items])

    def captured(self, items: Array) -> Array:
        """The most tokens of these sequences that `state_update` is to hold."""
        return self._lengths(items)

    def samples(self, items: Array, positions: Array, channels: Array) -> Array:
        """The input's elements. Those at negative positions come from the end of the state."""
        x, state = self.x, self.state
        starts = self.offsets[items] * x.stride("position") if self.is_packed else items * x.stride("item")
        places = starts + positions * x.stride("position") + (channels + self.first_channel) * x.stride("channel")
        elements = self.node.input("input").numpy().ravel()
        found = elements.take(places, mode="clip") if elements.size else np.zeros(places.shape, elements.dtype)
        is_past = np.broadcast_to(positions < 0, found.shape)
        if not np.any(positions < 0):
            return np.asarray(found)
        if (given := self.node.optional(self.state_name)) is None:
            found[is_past] = 0
            return np.asarray(found)
        past = [np.array(state.length("slot") - 1), items, positions + state.length("position"), channels]
        places = sum(
            np.broadcast_to(at, found.shape)[is_past] * state.stride(name) for name, at in zip(AXES, past, strict=True)
        )
        found[is_past] = given.numpy().ravel()[places]
        return np.asarray(found)

    def located(self, at: Coordinates) -> tuple[Array, Array, Array]:
        """The sequence of each of these outputs, its position in that, and its channel."""
        if not self.is_packed:
            return at["item"], at["position"], at["channel"]
        items = np.searchsorted(self.offsets, at["position"], "right") - 1
        return items, at["position"] - self.offsets[items], at["channel"]

    def _factors(self, at: Coordinates) -> Iterator[tuple[Array, Array]]:
        """The two factors of each term of these outputs, in float64."""
        items, positions, channels = self.located(at)
        weights = self.node.input("weight").numpy()
        for tap in range(self.taps):
            samples = self.samples(items, positions - self.reach + tap * self.dilation, channels)
            yield samples.astype(np.float64), weights[channels, 0, tap].astype(np.float64)
        if (bias := self.node.optional("bias")) is not None:
            yield np.ones(samples.shape), bias.numpy()[channels].astype(np.float64)

    def convolved(self, precision: Precision, chunk: Chunk) -> Block:
        shape = chunk_shape(chunk)
        total, squares, flushed = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        for sample, weight in self._factors(self.y.coordinates(chunk)):
            term = sample * weight
            total += term
            if precision.tracks_errors:
                squares += np.square(term)
            if precision.tracks_errors and precision.flushed_below:
                flushed += np.where(
                    np.minimum(np.abs(sample), np.abs(weight)) < precision.flushed_below, np.abs(term), 0
                )
        count = self.taps + (self.node.optional("bias") is not None)

        def listing(numbers: Array) -> Array:
            indices = tuple(
                index + cut.start for index, cut in zip(np.unravel_index(numbers, shape), chunk, strict=True)
            )
            return np.array([sample * weight for sample, weight in self._factors(self.y.merged(indices))])

        def losses() -> Losses:
            return replayed(precision, listing, np.full(shape, count), may_be_scaled=True)

        norm = np.sqrt(squares)
        result = summed(precision, Sums(total, norm, count, losses, roundings=1)).off_by(lambda: np.nan_to_num(flushed))
        if not self.is_activated:
            return result.block(self.dtype, norm)
        activated = ACTIVATIONS["Swish"](Estimate(precision, result.value), alpha=1)
        activated = activated.off_by(lambda: _STEEPEST_SILU * result.error)
        return replace(activated, overflows=activated.overflows | result.overflows).block(self.dtype, norm)

    def _state(self, at: Coordinates) -> Array:
        # A slot of a window holds the state of some tokens ago, and zeros if there were no tokens then.
        ends = self._lengths(at["item"]) - (self.state.length("slot") - 1 - at["slot"])
        positions = np.maximum(ends, 0) - self.state.length("position") + at["position"]
        found = self.samples(at["item"], positions, at["channel"])
        return np.where(ends > 0, found, np.zeros((), found.dtype)) if "slot" in self.state.names else found

    def _update(self, at: Coordinates) -> Array:
        found = self.samples(at["item"], at["position"], at["channel"])
        return np.where(at["position"] < self.captured(at["item"]), found, np.zeros((), found.dtype))

    def answers(self) -> list[Answer]:
        for tensor in filter(None, self.node.inputs):
            tensor.numpy()  # Generated data is made here, once, and not in each thread.
        precision = Precision.of(self.node, self.dtype)

        def gathered(position: int, layout: Layout, gather: Callable[[Coordinates], Array]) -> Answer:
            return Answer(self.outputs[position], lambda chunk, bounded: Block(gather(layout.coordinates(chunk))))

        output = Answer(self.outputs[0], lambda chunk, bounded: self.convolved(precision.tracking(bounded), chunk))
        updates = [gathered(2, self.update, self._update)] if self.update else []
        return [output, gathered(1, self.state, self._state), *updates]
