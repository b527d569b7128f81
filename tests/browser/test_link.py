"""--device link, with a real browser at the other end."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
import trustme
from playwright.sync_api import expect

from tests.browser.support import by_name, named, quantised_model
from tests.browser.test_javascript import ON_GPU, SHADER
from tests.support import node, noise, write_cases

# Each case waits until the test lets it go on, so that a mishap strikes at a known moment.
GATED = """
import { onGpu } from "./gpu.mjs";
const gate = new BroadcastChannel("gate");
export default async function ({ inputs: [x] }) {
  if (x.data.length > 1) {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const calling = setInterval(() => gate.postMessage("waiting"), 50);
    await new Promise((resume) => (gate.onmessage = resume));
    clearInterval(calling);
    await device.queue.onSubmittedWorkDone();
  }
  return onGpu(x, "-x[i]");
}
"""
UNTIL_WAITING = (
    "new Promise((resume) => { window.gate = new BroadcastChannel('gate'); gate.onmessage = () => resume(); })"
)


@contextmanager
def linked(folder, *arguments, network=None):
    """A running command. It has the `url` that it printed, and `result()` for its exit status and report."""
    report = folder / "report.json"
    flags = ["--device", "link", "--json", report, "--out", folder / "found", "--timeout", 300]
    flags += ["--link-url", network.url] if network else []
    command = [sys.executable, "-P", "-m", "opverify", *map(str, [*arguments, *flags])]
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", env=environment) as process:
        try:
            printed = []
            while not (line := process.stderr.readline()).startswith("http"):
                assert line, "".join(printed)
                printed.append(line)
            process.url, process.printed = line.strip(), "".join(printed)
            if network:
                network.target = int(process.stderr.readline().rpartition(":")[2])
            process.result = lambda: (process.wait(), json.loads(report.read_text()))
            yield process
        finally:
            process.kill()


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_the_work_survives_a_cut_a_reload_a_closed_tab_and_a_lost_device(browser, visitor, network, tmp_path):
    for name, text in {"gated.mjs": GATED, "gpu.mjs": ON_GPU, "map.wgsl": SHADER}.items():
        (tmp_path / name).write_text(text)
    sizes = {"cut": 2, "reload": 3, "closed": 4, "lost": 5, "last": 1}
    cases = write_cases(tmp_path / "cases.json", *(named(name, node("Neg", noise(n))) for name, n in sizes.items()))
    state = visitor.get_by_role("status")

    def let_one_case_run(page, steps_done):
        page.evaluate(UNTIL_WAITING)
        page.evaluate("gate.postMessage('go on')")
        expect(page.locator("#progress")).to_have_text(f"{steps_done} steps done")

    with linked(tmp_path, "check", cases, "--with", f"js:{tmp_path / 'gated.mjs'}", network=network) as command:
        assert command.printed.count("█") > 100
        visitor.goto(command.url)
        expect(visitor.locator("#what")).to_have_text("js:gated.mjs, on 5 test cases")
        expect(visitor.get_by_role("button", name="Start")).to_be_visible()
        assert network.requests == 0
        press(visitor, "Start")

        visitor.evaluate(UNTIL_WAITING)
        network.cut()
        visitor.evaluate("gate.postMessage('go on')")
        expect(state).to_contain_text("connection is lost")
        network.mend()
        expect(state).to_contain_text("Running")

        visitor.evaluate(UNTIL_WAITING)
        visitor.reload()
        let_one_case_run(visitor, 1)

        with browser.new_context() as other_browser:
            stranger = other_browser.new_page()
            stranger.goto(command.url)
            press(stranger, "Start")
            expect(stranger.get_by_role("status")).to_have_text("This link is in use in another browser.")

        visitor.evaluate(UNTIL_WAITING)
        again = visitor.context.new_page()
        visitor.close()
        again.goto(command.url)
        press(again, "Start")
        let_one_case_run(again, 1)

        again.evaluate(UNTIL_WAITING)
        with again.expect_worker():
            browser.new_browser_cdp_session().send("Browser.crashGpuProcess")
        again.evaluate(UNTIL_WAITING)
        again.evaluate("gate.postMessage('go on')")
        expect(again.get_by_role("status")).to_contain_text("Done")
        status, report = command.result()
    assert (status, by_name(report)) == (0, dict.fromkeys(sizes, "pass"))


def test_a_model_takes_few_round_trips_and_each_weight_once(visitor, network, tmp_path):
    model = quantised_model(tmp_path / "model.onnx", layers=20)
    with linked(tmp_path, "model", model, "--with", "onnxruntime-web:jsep", "--rank", 0, network=network) as command:
        visitor.goto(command.url)
        expect(visitor.locator("#download")).to_contain_text("MB")
        announced = sum(map(float, re.findall(r"([\d.]+) MB", visitor.locator("#download").inner_text())))
        press(visitor, "Start")
        expect(visitor.get_by_role("status")).to_contain_text("Done")
        status, report = command.result()
    assert (status, report["model"]["node"]["name"], report["model"]["counts"]["checked"]) == (1, "dequantise", 42)
    assert network.downloaded / 1e6 == pytest.approx(announced, rel=0.1)
    # One at a time, the nodes and their refusals would take 62.
    assert network.requests < 31


def test_a_hunt_over_https(visitor, tmp_path):
    certificate = tmp_path / "certificate.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    flags = ["--cases", 3, "--seconds", 600, "--only", "dtype=float32", "--link-certificate", certificate]
    with linked(tmp_path, "hunt", "Relu", *flags) as command:
        assert command.url.startswith("https://127.0.0.1:")
        visitor.goto(command.url)
        expect(visitor.locator("#download")).to_have_text("Up to about 200 MB of test data")
        press(visitor, "Start")
        expect(visitor.get_by_role("status")).to_contain_text("Done")
        assert command.result()[0] == 0
