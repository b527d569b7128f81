"""One case of a test.json as the fields of a Case."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from opverify.errors import InvalidCase, NotCovered, quote
from opverify.formats.entry import with_whole_numbers
from opverify.formats.hugging_face.documents import Binding, FileCase, FileOutput, Manifest
from opverify.formats.hugging_face.implied import add_implied
from opverify.formats.hugging_face.inputs import inputs_and_attributes
from opverify.formats.hugging_face.names import positions
from opverify.formats.hugging_face.tensors import is_known, onnx_dtype, with_data
from opverify.spec.outputs import output_fields
from opverify.spec.schemas import Schema, allowed_dtypes, find_schema, plain_name, qualified_name, versions


def case_fields(raw: dict[str, Any], op: str, arrays: Mapping[str, Any], manifest: Manifest | None) -> dict[str, Any]:
    """`arrays` are the file's fixtureArrays."""
    opset = manifest.sinceVersion if manifest else None
    _refuse_what_has_no_answer(raw, find_schema(op, opset))
    case = FileCase.model_validate(raw)
    opset = opset or _opset_before_a_dtype_was_dropped(case, op)
    schema = find_schema(op, opset)
    inputs, attributes = inputs_and_attributes(case, schema, manifest.inputs if manifest else {}, arrays)
    outputs = _outputs(case, schema, manifest.outputs if manifest else {})
    add_implied(schema, inputs, attributes, list(outputs.values()))
    while inputs and inputs[-1] is None:
        inputs.pop()
    credit = [str(case.provenance[key]) for key in ("source", "test") if key in case.provenance]
    excuses_subnormals = re.search("subnormal|denormal", case.skipGpu.get("reason", ""), re.IGNORECASE)
    is_present = [position in outputs for position in range(max(outputs) + 1)]
    return {
        "op": qualified_name(schema),
        "opset": opset,
        "attributes": {name: _attribute(value) for name, value in attributes.items()},
        "inputs": inputs,
        **(output_fields(schema, is_present) if schema.max_output > 1 else {}),
        **_claims(case, list(outputs.values()), arrays),
        "excused": ["flush_subnormals"] if excuses_subnormals else [],
        "workgroup_size": case.tunables.get("WORKGROUP_SIZE"),
        "note": case.provenance.get("notes"),
        "source": ", ".join(credit) or None,
    }


def _refuse_what_has_no_answer(raw: dict[str, Any], schema: Schema) -> None:
    if raw.get("expectError"):
        raise NotCovered("expectError", "the case tests that a call is refused, so it has no outputs to judge")
    has_subgraph = any(each.type == Schema.AttrType.GRAPH for each in schema.attributes.values())
    if has_subgraph or not all(allowed_dtypes(schema, formal.type_str) for formal in schema.outputs):
        raise NotCovered("op", f"{schema.name} has a subgraph or gives a sequence, and is covered only within models")


def _opset_before_a_dtype_was_dropped(case: FileCase, op: str) -> int | None:
    """None, for the newest, unless only an older definition takes the case's dtypes, as ReduceLogSumExp's integers."""
    dtypes = {tensor.dtype for tensor in case.inputs.values() if tensor is not None}

    def lacking(opset: int | None) -> set[str]:
        schema = find_schema(op, opset)
        return dtypes.difference(*(allowed_dtypes(schema, formal.type_str) for formal in schema.inputs))

    # 32-bit indices are lacking from every definition.
    lacking_from_newest = lacking(None)
    return next((opset for opset in reversed(versions()[plain_name(op)]) if lacking(opset) < lacking_from_newest), None)


def _outputs(case: FileCase, schema: Schema, bindings: Mapping[str, Binding]) -> dict[int, FileOutput]:
    """By their positions, in order, with the dtypes that ONNX has for them."""
    placed = positions(schema, "output", case.outputs, bindings)
    outputs = {}
    for key in sorted(placed, key=placed.__getitem__):
        formal, output = schema.outputs[min(placed[key], len(schema.outputs) - 1)], case.outputs[key]
        if output.data is not None and not is_known(output):
            raise InvalidCase("outputs", f"the formula for the data of {quote(key)} is unknown")
        outputs[placed[key]] = output.model_copy(update={"dtype": onnx_dtype(schema, formal, output.dtype)})
    return outputs


def _attribute(value: Any) -> Any:
    if isinstance(value, dict) and "values" in value:
        return value | {"values": with_whole_numbers(value["values"])}
    return value


def _claims(case: FileCase, outputs: Sequence[FileOutput], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """What the case says about its outputs, as far as that holds for the inputs that it gets here."""
    declared = [{"dtype": output.dtype, "shape": output.shape} for output in outputs]
    if made_up := [key for key, tensor in case.inputs.items() if tensor is not None and not is_known(tensor)]:
        caveat = (
            f"the file does not give the data of {' and '.join(map(quote, made_up))}, so that is made up, "
            "and the derived bound takes the place of the file's tolerance and expected values"
        )
        return {"declared": declared, "caveat": caveat, "readings": case.readings}
    pinned = [None if output.data is None else with_data(output, arrays) for output in outputs]
    tolerances = [_tolerance(output, case) for output in outputs]
    is_shared = all(tolerance == tolerances[0] for tolerance in tolerances)
    return {
        "expected": pinned if any(pinned) else None,
        "declared": None if all(pinned) else declared,
        **(tolerances[0] if is_shared else {"output_tolerances": tolerances}),
        "readings": case.readings or [],
    }


def _tolerance(output: FileOutput, case: FileCase) -> dict[str, float | None]:
    return {
        "atol": case.tolerance if output.tolerance is None else output.tolerance,
        "rtol": case.relTolerance if output.relTolerance is None else output.relTolerance,
    }
