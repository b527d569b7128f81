"""Talks to a user's program: one line of JSON each way for every case. docs/own-kernels.md has the protocol."""

import json
import subprocess
from contextlib import suppress

import numpy as np

from opverify.errors import CandidateError, InvalidCase, OpverifyError, Unsupported
from opverify.service.workers.processes import kill_descendants, program_arguments
from opverify.spec.attributes import resolve_attributes
from opverify.spec.schemas import find_schema, newest_opset, qualified_name
from opverify.types import wire
from opverify.types.base import Strict
from opverify.types.case import Case
from opverify.types.dtypes import Array, to_numbers
from opverify.types.tensor import Tensor, TensorType, to_base64


class _Reply(Strict):
    outputs: list[Tensor] | None = None
    unsupported: str | None = None
    error: str | None = None


class CommandExecutor:
    def __init__(self, line: str) -> None:
        self._line = line
        self._process = self._start()

    def describe(self) -> str:
        return f"command:{self._line}"

    def compute(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        schema = find_schema(case.op, case.opset)
        attributes = resolve_attributes(schema, case.attributes)
        request = {
            "op": qualified_name(schema),
            "opset": case.opset or newest_opset(case.op),
            "attributes": {name: _as_json(value) for name, value in attributes.items() if value is not None},
            "inputs": [_as_json(tensor) for tensor in case.inputs],
            "outputs": [each.model_dump() for each in outputs],
        }
        if case.output_names is not None:
            request["output_names"] = case.output_names
        try:
            reply = wire.from_json(_Reply, self._ask(json.dumps(request).encode() + b"\n"))
        except InvalidCase as problem:
            # Whatever else it has printed would be taken for the next case's reply.
            kill_descendants(self._process.pid)
            self._process.kill()
            self._process.wait()
            raise CandidateError(f"the program's reply cannot be read (log to standard error): {problem}") from None
        if reply.unsupported is not None:
            raise Unsupported(reply.unsupported)
        if reply.outputs is None or reply.error is not None:
            raise CandidateError(reply.error or "the reply has none of outputs, unsupported and error")
        return [tensor.numpy() for tensor in reply.outputs]

    def _ask(self, request: bytes) -> bytes:
        if self._process.poll() is not None:
            self._process = self._start()
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(request)
            self._process.stdin.flush()
        if line := self._process.stdout.readline():
            return bytes(line)
        raise CandidateError(f"the program ended with status {self._process.wait()} and no reply")

    def _start(self) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(program_arguments(self._line), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except (OSError, ValueError) as problem:
            raise OpverifyError(f"cannot start {self._line!r}: {problem}") from None


def _as_json(value: object) -> object:
    if isinstance(value, Tensor):
        return {"dtype": value.dtype, "shape": value.shape, "base64": to_base64(value.numpy())}
    if isinstance(value, float):
        # Spells out NaN and the infinities, which JSON lacks.
        return to_numbers(np.array(value))[0]
    return value
