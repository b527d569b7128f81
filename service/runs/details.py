"""What is worked out from a stored result on demand: its outline, and the request that replays it."""

from contextlib import suppress
from typing import Any

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import resolve
from opverify.oracle.core.readings import parse_readings
from opverify.service.runs.store import NotFound, Store
from opverify.service.verification.engine import Engine
from opverify.types.program import Program
from opverify.types.request import VerifyRequest
from opverify.types.run import ResultDetail
from opverify.types.tensor import Tensor

_SHOWN_ELEMENTS = 16


def describe(store: Store, engine: Engine, run: str, position: int) -> ResultDetail:
    detail = store.detail(run, position)
    with suppress(NotFound, InvalidCase):
        case = store.case(run, position)
        detail.spec = case.model_dump(mode="json", exclude_defaults=True, exclude={"inputs", "expected"})
        detail.spec["inputs"] = [None if each is None else _outline(each) for each in case.inputs]
        operator = resolve(case, engine.settings.limits)
        detail.spec["input_names"] = [formal.name for formal in operator.node.schema.inputs]
        detail.output_types = operator.under(parse_readings(detail.readings, "readings")).outputs
    return detail


def _outline(tensor: Tensor) -> dict[str, Any]:
    """The tensor, with its elements only if they are few."""
    outline: dict[str, Any] = {"dtype": tensor.dtype, "shape": tensor.shape}
    if tensor.generate is not None:
        return outline | {"generate": {"kind": tensor.generate.kind}}
    return tensor.model_dump() if tensor.size <= _SHOWN_ELEMENTS else outline


def replay_request(store: Store, engine: Engine, run: str, position: int) -> VerifyRequest:
    detail = store.detail(run, position)
    request = VerifyRequest(**dict(store.case(run, position)))
    if detail.origin == "outputs":
        if not detail.has_outputs:
            raise NotFound("the outputs of this result were not stored")
        request.outputs = store.outputs(run, position)
        if request.outputs is None:
            # They were not stored because they equal the oracle's.
            with engine.resolved(request) as operator:
                request.outputs = [Tensor.from_numpy(answer.rounded()) for answer in operator.answers()]
        return request
    request.device = detail.adapter.id if detail.adapter else None
    if detail.origin == "program" and (program := store.part(run, position, "program")):
        request.program = Program.model_validate_json(program)
    return request
