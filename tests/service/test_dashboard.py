"""The dashboard in headless Chromium."""

import json
import os
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from opverify import load_cases
from opverify.formats import native
from opverify.gpu.codegen.registry import build_program
from opverify.gpu.kernels.resampling import blocks
from opverify.oracle.core.operator import resolve
from opverify.service.api.examples import CASES
from tests.conftest import serving
from tests.gpu.test_kernel_paths import PATHS
from tests.model.support import check
from tests.model.test_causes import rms_norm
from tests.service.test_runs import PAD, RIGHT, WRONG, submitted
from tests.support import EFFORT

FLAGS = [
    "--enable-unsafe-webgpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # A name that is not localhost, for the page that has no WebGPU.
    "--host-resolver-rules=MAP gpu.test 127.0.0.1",
    "--no-proxy-server",
]
SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"), args=FLAGS
        )


@pytest.fixture
def page(browser):
    """Fails the test on any uncaught error, and on any request to another server."""
    problems = []
    with browser.new_context() as context:
        opened = context.new_page()
        opened.set_default_timeout(60_000)
        opened.on("pageerror", problems.append)
        opened.on(
            "request",
            lambda request: request.url.startswith(("http://127.0.0.1", "http://gpu.test")) or problems.append(request),
        )
        yield opened
    assert problems == []


def button(page, name):
    return page.get_by_role("button", name=name)


def test_from_a_first_visit_to_a_case(page, tmp_path):
    with serving(tmp_path) as fresh:
        page.goto(fresh.url)
        button(page, "Run the fixtures").click()
        expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuemax", str(len(load_cases())))
        expect(page.locator(".row .badge.pass").first).to_be_visible()
        button(page, "Cancel").click()
        expect(page.locator(".state")).to_have_text("cancelled")

        page.get_by_role("link", name="Overview").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
        page.get_by_label("Operator").select_option("Pad")
        button(page, "Run the fixtures").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Pad fixtures")
        expect(page.locator(".state")).to_have_text("done")
        page.get_by_role("link", name="Overview").click()
        page.get_by_placeholder("Search operators").fill("Pad")
        page.locator(".matrix tr", has=page.get_by_role("rowheader", name="Pad", exact=True)).get_by_role(
            "link"
        ).click()
        expect(page.locator(".row")).to_have_count(len(load_cases(op="Pad")))
        page.keyboard.press("/")
        page.keyboard.type("v19")
        page.reload()
        expect(page.locator(".row")).to_have_count(1)
        page.locator(".row").press("Enter")
        expect(page.get_by_text("Kernel time")).to_be_visible()
        page.get_by_text("Pass 1: sample").click()
        expect(page.locator(".source").first).to_contain_text("@compute")


def test_every_operator_passes_on_the_browsers_own_webgpu(page, server):
    """SwiftShader takes minutes to compile all fixtures, so that needs an EFFORT above 1."""
    cases = load_cases() if EFFORT > 1 else list({case.op: case for case in load_cases()}.values())

    def with_these_cases(route):
        if route.request.method != "POST":
            return route.continue_()
        return route.continue_(post_data=json.dumps(route.request.post_data_json | json.loads(native.write(cases))))

    page.route("**/v1/runs", with_these_cases)
    page.goto(server.url)
    button(page, "Run on this browser's GPU").click()
    page.wait_for_url("**/runs/*")
    expect(page.locator(".summary .state")).to_have_text("done", timeout=600_000)
    results = server.get(f"/v1/runs/{page.url.rpartition('/')[2]}/results").json()["results"]
    assert {result["name"]: result["message"] for result in results if result["status"] != "pass"} == {}
    assert len(results) == len(cases)
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("columnheader", name="Chrome").first).to_be_visible()


