"""/v1/oracle and /v1/verify."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from opverify.service.api import examples
from opverify.service.api.bodies import Intake, as_accepted, documented
from opverify.service.api.context import Context
from opverify.types.case import Case
from opverify.types.request import VerifyRequest
from opverify.types.tensor import Tensor
from opverify.types.verdict import OracleReply, Verdict

router = APIRouter(prefix="/v1", tags=["verify"])


@router.post("/verify", response_model=Verdict, openapi_extra=documented(VerifyRequest, examples.VERIFICATIONS))
async def verify(
    request: Request, outputs: Annotated[bool, Query(description="Whether the reply holds tensors.")] = True
) -> Response:
    """Judges the built-in kernels, `outputs`, a `program` or another `candidate`. Every verdict is a 200."""

    def work(body: VerifyRequest) -> Response:
        dispatcher = Context.of(request).dispatcher
        verdict = dispatcher.verify(body, body.candidate_spec(), with_tensors=outputs, timed=body.time)
        return as_accepted(request, verdict)

    return await Intake.of(request).handle(request, VerifyRequest, work)


@router.post("/oracle", response_model=OracleReply, openapi_extra=documented(Case, examples.CASES))
async def oracle(
    request: Request, dtype: Annotated[Literal["float64"] | None, Query(description="Unrounded.")] = None
) -> Response:
    """The right outputs, rounded once to their dtype. Needs no GPU."""

    def work(case: Case) -> Response:
        with Context.of(request).engine.resolved(case) as operator:
            arrays = [answer.unrounded() if dtype else answer.rounded() for answer in operator.answers()]
            return as_accepted(request, OracleReply(outputs=[Tensor.from_numpy(array) for array in arrays]))

    return await Intake.of(request).handle(request, Case, work)
