"""RNN, GRU and LSTM: their shapes and layouts, and the order in which each direction takes its steps."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.shelf import Need, Shelf
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.cells.activations import parse_activations
from opverify.oracle.ops.recurrences.cells.matrix import Matrix
from opverify.oracle.ops.recurrences.cells.outputs import Unrolled, recurrent_answers
from opverify.oracle.ops.recurrences.cells.steps import Cell, GruCell, LstmCell, PlainCell, Weights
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

    def stretch(self, items: int) -> int:
        """How many steps of so many items are worked on together."""
        return math.ceil(_STRETCH_ELEMENTS / (items * max(self.hidden, self.features)))

    @abstractmethod
    def cell(self, direction: int) -> Cell: ...

    def weights(self, direction: int) -> tuple[Weights, Weights]:
        """Those of the input, and those of the hidden state."""
        biases = np.zeros((2, self.gates * self.hidden))
        if (given := self.node.optional("B")) is not None:
            biases[:] = given.numpy()[direction].reshape(biases.shape)
        terms = self.features + self.hidden + len(biases)
        columns, soon, later = range(self.gates * self.hidden), Shelf[Array](), Shelf[Array](Need.LATER)
        # Every step needs R, while W serves many steps at once.
        w = Matrix(partial(self.columns_of, "W", direction), self.features, columns, later, later)
        r = Matrix(partial(self.columns_of, "R", direction), self.hidden, columns, soon, later)
        return Weights(w, biases[0], terms), Weights(r, biases[1], terms)

    def columns_of(self, name: str, direction: int, columns: slice) -> Array:
        """Of W or R as a matrix with a column for each gate of each unit, in float64."""
        return self.node.input(name).numpy()[direction, columns].astype(np.float64).T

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
        # Answers that referred to this very operator would keep it, and their results, until the next collection.
        op = copy(self)
        return recurrent_answers(op, cache(lambda bounded: Unrolled(op, op._precision.tracking(bounded), None)))

    def answers_following(self, outputs: Sequence[Array]) -> list[Answer]:
        # A Y that is rounded to fewer digits than the arithmetic has does not tell the state.
        if "Y" not in self.output_names or (outputs[0].itemsize < 4 and not self._precision.is_short):
            return self.answers()
        followed = Unrolled(self, self._precision, self.step_major(outputs[0]))
        return recurrent_answers(self, lambda bounded: followed)

    def block_of(self, part: Estimate) -> Block:
        return part.block(self.dtype)

    def initial(self, name: str, direction: int) -> Array:
        if (given := self.node.optional(name)) is None:
            return np.broadcast_to(0.0, (self.batch, self.hidden))
        return np.asarray(self.step_major(given.numpy())[direction])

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