def test_the_browser_compiles_the_shaders_of_large_tensors(page, server, engine, monkeypatch):
    monkeypatch.setattr(blocks, "FEW_OUTPUTS", 0)
    device = engine.gpus.pick("baseline")
    sources = [step.wgsl for case, *_ in PATHS.values() for step in build_program(resolve(case), device).passes]
    page.goto(server.url)
    errors = page.evaluate(
        """async (sources) => {
          const device = await (await navigator.gpu.requestAdapter()).requestDevice();
          const reports = sources.map((code) => device.createShaderModule({ code }).getCompilationInfo());
          return (await Promise.all(reports)).map((report) => report.messages.map((each) => each.message));
        }""",
        [*sources, "not WGSL"],
    )
    assert errors.pop()
    assert errors == [[]] * len(sources)


def test_a_case_page(page, server):
    x = {"dtype": "float32", "shape": [2, 3, 4], "values": list(range(24))}
    case = {"name": "ramp", "op": "Pad", "inputs": [x, {"dtype": "int64", "shape": [6], "values": [0] * 6}]}
    run = submitted(server, {"case": case, "outputs": [x | {"values": [*range(23), 99]}]})
    page.goto(f"{server.url}/#/runs/{run}/0")
    expect(page.locator(".findings")).to_contain_text("1 of 24 elements")
    output = page.locator(".viewer").first
    expect(output.get_by_role("slider")).to_have_value("1")
    button(page, "[1, 2, 3]").click()
    expect(output.locator(".reading")).to_have_text(["23", "99", "∞"])
    output.locator("canvas").first.press("ArrowLeft")
    expect(output.locator(".reading")).to_have_text(["22", "22", "0%"])
    output.get_by_role("slider").fill("0")
    page.reload()
    expect(output.locator(".range").first).to_have_text("011")
    output.locator("canvas").first.hover(position={"x": 5, "y": 5})
    expect(output.locator(".place")).to_have_text("[0, 0, 0]")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download the case").click()
    assert json.loads(download.value.path().read_text())["name"] == "ramp"
    command = page.locator("pre", has_text="curl").inner_text()
    replayed = subprocess.run(command, shell=True, capture_output=True, check=True, env=os.environ | {"no_proxy": "*"})
    assert json.loads(replayed.stdout)["status"] == "fail"


def test_a_name_stays_text_on_every_page(page, server):
    first, second = (
        submitted(
            server,
            {"case": PAD | {"name": SCRIPT, "note": SCRIPT}, "candidate": SCRIPT, "outputs": outputs},
            title=SCRIPT,
        )
        for outputs in (RIGHT, WRONG)
    )
    for view in (
        "",
        "runs",
        f"runs/{second}",
        f"runs/{second}/0",
        f"compare/{first}/{second}",
        f"playground?from={second}/0",
    ):
        page.goto("about:blank")
        page.goto(f"{server.url}/#/{view}")
        expect(page.locator("main")).to_contain_text(SCRIPT)
        assert page.evaluate("[window.ran, document.querySelectorAll('main script, main img').length]") == [None, 0]


def test_history_compares_and_deletes(page, server):
    for title, outputs in (("earlier", RIGHT), ("later", WRONG)):
        submitted(server, {"case": PAD, "outputs": outputs}, title=title)
    page.goto(f"{server.url}/#/runs")
    page.get_by_label("Compare later").check()
    page.get_by_label("Compare earlier").check()
    button(page, "Compare two runs").click()
    expect(page.get_by_role("heading", name="Newly failing (1)")).to_be_visible()
    page.go_back()
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Delete later").click()
    expect(page.get_by_role("link", name="later")).to_have_count(0)


