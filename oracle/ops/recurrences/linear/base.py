"""The recurrence S = exp(g) S + k (beta (v - exp(g) S^T k))^T, which is read out as scale S^T q."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, rounded
from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF, Precision
from opverify.oracle.bounds.sums import spread
from opverify.oracle.compute.chunks import Chunk, as_slice, chunk_shape, split
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.ops.recurrences.carried import leaning_share, limited, through_sums
from opverify.oracle.ops.recurrences.linear.scan import ERROR, PLANES, SIZE, VALUE, Shares, Tokens, scan
from opverify.oracle.ops.recurrences.linear.strips import AnswerInStrips, Kind, Strip, Strips, flat_indices
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")
_STRETCH_ELEMENTS = 1 << 17
"""The tokens that are worked on together have about so many elements for one head."""
_SHORTEST_CHUNK, _LONGEST_CHUNK = 64, 256
"""The tokens whose log-decays a chunked form may add up, whatever `chunk_size` says."""
_CHUNK_ROUNDOFFS = 4
"""What the difference of two such running totals may lose."""
_VANISHING_DECAY = 100
"""A log-decay of this magnitude leaves nothing in float32."""
_SCALE_ULPS, _NORMALISING_ULPS = 8, 9
"""For a square root, a division and a multiplication; and also the addition of an epsilon."""
_WORK_PER_ELEMENT = 8
"""The oracle's cost for one element of the state and one token, in multiplications of a matrix product."""


@dataclass(frozen=True)
class Heads:
    """Vectors that an input holds for each token."""

    name: str
    count: int
    width: int
    pitch: int
    """The input's elements for one token."""
    start: int = 0

    @classmethod
    def filling(cls, name: str, count: int, width: int) -> "Heads":
        return cls(name, count, width, count * width)

    def of(self, node: Node, tokens: slice | Array, head: int, among: int) -> Array:
        """[token, head, element]: those that go with `head`, which is one of `among` heads."""
        first, group = head * self.count // among, max(self.count // among, 1)
        start = self.start + first * self.width
        part = node.input(self.name).numpy().reshape(-1, self.pitch)[tokens, start : start + group * self.width]
        return part.astype(np.float64, order="C").reshape(-1, group, self.width)


def _estimate(precision: Precision, value: Array, error: Array, reach: Array) -> Estimate:
    """An infinity may turn into NaN: chunked forms multiply it by a mask's zeros, and kernels by their idle lanes'."""
    estimate = rounded([Estimate(precision, value)], value, lambda: error, reach=lambda: reach)
    return estimate.overflowing_at(lambda: np.isinf(value), NON_FINITE_SPREADS)


