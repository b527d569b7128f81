"""Puts the FastAPI application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic.json_schema import models_json_schema

from opverify.service.api import catalog_routes, dashboard_routes, errors, playground_routes, run_routes, verify_routes
from opverify.service.api.bodies import Intake
from opverify.service.api.context import Context
from opverify.service.api.guard import Guard
from opverify.service.playground.submissions import Draft, Playground
from opverify.service.settings import Settings
from opverify.types.case import Case
from opverify.types.request import Submission, VerifyRequest
from opverify.types.run import RunRequest
from opverify.version import __version__


def create_app(settings: Settings, context: Context | None = None) -> FastAPI:
    """The application closes `context` when it stops."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.context, app.state.intake = context or Context(settings), Intake(settings)
        app.state.playground = Playground(settings)
        if settings.resume:
            app.state.context.resume_runs()
        try:
            yield
        finally:
            app.state.playground.close()
            app.state.context.close()

    app: FastAPI = FastAPIOffline(
        title="opverify",
        summary="Is this WebGPU result for this ONNX operator right, and if not, why?",
        version=__version__,
        lifespan=lifespan,
        redoc_url=None,
        responses=errors.DOCUMENTED,
        separate_input_output_schemas=False,
    )
    for routes in (verify_routes, catalog_routes, run_routes, playground_routes, dashboard_routes):
        app.include_router(routes.router)
    errors.install(app)
    app.add_middleware(Guard, settings=settings)
    _document_bodies(app)
    if settings.token:
        _document_token(app)
    return app


def _document_bodies(app: FastAPI) -> None:
    """FastAPI does not know the models of bodies that the routes read themselves."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        bodies = (Case, VerifyRequest, RunRequest, Submission, Draft, dashboard_routes.CaseFile)
        _, found = models_json_schema(
            [(model, "validation") for model in bodies], ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"] |= found["$defs"]
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _document_token(app: FastAPI) -> None:
    """The guard asks for it, of which FastAPI knows nothing. This gives /docs its Authorize button."""
    app.description = "This server needs its token. Enter it under **Authorize**, and the curl commands will carry it."
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        document["paths"]["/healthz"]["get"]["security"] = []
        return document

    app.openapi = openapi  # type: ignore[method-assign]
