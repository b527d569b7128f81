"""RNN, GRU and LSTM: their shapes and layouts, and the order in which each direction takes its steps."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from operator import itemgetter

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.cells.activations import parse_activations
from opverify.oracle.ops.recurrences.cells.steps import Cell, GruCell, LstmCell, PlainCell, Weights
from opverify.oracle.ops.recurrences.cells.unrolling import Unrolling
from opverify.oracle.ops.recurrences.recurrent_cases import draw_recurrent
from opverify.oracle.ops.recurrences.shapes import require_rank, require_shape
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape

EMPTY_SEQUENCE_KEEPS_STATE = Reading(
    "empty_sequence_keeps_state", "a sequence of no steps ends in its initial state, not in zeros"
)
CLIP_COVERS_CELL = Reading(
    "clip_covers_cell", "LSTM's clip also limits the cell state on its way into the last activation, not only the gates"
)
DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
"""Whether each direction of a node runs backwards."""
_STRETCH_ELEMENTS = 1 << 15
"""The steps that are worked on together hold about so many elements of a state, or of the input."""
_STEP_WORK = 1 << 18
"""Taking a step at all costs the oracle as much as this many multiplications."""
_Place = tuple[int | Array, ...]
"""An index into an output, as it would be with `layout` 0."""


class Recurrent(Operator):
    since = 7
    gates: int
    default_activations: tuple[str, ...]
    state_names: tuple[tuple[str, str], ...] = (("initial_h", "Y_h"),)
    """The input and the output of each state."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.dtype = node.input("X").dtype
        self.is_batch_major = node.flag("layout")
        self.runs_backwards = DIRECTIONS[node.choice("direction", DIRECTIONS)]
        self.directions = len(self.runs_backwards)
        self.steps, self.batch, self.features = require_rank(node, "X", 3)
        if self.is_batch_major:
            self.steps, self.batch = self.batch, self.steps
        self.hidden = self._check_weights()
        if node.attributes["hidden_size"] not in (None, self.hidden):
            node.refuse("hidden_size", f"is {node.attributes['hidden_size']}, but R is for {self.hidden}")
        if not self.hidden:
            node.refuse("R", "the hidden size must be 1 or more")
        require_shape(node, "B", (self.directions, 2 * self.gates * self.hidden))
        require_shape(node, "sequence_lens", (self.batch,))
        self.lengths = self._read_lengths()
        self.activations = parse_activations(node, self.default_activations, self.directions)

        state_shape: Shape = (self.directions, self.batch, self.hidden)
        y_shape = (self.steps, *state_shape)
        if self.is_batch_major:
            state_shape = (self.batch, self.directions, self.hidden)
            y_shape = (self.batch, self.steps, self.directions, self.hidden)
        for initial, _ in self.state_names:
            require_shape(node, initial, state_shape)
        self.output_names = node.wanted_outputs()
        self.outputs = [node.output(self.dtype, y_shape if name == "Y" else state_shape) for name in self.output_names]
        per_step = self.batch * self.gates * self.hidden * (self.features + self.hidden)
        self.work = self.steps * self.directions * (per_step + _STEP_WORK)

    def _check_weights(self) -> int:
        """Returns the hidden size."""
        hidden = require_rank(self.node, "R", 3)[2]
        require_shape(self.node, "W", (self.directions, self.gates * hidden, self.features))
        require_shape(self.node, "R", (self.directions, self.gates * hidden, hidden))
        return hidden

    def _read_lengths(self) -> Array:
        given = self.node.optional("sequence_lens")
        if given is None:
            return np.broadcast_to(self.steps, self.batch)
        lengths = given.numpy().astype(np.int64)
        if (wrong := lengths[(lengths < 0) | (lengths > self.steps)]).size:
            self.node.refuse("sequence_lens", f"{wrong[0]} is not between 0 and X's {self.steps} steps")
        return lengths

    @property
    def keeps_state_if_empty(self) -> bool:
        has_initial = any(self.node.optional(initial) is not None for initial, _ in self.state_names)
        return has_initial and not self.lengths.all() and self.node.reads(EMPTY_SEQUENCE_KEEPS_STATE)

    @property
    def items_together(self) -> int:
        """How many items of the batch the oracle takes through their steps at once."""
        return math.ceil(_STRETCH_ELEMENTS / max(self.hidden, self.features))

    @abstractmethod
    def cell(self, direction: int) -> Cell: ...

    def weights(self, direction: int) -> tuple[Weights, Weights]:
        """Those of the input, and those of the hidden state."""
        biases = np.zeros((2, self.gates * self.hidden))
        if (given := self.node.optional("B")) is not None:
            biases[:] = given.numpy()[direction].reshape(biases.shape)
        terms = self.features + self.hidden + len(biases)
        w, r = (Weights(self.matrix(name, direction), bias, terms) for name, bias in zip("WR", biases, strict=True))
        return w, r

    def matrix(self, name: str, direction: int) -> Array:
        """W or R, with a column for each gate of each unit."""
        return np.ascontiguousarray(self.node.input(name).numpy()[direction].T, np.float64)

    def read_x(self, precision: Precision, x: Array) -> Estimate:
        return Estimate.read(precision, x)

    def step_major(self, array: Array) -> Array:
        """A view of X, Y or a state as it would be with `layout` 0."""
        if not self.is_batch_major:
            return array
        return np.moveaxis(array, 0, -2)

    @cached_property
    def _precision(self) -> Precision:
        return Precision.of(self.node, self.dtype)

    def answers(self) -> list[Answer]:
        return self._free_answers

    @cached_property
    def _free_answers(self) -> list[Answer]:
        return self._answers(cache(lambda bounded: self._unroll(self._precision.tracking(bounded), None)))

    def answers_following(self, outputs: Sequence[Array]) -> list[Answer]:
        # A Y that is rounded to fewer digits than the arithmetic has does not tell the state.
        if "Y" not in self.output_names or (outputs[0].itemsize < 4 and not self._precision.is_short):
            return self.answers()
        followed = cache(lambda: self._unroll(self._precision, self.step_major(outputs[0])))
        return self._answers(lambda bounded: followed())

    def block_of(self, part: Estimate) -> Block:
        return part.block(self.dtype)

    def _answers(self, results: Callable[[bool], list[Estimate]]) -> list[Answer]:
        def answer(position: int) -> Answer:
            def block(chunk: Chunk, bounded: bool) -> Block:
                return self.block_of(results(bounded)[position].over(chunk, bounded))

            return Answer(self.outputs[position], block, shares_work=True)

        return [answer(position) for position in range(len(self.outputs))]

    @np.errstate(all="ignore")
    def _unroll(self, precision: Precision, followed: Array | None) -> list[Estimate]:
        """The node's outputs. What no step writes is exactly zero."""
        results = {
            name: Estimate(precision, np.zeros(each.shape), np.zeros(each.shape), np.zeros(each.shape, bool))
            for name, each in zip(self.output_names, self.outputs, strict=True)
        }
        for direction in range(self.directions):
            cell = self.cell(direction)
            for first in range(0, self.batch, self.items_together):
                items = np.arange(first, min(first + self.items_together, self.batch))
                for name, place, part in self._walk(precision, cell, direction, items, followed):
                    if name in results:
                        self._write(results[name], place, part)
        return [each if np.any(each.overflows) else replace(each, overflows=False) for each in results.values()]

    def _write(self, result: Estimate, place: _Place, part: Estimate) -> None:
        for field in ("value", "error", "overflows"):
            self.step_major(getattr(result, field))[place] = getattr(part, field)

    def _walk(
        self, precision: Precision, cell: Cell, direction: int, items: Array, followed: Array | None
    ) -> Iterator[tuple[str, _Place, Estimate]]:
        """Takes some `items` of the batch through their steps. Yields parts of the outputs, each with its place."""
        x, lengths = self.step_major(self.node.input("X").numpy()), self.lengths[items]
        initial = [self._initial(name, direction)[items] for name, _ in self.state_names]
        if self.keeps_state_if_empty:
            for (_, final), state in zip(self.state_names, initial, strict=True):
                yield final, (direction, items[lengths == 0]), Estimate.read(precision, state[lengths == 0])
        unrolling = Unrolling(precision, cell, initial)
        stretch = math.ceil(_STRETCH_ELEMENTS / (len(items) * max(self.hidden, self.features)))
        longest = int(lengths.max())
        for start in range(0, longest, stretch):
            numbers = np.arange(start, min(start + stretch, longest))[:, None]
            is_taken, is_last = numbers < lengths, numbers == lengths - 1
            times = np.where(is_taken & self.runs_backwards[direction], lengths - 1 - numbers, numbers)
            states = unrolling.advance(
                self.read_x(precision, np.where(is_taken[..., None], x[times, items], 0)),
                goes_on=(is_taken & ~is_last)[..., None],
                followed=None if followed is None else followed[times, direction, items].astype(np.float64),
            )
            place = (times[is_taken], direction, items[is_taken.nonzero()[1]])
            yield "Y", place, states[0].rearranged(itemgetter(is_taken))
            for (_, final), each in zip(self.state_names, states, strict=True):
                yield final, (direction, items[is_last.nonzero()[1]]), each.rearranged(itemgetter(is_last))

    def _initial(self, name: str, direction: int) -> Array:
        given = self.node.optional(name)
        return np.zeros((self.batch, self.hidden)) if given is None else self.step_major(given.numpy())[direction]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        drawn = draw_recurrent(generator, cls.gates, len(cls.default_activations))
        return generator.case(drawn.inputs, drawn.outputs, **drawn.attributes)


