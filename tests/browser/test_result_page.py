"""The page of one result."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from tests.service.test_result_details import FLUSHED, tensor, unary
from tests.service.test_runs import PAD, submitted

CELL_COLOURS = """(canvas, cells) => Array.from({ length: cells }, (_, n) =>
  canvas.getContext("2d").getImageData((canvas.width * (n + 0.1)) / cells, 2, 1, 1).data.join())"""


def show(page, server, submission):
    page.goto("about:blank")
    page.goto(f"{server.url}/#/runs/{submitted(server, submission)}/0")
    return page.locator(".output").first


def test_numbers_that_differ_look_different(visitor, server):
    for dtype, right, wrong in [
        ("int64", "1760000000000123", "1760000000000000"),
        ("int64", "9007199254740993", "9007199254740992"),
        ("float64", "2.6457513110645907", "2.645751311064591"),
        ("float32", "0.1", "0.10000001"),
    ]:
        output = show(visitor, server, unary("Identity", [right], [wrong], dtype))
        expect(output.locator(".reading")).to_have_text([right, wrong, "∞"])
        expect(output.locator("tbody span.mono")).to_contain_text([right, wrong])
    shares = "async (used) => used.map((await import('./static/format.js')).share)"
    shown = visitor.evaluate(shares, [0, 1e-9, 0.13, 0.9996, 1, 1.000001, 1.003, 10.01])
    assert shown == ["0%", "<1%", "13%", "99.96%", "100%", "100.0001%", "100.3%", "10.01×"]  # noqa: RUF001


def test_an_error_between_equal_numbers_is_explained(visitor, server):
    output = show(visitor, server, unary("Sqrt", [2], [1.4140625], "float16"))
    expect(output.locator(".reading")).to_have_text(["1.4140625", "1.4140625", re.compile(r"[1-9]\d%")])
    expect(output).to_contain_text("rounded to float16")


def test_values_off_the_scale_have_their_own_marks(visitor, server):
    for right, actual, meanings in [
        ([0, 1, 0, 0, 0, 0, 0], [0, 1, 9, -9, np.nan, np.inf, -np.inf], ["above", "below", "NaN", "+∞", "∞"]),
        ([3, 3, 3], [3, 4, 5], []),
    ]:
        drawn = show(visitor, server, unary("Identity", right, actual)).locator(".heatmap", has_text="Actual")
        expect(drawn.locator(".range")).to_be_visible()
        expect(drawn.locator(".key")).to_contain_text(meanings)
        assert len(set(drawn.locator("canvas").evaluate(CELL_COLOURS, len(actual)))) == len(actual)


def test_a_tap_reads_one_element_and_its_index_stays_in_sight(browser, server):
    right = np.arange(300.0 * 2).reshape(2, 300)
    actual = right.copy()
    actual[0, 2], actual[1, 200] = -2, -1
    with browser.new_context(viewport={"width": 390, "height": 600}, has_touch=True) as context:
        page = context.new_page()
        output = show(page, server, unary("Identity", right, actual))
        expect(output.locator(".ticks.across").first.locator("span")).to_contain_text(["0", "48", "96"])
        canvas = output.locator("canvas").last
        box = canvas.bounding_box()
        canvas.tap(position={"x": box["width"] * 0.665, "y": box["height"] * 0.75})
        expect(output.locator(".place")).to_have_text("[1, 200]")
        expect(output.locator(".reading")).to_have_text(["500", "-1", "∞"])
        expect(output.locator(".place")).to_be_in_viewport()
        expect(output.get_by_role("button", name="Zoom out")).to_be_disabled()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        used = output.get_by_role("cell", name="(wrong)").first.bounding_box()
        assert used["x"] + used["width"] <= 390


def test_a_failed_request_leaves_no_old_values(visitor, server):
    values = np.arange(8.0).reshape(2, 2, 2)
    output = show(visitor, server, unary("Identity", values, values))
    expect(output.locator(".reading").first).to_have_text("0")
    visitor.route("**/heatmaps/**", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    output.get_by_role("slider").fill("1")
    expect(output.get_by_role("alert")).to_contain_text("HTTP 502")
    expect(output.locator(".reading")).to_have_count(0)
    assert output.locator("canvas").first.evaluate(CELL_COLOURS, 1) == ["0,0,0,0"]
    visitor.unroute("**/heatmaps/**")
    output.get_by_role("button", name="Try again").click()
    expect(output.locator(".reading").first).to_have_text("4")


def test_an_ambiguous_result_shows_both_answers(visitor, server):
    output = show(visitor, server, FLUSHED)
    # This reading only allows more error, so a map of its answer would repeat the default one.
    expect(output.locator("figcaption strong")).to_have_text(["Default answer", "Actual", "Error against the default"])
    expect(output.locator("h3:text('Disputed elements') + * tbody button")).to_have_text(["[1]"])
    expect(output).not_to_contain_text("Oracle")

    inputs = [tensor([0, 3], "int32"), None, None, tensor([3], "int64")]
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    rounded = {"case": {"op": "Resize", "attributes": attributes, "inputs": inputs}}
    output = show(visitor, server, rounded | {"outputs": [tensor([0, 2, 3], "int32")]})
    titles = ["Default answer", "Under the reading", "Actual", "Error against the default"]
    expect(output.locator("figcaption strong")).to_have_text(titles)
    expect(output.locator(".reading")).to_contain_text(["1", "2", "2"])


def test_each_output_has_its_own_figures_and_the_subgroups_are_shown(visitor, server):
    case = {"op": "TopK", "inputs": [tensor([1, 3, 2]), tensor([1], "int64")]}
    run = submitted(server, {"case": case, "outputs": [tensor([3]), tensor([0], "int64")]})
    checks = {"compilers": ["tint", "naga"], "subgroups": [{"size": 32, "emulated": True, "ok": False}]}
    detail = server.get(f"/v1/runs/{run}/results/0").json() | checks
    visitor.route(f"**/v1/runs/{run}/results/0", lambda route: route.fulfill(json=detail))
    visitor.goto(f"{server.url}/#/runs/{run}/0")
    for title, mismatches in (("Output 0: Values", "0"), ("Output 1: Indices", "1")):
        figure = visitor.locator(".output", has_text=title).locator(".figure", has_text="Mismatches")
        expect(figure.locator("strong")).to_have_text(mismatches)
    expect(visitor.locator("dd")).to_contain_text(["tint, naga", "32: wrong (emulated)"])


def test_the_command_runs_a_candidate_that_gave_no_outputs_again(visitor, server, tmp_path):
    (tmp_path / "mine.py").write_text("def pad(*inputs, **attributes):\n    raise ValueError('it broke again')")
    show(visitor, server, {"case": PAD, "candidate": "mine", "problem": {"status": "error", "message": "it broke"}})
    command = visitor.locator("pre", has_text="curl").inner_text()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"no_proxy": "*", "PATH": path, "CANDIDATE": "python:mine.py:pad"}
    replayed = subprocess.run(command, shell=True, capture_output=True, text=True, cwd=tmp_path, env=variables)
    assert "it broke again" in replayed.stdout, replayed.stderr
