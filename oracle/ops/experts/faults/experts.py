"""Faults of the routing, of the activation and of the stored weights."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.core.node import Node
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, broad_suspects_of, suspects_of
from opverify.oracle.judging.judge import matches
from opverify.oracle.judging.usability import usability
from opverify.oracle.ops.block_quantised.accuracy_level import INT8
from opverify.oracle.ops.block_quantised.weights import reversed_in_bytes
from opverify.oracle.ops.experts.activation import Activation
from opverify.oracle.ops.experts.moe import MoE
from opverify.oracle.ops.experts.q_moe import QMoE
from opverify.oracle.ops.experts.quantised_layers import INT8_ACTIVATIONS, IntegerLayer, QuantisedLayer, packed_levels
from opverify.oracle.ops.experts.routing import Routing
from opverify.types.dtypes import Array

Inputs = dict[str | int, Array | None]


@suspects_of(MoE)
def experts_suspects(op: MoE, trial: Trial) -> Iterator[Suspect]:
    yield from _of_routing(op, trial)
    yield from _of_layers(op, trial)
    yield from _of_quantisation(op, trial)


def _of_routing(op: MoE, trial: Trial) -> Iterator[Suspect]:
    def routed(cause: str, detail: str, change: Callable[[Routing], Routing]) -> Suspect:
        kind = type("Rerouted", (type(op),), {"routing": lambda self: change(type(op).routing(self))})
        return trial.suspect(cause, detail, kind=kind)

    if op.is_sparse:
        return
    yield routed("softmax_missing", "the logits themselves are the weights", lambda r: replace(r, values=r.logits))
    yield routed("experts_not_weighted", "the chosen experts count equally", _with_equal_weights)
    if op.k > 1:
        yield routed("expert_dropped", "the last of the chosen experts is left out", _without_last_choice)
    if op.tokens > 1:
        first = np.repeat(op.node.input("router_probs").numpy()[:1], op.tokens, 0)
        yield trial.suspect("first_token_routes_all", "every token takes the first one's logits", {1: first})


def _with_equal_weights(routing: Routing) -> Routing:
    return replace(routing, values=np.ones(routing.logits.shape, np.float32))


def _without_last_choice(routing: Routing) -> Routing:
    values = routing.values
    if values is None:
        values = np.exp(routing.logits - routing.logits.max(1, keepdims=True))
        values /= values.sum(1, keepdims=True)
    if routing.normalises:
        values = values / np.take_along_axis(values, routing.ranking[:, : routing.k], 1).sum(1, keepdims=True)
    return replace(routing, values=values, k=routing.k - 1, normalises=False)


def _of_layers(op: MoE, trial: Trial) -> Iterator[Suspect]:
    for layer in op.layers:
        if layer.bias is not None and op.experts > 1:
            first = np.repeat(layer.bias.numpy()[:1], op.experts, 0)
            detail = f"every expert takes the first one's {layer.bias_name}"
            yield trial.suspect("first_expert_reused", detail, {layer.bias_name: first})
    if op.activation.fusion or len(op.first_layers) > 1:
        yield trial.suspect("gate_and_linear_swapped", "the other half is activated", kind=_swapping_parts(op))


class _SwappedActivation(Activation):
    def apply(self, gate: Estimate, linear: Estimate | None, dtype: str) -> Estimate:
        assert linear is not None
        return super().apply(linear, gate, dtype)


def _swapping_parts(op: MoE) -> type[MoE]:
    def initialise(self: MoE, node: Node) -> None:
        type(op).__init__(self, node)
        self.activation = _SwappedActivation(**vars(self.activation))

    return type("Swapped", (type(op),), {"__init__": initialise})


def _of_quantisation(op: MoE, trial: Trial) -> Iterator[Suspect]:
    layers = [layer for layer in op.layers if isinstance(layer, QuantisedLayer)]
    if packed := [layer for layer in layers if layer.bits in (2, 4)]:

        def is_reversed() -> bool:
            inputs: Inputs = {each.weights_name: reversed_in_bytes(each.stored.numpy(), each.bits) for each in packed}
            return trial.fits(trial.variant(inputs))

        yield Suspect("nibble_order", "the first weight of a byte is taken from its high bits", is_reversed)
    if scales := {layer.scales_name: layer.scales.numpy() for layer in layers if layer.scales}:
        first: Inputs = {name: np.broadcast_to(each[:1], each.shape) for name, each in scales.items()}
        yield trial.suspect("first_expert_reused", "every expert takes the first one's scales", first)
        if all(each.ndim == 3 for each in scales.values()):
            first = {name: np.broadcast_to(each[..., :1], each.shape) for name, each in scales.items()}
            yield trial.suspect("first_scale_reused", "a whole row takes the scale of its first block", first)
    if integers := [layer for layer in layers if isinstance(layer, IntegerLayer)]:
        if any(layer.zeros for layer in integers):
            absent: Inputs = {layer.zeros_name: None for layer in integers}
            yield trial.suspect("zero_points_ignored", "every zero point is the middle level", absent)
        zeros: Inputs = {layer.zeros_name: packed_levels(_zero_for_each_block(layer), layer.bits) for layer in integers}
        yield trial.suspect("wrong_zero_point", "no zero point is taken off the levels", zeros)


@broad_suspects_of(QMoE)
def int8_suspects(op: QMoE, trial: Trial) -> Iterator[Suspect]:
    if op.quant_type == "int" and not any(layer.may_be_int8 for layer in op.layers):
        detail = "the error is as if the layers' inputs were quantised to int8, which needs accuracy_level 4"
        yield Suspect("accuracy_level_ignored", detail, lambda: _is_from_int8(trial))


def _is_from_int8(trial: Trial) -> bool:
    """The bound under int8 is wide, so the result must also be usable."""
    coarse = trial.variant(accuracy_level=INT8).under(frozenset([INT8_ACTIVATIONS])).settled_by(trial.outputs)
    fits = matches(coarse, trial.outputs, trial.tolerance, trial.worst)
    return fits and usability(coarse, trial.outputs, trial.tolerance).objection is None


def _zero_for_each_block(layer: IntegerLayer) -> Array:
    return np.zeros((layer.experts, layer.rows, layer.blocks)[: 3 if layer.has_blocks else 2], np.uint8)