class RNN(Recurrent, ops=["RNN"]):
    gates, default_activations = 1, ("Tanh",)

    def cell(self, direction: int) -> Cell:
        return PlainCell(*self.weights(direction), self.activations[direction])


class GRU(Recurrent, ops=["GRU"]):
    gates, default_activations = 3, ("Sigmoid", "Tanh")

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.linear_before_reset = node.flag("linear_before_reset")

    def cell(self, direction: int) -> Cell:
        return GruCell(*self.weights(direction), self.activations[direction], self.linear_before_reset)


class LSTM(Recurrent, ops=["LSTM"]):
    gates, default_activations = 4, ("Sigmoid", "Tanh", "Tanh")
    state_names = (("initial_h", "Y_h"), ("initial_c", "Y_c"))

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        require_shape(node, "P", (self.directions, 3 * self.hidden))
        self.couples_gates = node.flag("input_forget")
        if node.attributes["clip"] is not None and not node.reads(CLIP_COVERS_CELL):
            self.activations = [[f, g, replace(h, clip=None)] for f, g, h in self.activations]

    def cell(self, direction: int) -> Cell:
        given = self.node.optional("P")
        peepholes = None if given is None else given.numpy()[direction].reshape(3, self.hidden)
        return LstmCell(*self.weights(direction), self.activations[direction], peepholes, self.couples_gates)
