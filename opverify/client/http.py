"""The Python client."""

import os
import uuid
from collections.abc import Sequence
from typing import Any, Self

import httpx
from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay

from opverify.client.local_server import LocalServer
from opverify.errors import InvalidCase, LimitExceeded, NotCovered, ServerError
from opverify.types import wire
from opverify.types.base import naming_the_field
from opverify.types.candidate import ServedSpec
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.request import Submission, VerifyRequest
from opverify.types.run import Result, ResultWithOutputs, Run, RunRequest
from opverify.types.tensor import Tensor
from opverify.types.verdict import OracleReply, Verdict

Inputs = Sequence[Array | Tensor | None]
_CASE_REFUSALS = {kind.__name__: kind for kind in (InvalidCase, NotCovered, LimitExceeded)}
_STATUSES_WORTH_RETRYING = (408, 429, 502, 503, 504)
_CONNECT_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 5.0
_LONGEST_RETRY_AFTER_SECONDS = 60.0


class _TransientError(ServerError):
    """A failure that may be gone in a moment."""

    def __init__(self, message: str, refusal_code: str | None = None, retry_after: str = "") -> None:
        super().__init__(message, refusal_code)
        self.retry_after = float(retry_after) if retry_after.isdigit() else None


def _pause(attempt: RetryCallState) -> float:
    """As long as the server asks, or else twice as long each time."""
    problem = attempt.outcome.exception() if attempt.outcome else None
    if isinstance(problem, _TransientError) and problem.retry_after is not None:
        return min(problem.retry_after, _LONGEST_RETRY_AFTER_SECONDS)
    return float(min(_FIRST_PAUSE_SECONDS * 2 ** (attempt.attempt_number - 1), _LONGEST_PAUSE_SECONDS))


class Client:
    """Talks to the server at `url`, or without one to a private server that it starts.

    A call that meets a busy or unreachable server is tried again for `patience` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        timeout: float = 600.0,
        patience: float = 20.0,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        self._local = None
        if url is None:
            self._local = LocalServer()
            url, token = self._local.url, self._local.token
        self.url = url.rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise ServerError(f"the server's URL must begin with http:// or https://, not {url!r}")
        token = (token or os.environ.get("OPVERIFY_TOKEN", "")).strip()
        self._http = httpx.Client(
            base_url=self.url,
            headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            transport=transport,
            trust_env=self._local is None,
        )
        self._retrying = Retrying(
            retry=retry_if_exception_type(_TransientError),
            wait=_pause,
            stop=stop_after_delay(patience),
            reraise=True,
        )

    def oracle(self, op: str | Case, inputs: Inputs = (), *, unrounded: bool = False, **fields: Any) -> list[Array]:
        """The right outputs. Give a Case, or an operator with its inputs and further fields of a Case."""
        case = _request(Case, op, inputs, fields)
        reply = self._exchange(OracleReply, "POST", "/v1/oracle", case, {"dtype": "float64"} if unrounded else {})
        return [tensor.numpy() for tensor in reply.outputs]

    def verify(
        self,
        op: str | Case,
        inputs: Inputs = (),
        *,
        outputs: Sequence[Array | Tensor] | None = None,
        program: Program | None = None,
        candidate: ServedSpec | str | dict[str, Any] | None = None,
        tensors: bool = True,
        **fields: Any,
    ) -> Verdict:
        """Judges `outputs`, a `program`, a `candidate` such as "onnxruntime:cpu", or else the built-in kernels.

        `tensors=False` returns diffs only.
        """
        choices = {"outputs": outputs, "program": program, "candidate": candidate}
        # `op` may be a VerifyRequest with a choice of its own, which a None here must not erase.
        chosen = {name: value for name, value in choices.items() if value is not None}
        request = _request(VerifyRequest, op, inputs, fields | chosen)
        return self._exchange(Verdict, "POST", "/v1/verify", request, {"outputs": tensors})

    def devices(self) -> list[Device]:
        return [Device.model_validate(each) for each in self._send("GET", "/v1/devices").json()["devices"]]

    def ops(self) -> list[dict[str, Any]]:
        return list(self._send("GET", "/v1/ops").json()["ops"])

    def start_run(self, request: RunRequest) -> Run:
        # With an id, a retry finds the run that the first attempt started.
        named = request if request.id else request.model_copy(update={"id": uuid.uuid4().hex[:12]})
        return self._exchange(Run, "POST", "/v1/runs", named)

    def submit(self, run: str, position: int, submission: Submission) -> Result:
        return self._exchange(Result, "PUT", f"/v1/runs/{run}/results/{position}", submission)

    def submit_for_outputs(self, run: str, position: int, submission: Submission) -> ResultWithOutputs:
        """Like `submit`, and the reply holds the outputs that were judged."""
        path = f"/v1/runs/{run}/results/{position}"
        return self._exchange(ResultWithOutputs, "PUT", path, submission, {"outputs": True})

    def finish_run(self, run: str) -> Run:
        return self._exchange(Run, "POST", f"/v1/runs/{run}/finish")

    def cancel_run(self, run: str) -> Run:
        return self._exchange(Run, "POST", f"/v1/runs/{run}/cancel")

    def run(self, run: str) -> Run:
        return self._exchange(Run, "GET", f"/v1/runs/{run}")

    def results(self, run: str) -> list[Result]:
        return [Result.model_validate(each) for each in self._send("GET", f"/v1/runs/{run}/results").json()["results"]]

    def close(self) -> None:
        self._http.close()
        if self._local is not None:
            self._local.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(
        self,
        reply: type[wire.Model],
        method: str,
        path: str,
        message: BaseModel | None = None,
        params: dict[str, Any] | None = None,
    ) -> wire.Model:
        response = self._send(
            method,
            path,
            content=None if message is None else wire.to_safetensors(message, wire.REQUEST_KEY),
            params=params,
            headers={"Content-Type": wire.SAFETENSORS, "Accept": f"{wire.SAFETENSORS}, {wire.JSON}"},
        )
        if response.headers.get("content-type") == wire.SAFETENSORS:
            return wire.from_safetensors(reply, response.content, wire.REPLY_KEY)
        try:
            return reply.model_validate_json(response.content)
        except ValidationError:
            raise ServerError(f"{self.url} did not answer like an opverify server") from None

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self._retrying.copy()(self._send_once, method, path, **options)

    def _send_once(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as problem:
            raise _TransientError(f"no answer from {self.url}: {problem}") from None
        if response.is_success:
            return response
        body = response.json() if response.headers.get("content-type") == wire.JSON else {}
        if body.get("error") in _CASE_REFUSALS:
            raise _CASE_REFUSALS[body["error"]](body["field"], body["cause"])
        message = f"{self.url} answered {response.status_code}: {body.get('detail', response.reason_phrase)}"
        if response.status_code in _STATUSES_WORTH_RETRYING:
            raise _TransientError(message, body.get("code"), response.headers.get("retry-after", ""))
        raise ServerError(message, body.get("code"))


def _request(model: type[wire.Model], op: str | Case, inputs: Inputs, fields: dict[str, Any]) -> wire.Model:
    if isinstance(op, Case) and len(inputs):
        raise InvalidCase("inputs", "the Case has its inputs already")
    given = dict(op) if isinstance(op, Case) else {"op": op, "inputs": list(inputs)}
    with naming_the_field():
        return model.model_validate(given | fields)
