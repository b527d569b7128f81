"""Whatever hangs must not hold up the rest. Deadlines here are an hour, so no test passes by waiting one out."""

import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import onnx
import pytest

from opverify.errors import Stopped
from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import resolve
from opverify.service.api.examples import CASES
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.service.verification.turns import Turns
from opverify.types.candidate import BuiltInSpec, ProgramSpec
from tests.conftest import serving
from tests.gpu.test_user_programs import CASE, COPY, SPIN, program
from tests.support import eventually, f32, node, write_cases

HOUR = 3600
PATIENCE = 120
"""Only keeps a broken test from hanging."""
HANGS = "import pathlib, time\ndef f(x):\n    pathlib.Path('hanging').touch()\n    time.sleep(3600)"


def begin_upload(server):
    connection = socket.create_connection(("127.0.0.1", server.base_url.port), timeout=PATIENCE)
    connection.sendall(b"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n{")
    return connection


def test_uploads_that_stall_or_trickle_give_up_their_places(tmp_path):
    with (
        serving(tmp_path, max_queue=2, upload_timeout=1) as server,
        begin_upload(server) as silent,
        begin_upload(server) as trickling,
    ):

        def is_turned_away():
            try:
                trickling.send(b" ")
                return trickling.recv(100).startswith(b"HTTP/1.1 408")
            except BlockingIOError:
                return False
            except ConnectionError:
                return True

        trickling.setblocking(False)
        eventually(is_turned_away)
        assert silent.recv(100).startswith(b"HTTP/1.1 408")
        assert server.post("/v1/oracle", json=CASES["Reflecting Pad"]).is_success


def test_a_hung_shader_on_a_large_case_lets_other_large_cases_past(monkeypatch):
    monkeypatch.setattr("opverify.service.verification.engine._LARGE_BYTES", 0)
    with ThreadPoolExecutor() as threads, closing(Engine(Settings(case_timeout=HOUR))) as engine:
        hung = threads.submit(engine.verify, CASE, ProgramSpec(program=program(SPIN, workgroups=(60_000, 60_000, 1))))
        eventually(lambda: any(worker.is_busy for worker in list(engine.gpus.untrusted.workers)))
        for other in (BuiltInSpec(), ProgramSpec(program=program(COPY))):
            assert threads.submit(engine.verify, CASE, other).result(PATIENCE).verdict.status == "pass"
        assert not hung.done()
    assert isinstance(hung.exception(), Stopped)


def test_a_case_waits_for_a_stalled_one_if_both_do_not_fit(monkeypatch):
    monkeypatch.setattr("opverify.service.verification.turns._PATIENCE_SECONDS", 0.001)
    turns, started = Turns(max_bytes=10), threading.Event()

    def second_case():
        with turns.take(6):
            started.set()

    with ThreadPoolExecutor() as threads:
        with turns.take(6), turns.on_device():
            threads.submit(second_case)
            assert not started.wait(0.2)
        assert started.wait(PATIENCE)


@contextmanager
def hanging_command(folder, *arguments):
    """A command whose candidate has begun to hang on the first of several cases."""
    case = node("Abs", f32([1]))
    write_cases(folder / "cases.json", *[case] * 6)
    onnx.save(to_model(case, {}, resolve(case).outputs), folder / "abs.onnx")
    (folder / "kernel.py").write_text(HANGS)
    flags = ["--with", "python:kernel.py:f", "--timeout", str(HOUR), "--data-dir", "data"]
    with ExitStack() as stack:
        command = [sys.executable, "-P", "-m", "opverify", *arguments, *flags]
        # A shell starts background jobs with SIGINT ignored, and their children inherit that.
        as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = stack.enter_context(
            subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal)
        )
        stack.callback(process.kill)
        eventually((folder / "hanging").exists)
        yield process


@pytest.mark.parametrize("arguments", [["check", "cases.json"], ["model", "abs.onnx"], ["hunt", "Abs"]])
def test_ctrl_c_does_not_wait_for_a_hung_candidate(arguments, tmp_path):
    with hanging_command(tmp_path, *arguments) as process:
        process.send_signal(signal.SIGINT)
        assert (process.wait(PATIENCE), process.stderr.read()) == (130, "")


@pytest.mark.parametrize(
    ("arguments", "is_remote"),
    [(["check", "cases.json"], False), (["check", "cases.json"], True), (["model", "abs.onnx"], False)],
)
def test_cancelling_the_run_stops_its_command(arguments, is_remote, tmp_path):
    with (
        serving(tmp_path / "data") as server,
        hanging_command(tmp_path, *arguments, *(["--server", server.url] if is_remote else [])) as process,
    ):
        (run,) = server.get("/v1/runs").json()["runs"]
        server.post(f"/v1/runs/{run['id']}/cancel")
        assert (process.wait(PATIENCE), process.stderr.read()) == (130, "opverify: the run was cancelled\n")
        assert server.get(f"/v1/runs/{run['id']}").json()["counts"] == {}
