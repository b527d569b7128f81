"""What a model is run on: one pass, or a prompt and then a step, or each side of an If that an input steers."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from opverify.errors import InvalidCase, LimitExceeded, unknown
from opverify.service.model.filling import Tokens, counted, drawn
from opverify.service.model.graphs import all_nodes
from opverify.service.model.inputs import given_inputs, input_dtype, symbols_of
from opverify.service.model.lengths import (
    OTHER_FRAMES,
    OTHER_SIDES,
    SEQUENCE_LENGTH,
    USUAL,
    Guess,
    head_size,
    is_past,
    is_total,
    lengths_of_weights,
    usual_length,
    usual_tokens,
)
from opverify.service.model.stored import Model
from opverify.service.model.values import Value
from opverify.types.dtypes import Array, is_float

_CACHE_RENAMINGS = (("past_key_values", "present"), ("past", "present"))
_TOKEN_INPUTS = ("decoder_input_ids", "input_ids", "inputs_embeds")


@dataclass
class Pass:
    name: str
    """Empty for the first."""
    inputs: dict[str, Array]
    caches: dict[str, str] = field(default_factory=dict)
    """For each further input, the output of the first pass that it takes."""


class Scenario:
    def __init__(
        self, model: Model, file: Path | None, dims: Mapping[str, int], seed: int, guess: Guess = USUAL
    ) -> None:
        """What `file` lacks is generated. Its arrays and `dims` settle the symbolic dimensions that they have."""
        graph = model.proto.graph
        self._model, self._file, self._dims, self.seed = model, file, dims, seed
        declared = {value.name: value.type.tensor_type for value in graph.input}
        constants = {each.name for each in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
        self._symbols = {name: symbols_of(name, kind) for name, kind in declared.items()}
        known = {each for symbols in self._symbols.values() for each in symbols if isinstance(each, str)}
        if strangers := dims.keys() - known:
            raise InvalidCase("--dim", unknown("dimension", min(strangers), sorted(known)))
        self.lengths = dict(dims)
        self._given = {} if file is None else given_inputs(file, declared, self.lengths)
        self._declared = {name: kind for name, kind in declared.items() if name not in constants - self._given.keys()}
        self.caches = _caches(list(self._declared), {value.name for value in graph.output})
        """For each input that is a decoder's cache, the output that continues it."""
        self._settle_lengths(guess)
        self.passes = [Pass("", self._first_inputs())]
        self.passes += self._step() or self._other_branch()

    def afresh(self, number: int, keeps_given: bool = False) -> "Scenario":
        """With other values of the same lengths."""
        return Scenario(self._model, self._file if keeps_given else None, self.lengths, self.seed + number)

    def with_inputs(self, further: Callable[[str], dict[str, Array]]) -> "Scenario":
        """`further` takes the name of a pass."""
        other = copy(self)
        other.passes = [replace(each, inputs=each.inputs | further(each.name)) for each in self.passes]
        return other

    def with_other_guesses(self) -> Iterator["Scenario"]:
        """Those whose lengths differ from these. What the user has set stays."""
        # Thousands of tokens would take a language model minutes, and it needs no particular number.
        takes_tokens = self.caches or "inputs_embeds" in self._declared
        for guess in OTHER_SIDES if takes_tokens else OTHER_SIDES + OTHER_FRAMES:
            with suppress(LimitExceeded):
                other = Scenario(self._model, self._file, self._dims, self.seed, guess)
                if other.lengths != self.lengths:
                    yield other

    def run(self, run_pass: Callable[[dict[str, Value], str], dict[str, Value]]) -> dict[tuple[str, str], Value]:
        """Each output, by its name and its pass. `run_pass` takes the inputs and the name of a pass."""
        outputs: dict[tuple[str, str], Value] = {}
        for each in self.passes:
            inputs = each.inputs | {name: outputs[output, ""] for name, output in each.caches.items()}
            outputs |= {(name, each.name): value for name, value in run_pass(inputs, each.name).items()}
        return outputs

    @property
    def _token_axis(self) -> str | int:
        """The symbol or the length of the axis along which the first input that holds tokens lists them."""
        names = [*filter(self._declared.__contains__, _TOKEN_INPUTS), *self._declared]
        return next((self._symbols[name][1] for name in names if len(self._symbols[name]) > 1), SEQUENCE_LENGTH)

    def _past_axes(self, cache: str) -> list[str]:
        """The symbols of the cache that grow with each step."""
        symbols = [each for each in self._symbols[cache][1:] if isinstance(each, str)]
        if "encoder" in cache:
            return []
        return [each for each in symbols if is_past(each)] or symbols[:1]

    def _settle_lengths(self, guess: Guess) -> None:
        for cache in self.caches:
            past_axes, last = self._past_axes(cache), self._symbols[cache][-1]
            for symbol in past_axes:
                if symbol != self._token_axis:
                    self.lengths.setdefault(symbol, 0)
            is_open = isinstance(last, str) and last not in self.lengths
            if is_open and (size := head_size(self._model, cache)):
                self.lengths[str(last)] = size
        open_axes: list[tuple[str, int]] = []
        for name in self._declared:
            rank, is_float, tokens = len(self._symbols[name]), self._is_float(name), usual_tokens(self._model)
            needed = lengths_of_weights(self._model, name, rank)
            for axis, each in enumerate(self._symbols[name]):
                if isinstance(each, str):
                    own_name = each.removeprefix(f"{name}[{axis}]")
                    usual = usual_length(own_name, axis, rank, is_float, tokens, guess)
                    open_axes.append((each, needed.get(axis, usual)))
        for symbol, length in open_axes:
            if not is_total(symbol):
                self.lengths.setdefault(symbol, length)
        for symbol, _ in open_axes:
            self.lengths.setdefault(symbol, self._tokens.total)

    def _is_float(self, name: str) -> bool:
        return is_float(input_dtype(name, self._declared[name]).name)

    @property
    def _tokens(self) -> Tokens:
        """Of the first pass."""
        growing = {symbol for cache in self.caches for symbol in self._past_axes(cache)} - {self._token_axis}
        past = max((length for symbol, length in self.lengths.items() if symbol in growing), default=0)
        axis = self._token_axis
        return Tokens(past, self.lengths.get(axis, SEQUENCE_LENGTH) if isinstance(axis, str) else axis)

    def _first_inputs(self) -> dict[str, Array]:
        made = {
            name: self._made(name, self.lengths, self._tokens) for name in self._declared.keys() - self._given.keys()
        }
        return self._given | made

    def _shape(self, name: str, lengths: Mapping[str, int], tokens: Tokens) -> list[int]:
        if not self._declared[name].HasField("shape"):
            raise InvalidCase(f"input {name}", "the model does not say its rank; give the input in --inputs")
        symbols = self._symbols[name]
        shape = [lengths[each] if isinstance(each, str) else each for each in symbols]
        # Some exporters give a cache or a mask the symbol of the new tokens, although it is of another length.
        if name in self.caches and self._token_axis in self._past_axes(name):
            shape[symbols.index(self._token_axis, 1)] = tokens.past
        is_own_mask = "attention_mask" in name and "encoder" not in name
        if self.caches and is_own_mask and symbols and symbols[-1] == self._token_axis:
            shape[-1] = tokens.total
        self._model.limits.check("max_elements", math.prod(shape), f"input {name}", "elements")
        return shape

    def _made(self, name: str, lengths: Mapping[str, int], tokens: Tokens) -> Array:
        dtype, shape = input_dtype(name, self._declared[name]), self._shape(name, lengths, tokens)
        if name in self.caches and not tokens.past:
            return np.zeros(shape, dtype)
        if (values := counted(name, dtype, shape, tokens)) is not None:
            return values
        random = np.random.default_rng([self.seed, tokens.past, zlib.crc32(name.encode())])
        return drawn(self._model, name, dtype, shape, random)

    def _step(self) -> list[Pass]:
        """One more token, on the cache that the first pass leaves."""
        if not self.caches:
            return []
        axis, before, first = self._token_axis, self._tokens, self.passes[0].inputs
        tokens = Tokens(before.total, 1 if isinstance(axis, str) else axis)
        lengths = {symbol: tokens.total if is_total(symbol) else length for symbol, length in self.lengths.items()}
        lengths |= {axis: tokens.new} if isinstance(axis, str) else {}
        inputs = {}
        for name in first.keys() - self.caches.keys():
            dtype = first[name].dtype
            shape = (
                self._shape(name, lengths, tokens) if self._declared[name].HasField("shape") else [*first[name].shape]
            )
            moves_on = shape != list(first[name].shape) or counted(name, dtype, shape, tokens) is not None
            inputs[name] = self._made(name, lengths, tokens) if moves_on else first[name]
            if "attention_mask" in name and first[name].ndim == 2 and shape[-1] > first[name].shape[-1]:
                # Padding that the prompt's mask hides stays hidden.
                inputs[name][:, : first[name].shape[-1]] = first[name]
        return [Pass("step", inputs, self.caches)]

    def _other_branch(self) -> list[Pass]:
        """The first pass again, with every generated flag that steers an If turned over."""
        first = self.passes[0].inputs
        flags = {node.input[0] for _, node in all_nodes(self._model.proto.graph) if node.op_type == "If"}
        turned = {name: np.asarray(~first[name]) for name in flags & first.keys() - self._given.keys()}
        return [Pass("other branch", first | turned)] if turned else []


def _caches(inputs: list[str], outputs: set[str]) -> dict[str, str]:
    renamed = ((name, name.replace(old, new)) for name in inputs for old, new in _CACHE_RENAMINGS if old in name)
    return {name: output for name, output in renamed if output in outputs}
