"""/v1/runs."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from opverify.service.api import examples
from opverify.service.api.bodies import Intake, as_accepted, as_json, documented
from opverify.service.api.context import Context
from opverify.service.runs.changes import changes
from opverify.service.runs.details import describe, replay_request
from opverify.service.runs.difference import difference
from opverify.service.runs.disagreement import disagreements
from opverify.service.runs.heatmaps import Heatmap
from opverify.service.runs.store import NotFound, Store
from opverify.types import wire
from opverify.types.case import Case
from opverify.types.packing import as_bytes
from opverify.types.program import Program
from opverify.types.request import Submission
from opverify.types.run import (
    Disagreement,
    Result,
    ResultDetail,
    ResultWithOutputs,
    Run,
    RunChanges,
    RunDifference,
    RunRequest,
)
from opverify.types.tensor import Tensor

router = APIRouter(prefix="/v1/runs", tags=["runs"])
Position = Annotated[int, Path(ge=0, lt=2**31)]
Numbers = Annotated[list[int], Query(default_factory=list)]
_POLL_SECONDS = 0.1


class Runs(BaseModel):
    runs: list[Run]


class Results(BaseModel):
    results: list[Result]


class Disagreements(BaseModel):
    disagreements: list[Disagreement]


def _json_list(items: Iterable[str]) -> str:
    """Joins stored JSON texts, which is much quicker than parsing them and writing them out again."""
    return f"[{','.join(items)}]"


def _store(request: Request) -> Store:
    return Context.of(request).runs.store


def _store_holding(request: Request, run: str) -> Store:
    """As a dependency this answers 404 before a stream has begun."""
    store = _store(request)
    store.run(run)
    return store


@router.post("", status_code=201, response_model=Run, openapi_extra=documented(RunRequest, examples.RUNS))
async def start_run(request: Request) -> Response:
    """Starts a run of bundled fixtures or uploaded cases, on the built-in kernels or ONNX Runtime."""
    return await Intake.of(request).handle(
        request, RunRequest, lambda body: as_json(Context.of(request).runs.start(body), 201)
    )


@router.get("")
def list_runs(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    running: Annotated[bool, Query(description="Whether to list only the runs in progress.")] = False,
) -> Runs:
    """The newest first."""
    if running:
        return Runs(runs=_store(request).running()[offset : offset + limit])
    return Runs(runs=_store(request).runs(limit, offset))


@router.get("/{run}")
def get_run(request: Request, run: str) -> Run:
    return _store(request).run(run)


@router.delete("/{run}", status_code=204)
def delete_run(request: Request, run: str) -> None:
    _store(request).delete(run)


@router.post("/{run}/cancel")
def cancel_run(request: Request, run: str) -> Run:
    """Keeps the results so far."""
    return _store(request).end(run, "cancelled")


@router.post("/{run}/finish")
def finish_run(request: Request, run: str) -> Run:
    """Ends a run whose results the caller has submitted. If any are missing, its state is `interrupted`."""
    return _store(request).end(run, "done")


@router.get("/{run}/events", response_class=EventSourceResponse)
async def follow_run(
    store: Annotated[Store, Depends(_store_holding)],
    run: str,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `results` with those that are new, and `run` with the state, until the run ends.

    If the run is deleted meanwhile, the last event is `deleted`.
    """
    last_sent, previous_state = last_event_id, None
    while True:
        try:
            # The state first: if it says that the run has ended, the results read next are all there are.
            state = await run_in_threadpool(store.run, run)
        except NotFound:
            yield ServerSentEvent(event="deleted", data=run)
            return
        if rows := await run_in_threadpool(store.completed_after, run, last_sent):
            last_sent = max(sequence for sequence, _ in rows)
            results = _json_list(summary for _, summary in rows)
            yield ServerSentEvent(event="results", id=str(last_sent), raw_data=results)
        if state != previous_state:
            yield ServerSentEvent(event="run", raw_data=state.model_dump_json())
        if state.state != "running":
            return
        previous_state = state
        await asyncio.sleep(_POLL_SECONDS)


