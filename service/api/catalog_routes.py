"""What this server has: operators, devices and fixtures."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from opverify.errors import quote
from opverify.oracle.core.readings import READINGS
from opverify.service.api.context import Context
from opverify.service.catalog import OperatorInfo, catalog
from opverify.service.fixtures import bundled_cases
from opverify.service.runs.store import NotFound
from opverify.service.workers.gpu_host import HOW_TO_GET_AN_ADAPTER
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.version import __version__

router = APIRouter(tags=["catalog"])


class Health(BaseModel):
    status: str = "ok"
    version: str = __version__


class Operators(BaseModel):
    ops: list[OperatorInfo]
    readings: dict[str, str] = Field(description="Each named reading and what it means.")


class Devices(BaseModel):
    devices: list[Device]
    hint: str | None = Field(description="How to get an adapter, if there is none.")


class Fixture(BaseModel):
    name: str
    op: str
    source: str | None


class Fixtures(BaseModel):
    fixtures: list[Fixture]


@router.get("/healthz")
async def healthz() -> Health:
    """Answers at once, and without a token."""
    return Health()


@router.get("/v1/ops")
def ops() -> Operators:
    # First, since it loads the operators' modules, and those register some of the readings.
    described = catalog()
    return Operators(ops=described, readings={reading.name: reading.meaning for reading in READINGS.values()})


@router.get("/v1/devices")
def devices(request: Request) -> Devices:
    found = Context.of(request).dispatcher.devices()
    return Devices(devices=found, hint=None if found else HOW_TO_GET_AN_ADAPTER)


@router.get("/v1/fixtures")
def fixtures(op: str | None = None) -> Fixtures:
    cases = [case for case in bundled_cases() if op in (None, case.op)]
    return Fixtures(fixtures=[Fixture(name=case.name or "", op=case.op, source=case.source) for case in cases])


@router.get("/v1/fixtures/{op}/{name:path}", response_model=Case)
def fixture(op: str, name: str) -> Response:
    """One fixture, ready to post to /v1/verify."""
    for case in bundled_cases():
        if (case.op, case.name) == (op, name):
            return Response(case.model_dump_json(exclude_defaults=True), media_type="application/json")
    raise NotFound(f"there is no fixture {quote(name)} of {quote(op)}")