def test_the_playground(page, server, tmp_path):
    def verified():
        button(page, "Verify").click()
        return page.locator("main > div[aria-live]")

    page.goto(f"{server.url}/#/playground")
    expect(verified().locator(".summary .badge")).to_contain_text("pass")
    page.get_by_label("The case as JSON").fill(json.dumps(CASES["Reflecting Pad"] | {"atoll": 1}))
    verified()
    expect(page.locator(".case .editor-problem")).to_contain_text("did you mean 'atol'")

    tensors = [
        {"data": data, "dims": [len(data)], "type": kind} for data, kind in (([1, 2], "float32"), ([2], "int64"))
    ]
    group = {"name": "dropped", "operator": "Reshape", "cases": [{"inputs": tensors, "outputs": tensors[:1]}]}
    (tmp_path / "case.jsonc").write_text("// a comment\n" + json.dumps([group]))
    page.locator("input[type=file]").set_input_files(tmp_path / "case.jsonc")
    expect(page.get_by_label("Example")).to_contain_text("dropped")
    page.get_by_label("Computed by").select_option("wgsl")
    expect(button(page, "reshape.wgsl")).to_be_visible()
    expect(verified().locator(".summary")).to_contain_text("pass")
    editor = page.get_by_label("The kernel's file")
    editor.fill(editor.input_value().replace("= x[i];", "= x[i] ^ 0x80000000u;"))
    result = verified()
    expect(result).to_contain_text("sign_flipped")
    expect(result).to_contain_text("tint, naga")
    editor.fill(editor.input_value().replace(" ^ 0x80000000u;", "; workgroupBarrier();"))
    expect(verified()).to_contain_text("does not compile with Tint")
    button(page, "Start from the built-in kernels").click()
    expect(button(page, "program.json")).to_be_visible()
    expect(verified().locator(".summary")).to_contain_text("pass")


def test_ten_thousand_results_are_a_few_dozen_elements(page, server):
    request = {"cases": [PAD | {"name": f"case {n}"} for n in range(10_000)], "external": {"id": "x", "name": "idle"}}
    run = server.post("/v1/runs", json=request).json()["id"]
    page.goto(f"{server.url}/#/runs/{run}")
    expect(page.get_by_text("10,000 results")).to_be_visible()
    page.keyboard.press("End")
    expect(page.get_by_text("case 9999")).to_be_visible()
    assert page.locator(".row").count() < 60
    server.delete(f"/v1/runs/{run}")


def test_a_token_and_a_page_without_webgpu(page, tmp_path):
    with serving(tmp_path, token="sesame", allowed_hosts="gpu.test") as guarded:
        page.goto(guarded.url.replace("127.0.0.1", "gpu.test") + "/#/runs")
        for token, answer in (("wrong", "not this server's token"), ("sesame", "No runs here yet")):
            page.get_by_label("Token").fill(token)
            button(page, "Sign in").click()
            expect(page.get_by_text(answer)).to_be_visible()
        page.get_by_role("link", name="Overview").click()
        expect(page.get_by_text("WebGPU needs https or localhost")).to_be_visible()
        expect(button(page, "Run on this browser's GPU")).to_be_disabled()


def test_the_theme_can_be_switched_and_is_kept(page, server):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto(server.url)
    light = background()
    button(page, "Switch between light and dark").click()
    page.reload()
    assert background() != light


def test_a_result_shows_its_relative_error(page, server):
    run = submitted(server, {"case": PAD, "outputs": WRONG})
    detail = server.get(f"/v1/runs/{run}/results/0").json() | {"relative_error": 0.0123}
    page.route(f"**/v1/runs/{run}/results/0", lambda route: route.fulfill(json=detail))
    page.goto(f"{server.url}/#/runs/{run}/0")
    expect(page.get_by_text("Relative error: 0.012")).to_be_visible()


def test_a_models_run_shows_its_verdict_and_plots_its_drift(page, server, tmp_path, capsys):
    assert check(rms_norm(tmp_path, 400), "--server", server.url).status == 1
    page.goto(next(word for word in capsys.readouterr().out.split() if "/#/runs/" in word))
    expect(page.get_by_role("heading", name="The model overflows by itself")).to_be_visible()
    expect(page.locator(".drift .node")).to_have_count(5)
    page.locator(".drift svg").press("ArrowRight")
    expect(page.locator(".readout")).to_contain_text("#0 Mul scaled is 0.02")
    page.set_viewport_size({"width": 390, "height": 844})
    page.locator(".model-tables td").first.evaluate("(cell) => cell.append('/a_long_name_without_spaces'.repeat(3))")
    assert page.locator(".scroll").evaluate_all("(all) => all.every((each) => each.scrollWidth <= each.clientWidth)")
    page.locator("dd").get_by_role("link", name="#1 Mul squares").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("squares")