@router.get("/{before}/compare/{after}", response_model=RunDifference)
def compare_runs(request: Request, before: str, after: str) -> Response:
    """What a check would say of the second run with the first as its baseline. Use this to fail a build."""
    return as_json(difference(_store(request).results(before), _store(request).results(after)))


@router.get("/{before}/changes/{after}", response_model=RunChanges)
def list_changes(
    request: Request, before: str, after: str, before_column: str | None = None, after_column: str | None = None
) -> Response:
    """Every difference between two runs, by kind. A column keeps that run's results on one device."""
    store = _store(request)
    return as_json(changes(store.results(before), store.results(after), before_column, after_column))


@router.get("/{run}/disagreements", response_model=Disagreements)
def list_disagreements(request: Request, run: str) -> Response:
    """The cases whose verdict depends on the device."""
    return as_json(Disagreements(disagreements=disagreements(_store(request).results(run))))


@router.get("/{run}/results", response_model=Results)
def list_results(request: Request, run: str) -> Response:
    results = _json_list(_store(request).summaries(run))
    return Response(f'{{"results":{results}}}', media_type=wire.JSON)


@router.put(
    "/{run}/results/{position}",
    response_model=ResultWithOutputs,
    openapi_extra=documented(Submission, examples.SUBMISSIONS),
)
async def submit_result(
    request: Request,
    run: str,
    position: Position,
    outputs: Annotated[bool, Query(description="Whether the reply holds the outputs that were judged.")] = False,
) -> Response:
    """Judges and stores one case. Repeating the call is harmless; another body for the same position is a 409."""

    def work(submission: Submission) -> Response:
        judged = Context.of(request).runs.submit(run, position, submission, with_outputs=outputs)
        if not outputs or judged.outputs is None:
            return as_json(judged.result)
        tensors = [Tensor.from_numpy(each) for each in judged.outputs]
        return as_accepted(request, ResultWithOutputs(**dict(judged.result), outputs=tensors))

    return await Intake.of(request).handle(request, Submission, work)


@router.get("/{run}/results/{position}", response_model=ResultDetail)
def get_result(request: Request, run: str, position: Position) -> Response:
    return as_json(describe(_store(request), Context.of(request).engine, run, position))


@router.get("/{run}/results/{position}/case", response_model=Case)
def get_case(request: Request, run: str, position: Position) -> Response:
    """The case as a file."""
    return Response(_store(request).case(run, position).model_dump_json(exclude_defaults=True), media_type=wire.JSON)


@router.get("/{run}/results/{position}/request", response_model=Case)
def get_request(request: Request, run: str, position: Position) -> Response:
    """The body for /v1/verify that replays the result: the case with its device, Program or outputs."""
    replay = replay_request(_store(request), Context.of(request).engine, run, position)
    return Response(replay.model_dump_json(exclude_defaults=True), media_type=wire.JSON)


@router.get("/{run}/results/{position}/program", response_model=Program)
def get_program(request: Request, run: str, position: Position) -> Response:
    """The Program that ran, or that the caller's device should run; 409 if that device cannot."""
    return as_json(Context.of(request).runs.program(run, position))


@router.get(
    "/{run}/results/{position}/inputs/{index}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def get_input(request: Request, run: str, position: Position, index: Position) -> Response:
    """One input's little-endian bytes."""
    with Context.of(request).engine.resolved(_store(request).case(run, position)) as operator:
        if (tensor := operator.node.optional(index)) is None:
            raise NotFound(f"the case has no input {index}")
        return Response(as_bytes(tensor.numpy()), media_type="application/octet-stream")


@router.get("/{run}/results/{position}/heatmaps/{tensor}", response_model=Heatmap)
def get_heatmap(
    request: Request,
    run: str,
    position: Position,
    tensor: str,
    axes: Numbers,
    index: Numbers,
    window: Numbers,
) -> Response:
    """A plane of `input0`, `oracle0`, `actual0`, `error0` and so on, in at most 128 by 128 cells."""
    return as_json(Context.of(request).heatmaps.draw(run, position, tensor, axes, index, window))
