"""--device chromium."""

import json
from contextlib import closing

import pytest

from opverify import load_cases
from opverify.service.browser.gpus import PageGpus
from opverify.service.browser.headless import HeadlessPage
from opverify.service.cli import main
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.types.candidate import BuiltInSpec
from tests.browser.support import by_name, run
from tests.gpu.test_user_programs import COPY, SPIN, program, verdict_of


@pytest.fixture(scope="module")
def in_chromium():
    settings = Settings()
    with closing(HeadlessPage(settings)) as page, closing(Engine(settings, PageGpus(page, "chromium"))) as engine:
        yield engine


def test_a_right_kernel_passes_and_can_be_timed(in_chromium):
    verdict = verdict_of(in_chromium, program(COPY, workgroups=(2, 1, 1)), time=True)
    assert verdict.status == "pass"
    assert "Chrome" in verdict.device
    assert verdict.timing or [each.cause for each in verdict.warnings] == ["not_timed"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("if i < 99u { y[i] = x[i]; }", "unwritten_output"),
        (COPY + " if i == 100u { scratch[i] = 1u; }", "write_past_end"),
        ("if i < 100u { y[i] = x[i]; x[i] = 0u; }", "input_changed"),
        ("if i < 100u { y[i] = x[i] + u32(scratch[i] == 0x84848484u); }", "results_vary"),
    ],
)
def test_misbehaviour_is_seen_as_on_other_devices(in_chromium, body, cause):
    verdict = verdict_of(in_chromium, program(body))
    assert verdict.status == "fail"
    assert cause in [each.cause for each in verdict.diagnosis]


def test_what_the_browser_refuses_is_an_error_and_the_next_kernel_runs(in_chromium):
    verdict = verdict_of(in_chromium, program("if i >= 100u { return; } workgroupBarrier(); y[i] = x[i];"))
    assert (verdict.status, "uniform" in verdict.message) == ("error", True)
    assert verdict_of(in_chromium, program(COPY)).status == "pass"


@pytest.mark.parametrize("device", ["chromium", "chromium:baseline"])
def test_outputs_whose_shape_depends_on_the_data(in_chromium, device):
    verdicts = [in_chromium.verify(case, BuiltInSpec(device=device)).verdict for case in load_cases(op="NonZero")]
    assert {each.status for each in verdicts} == {"pass"}


def test_an_endless_shader_is_that_cases_error(in_chromium, monkeypatch):
    # The command's own deadline, which also ends a page that has crashed.
    monkeypatch.setattr("opverify.service.browser.headless._SLACK_SECONDS", 2 - 2 * in_chromium.settings.case_timeout)
    verdict = verdict_of(in_chromium, program(SPIN, workgroups=(60_000, 1, 1)))
    assert (verdict.status, verdict.code) == ("error", "worker_timed_out")
    monkeypatch.undo()
    assert verdict_of(in_chromium, program(COPY)).status == "pass"


def test_a_folder_runs_here_and_is_recorded_on_a_server(server, tmp_path):
    assert main(["init", "Pad", str(tmp_path / "pad")]) == 0
    flags = ["--with", tmp_path / "pad", "--device", "chromium", "--server", server.url]
    status, report = run(tmp_path, "check", "--match", "reflect", *flags)
    stored = json.loads(server.get(f"/v1/runs/{report['run'].rpartition('/')[2]}/results").text)
    assert "pass" in by_name(stored).values()
    assert status == (set(by_name(stored).values()) != {"pass"})
    assert all(each["device"].startswith("pad on Chrome") for each in stored["results"] if each["status"] == "pass")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--with", "onnxruntime:cpu", "--device", "link"], "does not run in a browser"),
        (["--with", "onnxruntime-web", "--device", "gpu0"], "write chromium or link"),
        (["--with", "js:kernels.mjs", "--device", "chromium:baseline"], "write chromium or link"),
    ],
)
def test_a_device_that_would_not_be_used_is_refused(flags, words, capsys):
    assert main(["hunt", "Relu", *flags]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(("named", "words"), [("no-such-browser", "apt-get install"), ("false", "exit status 1")])
def test_a_browser_that_is_missing_or_does_not_start(named, words, monkeypatch, capsys):
    monkeypatch.setenv("CHROMIUM", named)
    assert main(["hunt", "Relu", "--device", "chromium"]) == 1
    assert words in capsys.readouterr().err
