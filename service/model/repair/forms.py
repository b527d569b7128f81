"""Other ways to write a node, for getting around a wrong kernel."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import onnx
import onnx.inliner
from onnx import helper

from opverify.errors import InvalidCase, Unsupported
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.judge import judge
from opverify.service.model.fragment import Fragment
from opverify.service.model.graphs import integer_of
from opverify.service.model.nodes import FLOAT32_ACCURACY, NodeRunner
from opverify.service.model.reference import NodeTypes
from opverify.service.model.repair.retyping import TO_FLOAT32, retyped, without_narrowing
from opverify.service.model.stored import Model
from opverify.service.model.values import Value
from opverify.service.model.visit import Visit
from opverify.service.model.walk import Walk

_TO_INT32 = dict.fromkeys(["int8", "uint8", "int16", "uint16"], "int32")
_TO_64_BITS = {"float16": "float64", "float32": "float64", "int32": "int64"}


@dataclass
class Form:
    description: str
    nodes: list[onnx.NodeProto]


def working_form(visit: Visit, types: NodeTypes, runner: NodeRunner, rejected: Collection[str]) -> Form | None:
    """The first form that the runtime gets right on the inputs on which it got the node wrong.

    `rejected` has the descriptions of forms that are not to be tried.
    """
    operator = resolve(visit.case(), visit.model.limits)
    inputs = {name: value for name, value in zip(visit.node.input, visit.inputs, strict=True) if name}

    def compute(part: Visit) -> list[Value]:
        own = resolve(part.case(), part.model.limits)
        # What is only right when the oracle stands in, or by two faults that cancel, is no mend.
        if (outputs := runner.own_outputs(own)) is None or not judge(own, outputs).ok:
            raise Unsupported(f"{part.op} does not work either")
        return outputs

    for form in _forms(visit, types):
        if form.description in rejected:
            continue
        outputs = [helper.make_empty_tensor_value_info(name) for name in visit.output_names]
        proto = helper.make_model(helper.make_graph(form.nodes, "form", [], outputs))
        del proto.opset_import[:]
        proto.opset_import.extend(visit.model.proto.opset_import)
        with suppress(InvalidCase, Unsupported):
            values = Walk(Model(proto, visit.model.folder, visit.model.limits)).run(inputs, compute).values
            if judge(operator, list(values.values())).ok:
                return form
    return None


def guarded_form(node: onnx.NodeProto, types: NodeTypes) -> Form | None:
    """A form that gives 0 for 0 / 0, or for the root of a negative number, and is the same elsewhere."""
    fragment, (x, *others) = Fragment(node, "guarded"), node.input
    if node.op_type == "Sqrt":
        fragment.add("Sqrt", fragment.add("Relu", x), output=node.output[0])
        return Form("with a negative input taken as 0", fragment.nodes)
    if node.op_type != "Div":
        return None
    zero, one = (fragment.constant(number, types.inputs[0]) for number in (0, 1))
    are_both_zero = fragment.add("And", fragment.add("Equal", x, zero), fragment.add("Equal", others[0], zero))
    fragment.add("Div", x, fragment.add("Where", are_both_zero, one, others[0]), output=node.output[0])
    return Form("with 0 for 0 / 0", fragment.nodes)


def _forms(visit: Visit, types: NodeTypes) -> Iterator[Form]:
    """The cheapest first. WebGPU has no 64-bit types, so those send a node to the CPU."""
    yield from at_full_accuracy(visit.node)
    yield from _in_dtypes(visit, types, TO_FLOAT32)
    yield from _as_arithmetic(visit, types, "float32")
    yield from _as_arithmetic(visit, types, "float64")
    yield from _as_function_body(visit)
    yield from _in_dtypes(visit, types, _TO_INT32)
    yield from _in_dtypes(visit, types, _TO_64_BITS)


def at_full_accuracy(node: onnx.NodeProto) -> Iterator[Form]:
    """One form, if the node lets a runtime round its input."""
    if (changed := without_narrowing(node)) is not node:
        yield Form(f"with accuracy_level {FLOAT32_ACCURACY}", [changed])


def _in_dtypes(visit: Visit, types: NodeTypes, wider: dict[str, str]) -> Iterator[Form]:
    # Only the dtype of the data changes. Indices and shapes keep theirs.
    dtype = next(filter(None, types.inputs), None)
    if dtype in wider:
        nodes = retyped(visit.node, types, {dtype: wider[dtype]}, f"{visit.key}/", set(), visit.output_names)
        yield Form(f"in {wider[dtype]}", nodes)


def _as_arithmetic(visit: Visit, types: NodeTypes, dtype: str) -> Iterator[Form]:
    """ONNX gives DequantizeLinear no function body."""
    node = visit.node
    if visit.op != "DequantizeLinear" or integer_of(node, "block_size"):
        return
    fragment, (x, scale, *_) = Fragment(node, "arithmetic"), visit.inputs
    trailing = x.ndim - 1 - integer_of(node, "axis", 1) % x.ndim if scale.size > 1 else 0

    def along_axis(name: str) -> str:
        wide = fragment.cast(name, dtype)
        return fragment.add("Reshape", wide, fragment.constant([-1] + [1] * trailing)) if trailing else wide

    levels = fragment.cast(node.input[0], dtype)
    if any(node.input[2:]):
        levels = fragment.add("Sub", levels, along_axis(node.input[2]))
    fragment.cast(fragment.add("Mul", levels, along_axis(node.input[1])), types.outputs[0], node.output[0])
    yield Form("as Cast, Sub and Mul" + ("" if dtype == "float32" else f" in {dtype}"), fragment.nodes)


def _as_function_body(visit: Visit) -> Iterator[Form]:
    model = onnx.load_model_from_string(visit.own_model()[0])
    function = (visit.node.domain, visit.node.op_type)
    try:
        body = onnx.inliner.inline_selected_functions(model, [function], inline_schema_functions=True).graph.node
    except (RuntimeError, onnx.checker.ValidationError):
        return
    if any((each.domain, each.op_type) == function for each in body):
        return
    outside, prefix = {"", *visit.node.input, *visit.node.output}, Fragment(visit.node, "body").prefix
    for number, each in enumerate(body):
        each.name = f"{prefix}/{each.op_type}_{number}"
        for names in (each.input, each.output):
            names[:] = [name if name in outside else f"{prefix}/{name}" for name in names]
    yield Form("as its function body", list(body))
