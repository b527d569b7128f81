import os
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.judge import judge
from opverify.service.candidates.browser_rules import check_with_tint
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.service.workers.gpu_host import make_job
from opverify.types.candidate import BuiltInSpec, OnnxRuntimeSpec

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, so any edit would change its cases.
providers._get_local_constants = providers.Constants


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """No test reads the user's settings or touches their runs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OPVERIFY_")]:
            patch.delenv(name)
        patch.setenv("OPVERIFY_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


def pytest_collection_modifyitems(items):
    """The files that take minutes start first, so that no process is left alone with one at the end."""
    items.sort(
        key=lambda item: (
            item.path.name not in ("test_dashboard.py", "test_docs.py"),
            item.path.parent.name != "service",
        )
    )


@pytest.fixture(scope="session")
def engine():
    with closing(Engine(Settings())) as made:
        yield made


@pytest.fixture(scope="session")
def on_kernels(engine):
    """The verdict on the built-in kernels."""
    return lambda case, device=None: engine.verify(case, BuiltInSpec(device=device)).verdict


@pytest.fixture(scope="session")
def passes_on_kernels(engine):
    """Runs a case, which must pass, and returns the labels of its passes.

    `as_gpu` runs the shaders that a GPU would get, which take a software driver seconds to compile.
    No fixture reaches those, so Tint sees them here.
    """

    def run(case, device=None, as_gpu=False):
        chosen, operator = engine.gpus.pick(device), resolve(case)
        program = build_program(operator, chosen.model_copy(update={"software": not as_gpu}))
        if as_gpu:
            check_with_tint(program, engine.candidates.tint)
        result = engine.gpus.run(chosen, make_job(operator, program, strict=True))
        verdict = judge(operator, [each.numpy() for each in result.outputs])
        assert verdict.status == "pass", verdict.message
        assert not result.faults
        return [step.label for step in program.passes]

    return run


@pytest.fixture(scope="session")
def on_onnxruntime(engine):
    """The verdict on ONNX Runtime's CPU provider, which runs in a worker because some cases crash it."""
    return lambda case: engine.verify(case, OnnxRuntimeSpec(provider="cpu")).verdict


@contextmanager
def serving(data_dir, *flags, environment=None, **changes):
    """A real server on a free loopback port. The client that it yields has `url`, `process` and `banner` too."""
    variables = {f"OPVERIFY_{name.upper()}": str(value) for name, value in changes.items()}
    command = [sys.executable, "-m", "opverify", "serve", "--port", "0", "--data-dir", str(data_dir), *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | variables | (environment or {})
    ) as process:
        try:
            banner = []
            while not (line := next(process.stdout)).startswith("opverify is at "):
                banner.append(line)
            address = line.split()[3]
            url = f"http://127.0.0.1:{address.rpartition(':')[2]}"
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                client.url, client.process, client.banner = url, process, banner
                yield client
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as client:
        yield client


@pytest.fixture(scope="module")
def server(shared_server):
    """Each file finds it without runs, since which files share a process depends on their timing."""
    while runs := shared_server.get("/v1/runs").json()["runs"]:
        for run in runs:
            shared_server.delete(f"/v1/runs/{run['id']}").raise_for_status()
    return shared_server
