"""/v1/playground, which takes texts as editors hold them."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import covered_name
from opverify.service.api import examples
from opverify.service.api.bodies import Intake, as_json, documented
from opverify.service.api.context import Context
from opverify.service.api.run_routes import Position
from opverify.service.candidates.starting_files import starting_files
from opverify.service.playground.fixed_program import as_files
from opverify.service.playground.submissions import Draft, Playground
from opverify.service.playground.texts import read_one_case
from opverify.types.run import LONGEST_TITLE, Run, RunRequest

router = APIRouter(prefix="/v1/playground", tags=["playground"])
_A_DRAFT = documented(Draft, examples.DRAFTS)


class Files(BaseModel):
    files: dict[str, str]


@router.post("", status_code=201, response_model=Run, openapi_extra=_A_DRAFT)
async def verify_draft(request: Request) -> Response:
    """Judges a draft, and stores it as a run with one result."""

    def work(draft: Draft) -> Response:
        playground: Playground = request.app.state.playground
        submission, runs = playground.submission(draft), Context.of(request).runs
        title = f"Playground: {submission.case and submission.case.name}"[:LONGEST_TITLE]
        run = runs.start(RunRequest(kind="playground", title=title, total=1))
        try:
            runs.submit(run.id, 0, submission)
        finally:
            run = runs.store.end(run.id, "done")
        return as_json(run, 201)

    return await Intake.of(request).handle(request, Draft, work)


@router.post("/template", response_model=Files, openapi_extra=_A_DRAFT)
async def template_files(request: Request) -> Response:
    """The kernel folder that `opverify init` writes for the draft's operator."""

    def work(draft: Draft) -> Response:
        context = Context.of(request)
        with context.engine.resolved(read_one_case(draft.case, context.settings.max_nesting)) as operator:
            return as_json(Files(files=starting_files(covered_name(operator.node.op))))

    return await Intake.of(request).handle(request, Draft, work)


@router.post("/built-in", response_model=Files, openapi_extra=_A_DRAFT)
async def built_in_files(request: Request) -> Response:
    """The Program that the built-in kernels make for the draft's case, as files."""

    def work(draft: Draft) -> Response:
        context = Context.of(request)
        listed = {device.id: device for device in context.dispatcher.devices()}
        device = listed.get(draft.device or "") or context.engine.gpus.pick(draft.device)
        with context.engine.resolved(read_one_case(draft.case, context.settings.max_nesting)) as operator:
            return as_json(Files(files=as_files(build_program(operator, device), operator)))

    return await Intake.of(request).handle(request, Draft, work)


@router.get("/programs/{run}/{position}")
def stored_files(request: Request, run: str, position: Position) -> Files:
    """The Program of a stored result, as files."""
    context = Context.of(request)
    program = context.runs.program(run, position)
    with context.engine.resolved(context.runs.store.case(run, position)) as operator:
        return Files(files=as_files(program, operator))
