"""Workers and their children end when they should. Windows is imitated by taking away what it lacks."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from opverify.errors import DeviceLost, WorkerCrashed, WorkerTimedOut
from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import resolve
from opverify.service.workers import processes
from opverify.service.workers.gpu_host import make_job
from opverify.service.workers.pool import WorkerPool
from tests.support import ROOT, eventually, f32, node, opverify

HELPER = """
import os, subprocess, sys, time
from opverify.errors import DeviceLost

class Helper:
    def start_child(self, leaves_group):
        command = [sys.executable, "-c", "import time; time.sleep(600)"]
        return subprocess.Popen(command, start_new_session=leaves_group).pid
    def outlive_child(self):
        return os.waitpid(self.start_child(False), 0)
    def hang(self):
        print("hanging", file=sys.stderr, flush=True)
        time.sleep(600)
    def dawdle(self):
        time.sleep(0.5)
        return "done"
    def crash(self):
        os.abort()
    def pid(self):
        return os.getpid()
    def lose_device(self, pid):
        if pid in (None, os.getpid()):
            raise DeviceLost("the device is lost")
        return "fine"
"""


@pytest.fixture
def pool(tmp_path, monkeypatch):
    (tmp_path / "helper.py").write_text(HELPER)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")
    with closing(WorkerPool("helper:Helper", size=1, timeout=600)) as made:
        yield made


def ends(process):
    return eventually(lambda: not processes.is_alive(process))


def test_a_time_out_ends_the_children_without_process_groups(pool, monkeypatch):
    monkeypatch.setattr("opverify.service.workers.pool.kill_group", lambda leader: None)
    child = psutil.Process(pool.call("start_child", True))
    pool._timeout = 0.1
    with pytest.raises(WorkerTimedOut):
        pool.call("hang")
    assert ends(child)


def test_a_worker_that_answers_while_it_is_being_killed_gets_no_further_case(pool, monkeypatch):
    caller, is_over = threading.current_thread(), threading.Event()

    def kill_children_and_stall(pid):
        processes.kill_descendants(pid)
        if threading.current_thread() is not caller:
            is_over.wait(60)

    doomed = pool.call("pid")
    monkeypatch.setattr("opverify.service.workers.pool.kill_descendants", kill_children_and_stall)
    with monkeypatch.context() as patch, pytest.raises(WorkerTimedOut):
        patch.setattr(pool, "_timeout", 1)
        pool.call("outlive_child")
    is_over.set()
    assert pool.call("pid") != doomed


def test_a_call_may_be_given_more_time(pool):
    pool._timeout = 0.1
    assert pool.call("dawdle", extra_seconds=600) == "done"
    with pytest.raises(WorkerTimedOut):
        pool.call("hang", extra_seconds=0.1)


def test_a_crash_ends_the_children(pool):
    child = psutil.Process(pool.call("start_child", False))
    with pytest.raises(WorkerCrashed):
        pool.call("crash")
    assert ends(child)


def test_a_hung_worker_ends_with_its_owner_even_if_that_is_not_its_parent(pool):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as owner:
        command = [sys.executable, "-m", "opverify.service.workers.child", str(owner.pid), "helper:Helper"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as worker:
            worker.stdin.write(pickle.dumps(("hang", ())))
            worker.stdin.flush()
            assert worker.stderr.readline() == b"hanging\n"
            owner.kill()
            assert ends(psutil.Process(worker.pid))


def test_a_device_that_another_case_lost_costs_this_one_nothing(pool):
    bystander = pool.call("pid")
    with closing(WorkerPool("helper:Helper", size=1, timeout=600)) as other, pytest.raises(DeviceLost):
        other.call("lose_device", None)
    assert pool.call("lose_device", bystander) == "fine"
    with pytest.raises(DeviceLost):
        pool.call("lose_device", pool.call("pid"))


def test_windows_gets_a_command_line_with_its_backslashes(monkeypatch):
    line = r'"C:\Program Files\k.exe" C:\new\table.bin'
    assert processes.program_arguments("'a b' c") == ["a b", "c"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        given = processes.program_arguments(line)
    assert given == line
    assert processes.describe_status(0xC0000005) == "exit status 0xC0000005"


def test_another_adapter_does_not_stand_in_for_one_that_is_gone(engine):
    device, operator = engine.gpus.pick(None), resolve(node("Abs", f32([1])))
    gone = device.model_copy(update={"id": f"{device.id}:gone", "name": "NVIDIA H100 of old"})
    with pytest.raises(DeviceLost, match="no longer there"):
        engine.gpus.run(gone, make_job(operator, build_program(operator, device)))


def test_a_server_that_requires_a_gpu_does_not_start_on_lavapipe():
    lavapipe = str(next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), "/nonexistent.json"))
    refused = opverify(
        "serve", "--port", "0", OPVERIFY_REQUIRE_GPU="true", VK_ICD_FILENAMES=lavapipe, VK_DRIVER_FILES=lavapipe
    )
    assert (refused.returncode, "a GPU is required" in refused.stderr) == (1, True)