class LinearRecurrence(Operator):
    queries: Heads
    keys: Heads
    values: Heads
    """There is a head of the state for each of these."""
    decays: Heads | None = None
    rates: Heads | None = None
    offsets: Array
    """The first token of each sequence, and then the count of all tokens."""
    epsilon: float | None = None
    """If queries and keys are normalised, what is added to their sums of squares."""
    state_name = "past_state"
    is_value_major = False
    """Whether the states' last axis is that of the keys."""
    output_has_head_axis = False
    kept_count = delta_count = 0
    """How many states on the way, and how many deltas, the outputs hold."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.dtype = node.input("query").dtype
        rule = node.choice("update_rule", UPDATE_RULES)
        self.is_gated, self.is_delta = "gated" in rule, "delta" in rule
        for name, is_needed in (("decay", self.is_gated), ("beta", self.is_delta)):
            if is_needed and node.optional(name) is None:
                node.refuse(name, f"the update rule {rule} requires this input")

    def refuse_unused_gates(self) -> None:
        for name, is_needed in (("decay", self.is_gated), ("beta", self.is_delta)):
            if not is_needed and self.node.optional(name) is not None:
                self.node.refuse(name, f"the update rule {self.node.attributes['update_rule']} takes no such input")

    def count_work(self, tokens: int) -> None:
        """Call once the heads are known."""
        state = self.values.count * self.keys.width * self.values.width
        self.work = _WORK_PER_ELEMENT * tokens * state * (1 + self.output_heads // self.values.count)
        self.node.limits.check("max_case_bytes", 8 * len(PLANES) * self.kept_count * state, "case", "bytes of states")

    @property
    def output_heads(self) -> int:
        return max(self.queries.count, self.values.count)

    @property
    def scale(self) -> float:
        return float(self.node.attributes["scale"] or 1 / math.sqrt(self.keys.width))

    def _initial_state(self) -> Array | None:
        """[sequence, head, key element, value element]"""
        if (given := self.node.optional(self.state_name)) is None:
            return None
        # Of a window of states, only the last is read.
        states = given.numpy()[-1] if len(given.shape) == 5 else given.numpy()
        return states.mT if self.is_value_major else states

    def kept_slots(self, sequences: Array, positions: Array) -> Array:
        """Where the states after these tokens go among those that are kept. It is negative for the others."""
        return np.full(len(sequences), -1)

    def delta_slots(self, sequences: Array, positions: Array) -> Array:
        """Likewise for the deltas."""
        return np.full(len(sequences), -1)

    def log_decay(self, given: Estimate, head: int) -> Estimate:
        return given

    def rate(self, given: Estimate) -> Estimate:
        return given

    @cached_property
    def precision(self) -> Precision:
        return Precision.of(self.node, self.dtype)

    @cached_property
    def _sum_share(self) -> float:
        """What a sum over a key's elements may lose, as a share of its total's magnitude plus its terms' norm."""
        return float(spread(self.precision, np.zeros(()), np.ones(()), self.keys.width, roundings=1))

    @cached_property
    def normalising_share(self) -> float:
        if self.epsilon is None:
            return 0.0
        return self._sum_share + _NORMALISING_ULPS * self.precision.ulp

    def vectors(self, heads: Heads, tokens: slice | Array, head: int, among: int) -> Array:
        """Queries or keys, as the recurrence uses them."""
        given = heads.of(self.node, tokens, head, among)
        if self.epsilon is None:
            return given
        return np.asarray(given / np.sqrt(np.square(given).sum(-1, keepdims=True) + self.epsilon))

    def _gate(self, heads: Heads, tokens: slice | Array, head: int) -> Estimate:
        """[token, element]. Gates are computed in float32, as the smallest error in a decay compounds."""
        given = heads.of(self.node, tokens, head, self.values.count)[:, 0]
        return Estimate.read(Precision.of(self.node, self.node.input(heads.name).dtype, "float32"), given)

    def decay_factors(self, tokens: slice | Array, head: int) -> tuple[Estimate, Estimate]:
        """The log-decays, and the factors that they stand for."""
        assert self.decays is not None
        logarithms = self.log_decay(self._gate(self.decays, tokens, head), head)
        return logarithms, functions.exp(logarithms)

    def _decays(self, tokens: slice, head: int) -> tuple[Array, Array]:
        """The factors, and what they and the products with them may be off by."""
        if self.decays is None:
            return np.ones((1, 1)), np.zeros((1, 1))
        # A chunked form takes each factor from a difference of running totals, which round at their own size.
        chunk = min(max(self.node.attributes["chunk_size"], _SHORTEST_CHUNK), _LONGEST_CHUNK)
        earlier = min(chunk, tokens.start)
        logarithms, factors = self.decay_factors(slice(tokens.start - earlier, tokens.stop), head)
        totals = np.cumsum(np.fmin(np.abs(logarithms.value), _VANISHING_DECAY), 0)
        totals[chunk:] = totals[chunk:] - totals[:-chunk]
        share = _CHUNK_ROUNDOFFS * FLOAT32_ROUNDOFF * totals + 2 * self.precision.ulp
        return factors.value[earlier:], finite_or_zero(factors.error + share * factors.value)[earlier:]

    def head_inputs(self, tokens: slice, sequences: Array, head: int) -> Tokens:
        among, count = self.values.count, len(sequences)
        rates = Estimate(self.precision, np.ones((count, 1)))
        if self.rates is not None:
            rates = self.rate(self._gate(self.rates, tokens, head))
        return Tokens(
            sequences,
            self.vectors(self.queries, tokens, head, among),
            self.vectors(self.keys, tokens, head, among).reshape(count, -1),
            self.values.of(self.node, tokens, head, among).reshape(count, -1),
            *(np.broadcast_to(each, (count, self.keys.width)).copy() for each in self._decays(tokens, head)),
            *(np.broadcast_to(each, (count, 1)).flatten() for each in (rates.value, rates.error)),
        )

    @cached_property
    def strips(self) -> Strips:
        tokens, heads, state = int(self.offsets[-1]), self.values.count, self.keys.width
        per_channel: dict[Kind, int] = {
            "output": tokens * self.output_heads // heads,
            "final": (len(self.offsets) - 1) * state,
            "kept": self.kept_count * state,
            "deltas": self.delta_count,
        }
        for tensor in filter(None, self.node.inputs):
            tensor.numpy()  # Generated data is made here, once, and not in each thread.
        # Strips that referred to this very operator would keep it, and their results, until the next collection.
        return Strips(copy(self)._scan, (heads, self.values.width), per_channel, self.nbytes, self.node.need)

    def _scan(self, strip: Strip) -> dict[Kind, Array]:
        """The output is [plane, token, query head, channel], and the states are [slot, plane, key element, channel]."""
        planes, head, channels, width = len(PLANES), strip.head, as_slice(strip.channels), len(strip.channels)
        count, group = int(self.offsets[-1]), self.output_heads // self.values.count
        output, deltas = np.empty((planes, count, group, width)), np.zeros((planes, self.delta_count, width))
        states, kept = (np.zeros((n, planes, self.keys.width, width)) for n in (len(self.offsets) - 1, self.kept_count))
        if (initial := self._initial_state()) is not None:
            states[:, VALUE] = initial[:, head, :, channels]
            np.abs(states[:, VALUE], out=states[:, SIZE])
            if self.precision.narrows(initial.dtype.name):
                np.multiply(self.precision.ulp, states[:, SIZE], out=states[:, ERROR])
        shares = Shares(self.precision.ulp, self.normalising_share, self._sum_share, self.precision.underflow)
        stretch = math.ceil(_STRETCH_ELEMENTS / (group * (self.keys.width + self.values.width)))
        for start in range(0, count, stretch):
            cut = slice(start, min(start + stretch, count))
            numbers = np.arange(cut.start, cut.stop)
            sequences = np.searchsorted(self.offsets, numbers, "right") - 1
            positions = numbers - self.offsets[sequences]
            read, added = np.empty((planes, len(numbers), group, width)), np.empty((planes, len(numbers), width))
            tokens, slots = self.head_inputs(cut, sequences, head), self.kept_slots(sequences, positions)
            tokens = tokens._replace(values=np.ascontiguousarray(tokens.values[:, channels]))
            scan(tokens, self.is_delta, shares, states, read, added, slots, kept)
            output[:, cut] = read
            slots = self.delta_slots(sequences, positions)
            deltas[:, slots[slots >= 0]] = added[:, slots >= 0]
        return {"output": output, "final": states, "kept": kept, "deltas": deltas}

    def deltas(self) -> Array:
        """[plane, slot, head and channel]"""
        return np.concatenate(list(self.strips.each(partial(self.strips.result, kind="deltas"))), -1)

    def _output_planes(self, chunk: Chunk) -> Array:
        shape, width, group = self.outputs[0].shape, self.values.width, self.output_heads // self.values.count
        lead = len(shape) - 1 - self.output_has_head_axis
        tokens, columns = flat_indices(chunk[:lead], shape[:lead]), flat_indices(chunk[lead:], shape[lead:])
        planes = np.empty((len(PLANES), len(tokens), len(columns)))
        heads, firsts, counts = np.unique(columns // width, return_index=True, return_counts=True)
        for head, first, count in zip(heads.tolist(), firsts, counts, strict=True):
            target, start = planes[..., first : first + count], columns[first] % width
            for strip, in_strip, in_target in self.strips.overlapping(head // group, slice(start, start + count)):
                target[..., in_target] = self.strips.result(strip, "output")[:, :, head % group, in_strip][:, tokens]
        return planes.reshape(len(PLANES), *chunk_shape(chunk))

    def _output_chunks(self, strip: Strip) -> Iterator[Chunk]:
        shape, group = self.outputs[0].shape, self.output_heads // self.values.count
        leading = shape[: len(shape) - 1 - self.output_has_head_axis]
        for head in range(strip.head * group, (strip.head + 1) * group):
            last: Chunk = (as_slice(strip.channels, -head * self.values.width),)
            if self.output_has_head_axis:
                last = slice(head, head + 1), as_slice(strip.channels)
            for *tokens, _ in split((*leading, len(strip.channels)), uncut=[len(leading)]):
                yield *tokens, *last

    def output_answer(self) -> Answer:
        precision, described = self.precision, self.outputs[0]
        leaning = leaning_share(precision, self.keys.width)
        share = self._sum_share + leaning + self.normalising_share + _SCALE_ULPS * precision.ulp

        def block(chunk: Chunk, bounded: bool) -> Block:
            total, errors, norm = self._output_planes(chunk) * abs(self.scale)
            total *= math.copysign(1, self.scale)
            if not bounded:
                return Block(total)
            size = np.maximum(np.abs(total), norm)
            carried = limited(precision, through_sums(total, norm, errors), size)
            own = share * (np.abs(total) + norm) + (self.keys.width * abs(self.scale) + 1) * precision.underflow
            # The sum may be scaled only at its end.
            reach = (np.abs(total) + norm) * max(1 / abs(self.scale), 1)
            return _estimate(precision, total, own + carried, reach).block(described.dtype, size)

        return AnswerInStrips(
            described, block, shares_work=True, strips=self.strips, kind="output", chunks_of=self._output_chunks
        )

    def state_block(self, planes: Array, dtype: str) -> Block:
        """For a part of the states, or of the deltas."""
        value, errors, size = planes
        error = limited(self.precision, errors, size, floor=self.keys.width * self.precision.underflow)
        return _estimate(self.precision, value, error, size).block(dtype, size)

    def state_answer(self, described: TensorType, are_kept: bool = False) -> Answer:
        """Of the final states, or of those that are kept."""
        kind: Kind = "kept" if are_kept else "final"
        leading, order = described.shape[:-3], -1 if self.is_value_major else 1

        def block(chunk: Chunk, bounded: bool) -> Block:
            slots, heads, (elements, channels) = flat_indices(chunk[:-3], leading), chunk[-3], chunk[-2:][::order]
            planes = np.empty((len(PLANES), len(slots), *chunk_shape((heads, elements, channels))))
            for head in range(heads.start, heads.stop):
                for strip, in_strip, in_chunk in self.strips.overlapping(head, channels):
                    part = self.strips.result(strip, kind)[slots, :, elements, in_strip]
                    planes[:, :, head - heads.start, :, in_chunk] = part.swapaxes(0, 1)
            planes = (planes.mT if self.is_value_major else planes).reshape(len(PLANES), *chunk_shape(chunk))
            return self.state_block(planes, described.dtype)

        def chunks_of(strip: Strip) -> Iterator[Chunk]:
            for *slots, elements, _ in split(
                (*leading, self.keys.width, len(strip.channels)), uncut=[len(leading) + 1]
            ):
                yield *slots, slice(strip.head, strip.head + 1), *(elements, as_slice(strip.channels))[::order]

        return AnswerInStrips(described, block, shares_work=True, strips=self.strips, kind=kind, chunks_of=chunks_of)
