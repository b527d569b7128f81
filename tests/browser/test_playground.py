"""The playground, /docs and signing in."""

import json

import pytest
from playwright.sync_api import expect

from tests.conftest import serving
from tests.service.test_playground_calls import added, files_of
from tests.service.test_result_details import tensor
from tests.service.test_runs import PAD, RIGHT, WRONG, submitted


class Playground:
    def __init__(self, page, server):
        self.page, self._url = page, f"{server.url}/#/playground"
        self.case, self.kernel = page.get_by_label("The case as JSON"), page.get_by_label("The kernel's file")
        self.candidate, self.problem = page.get_by_label("Computed by"), page.locator(".editor-problem:visible")
        self.marked_line = page.locator(".has-problem")

    def visit(self, query=""):
        self.page.goto(self._url + query)
        expect(self.case).to_be_visible()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def verify(self, status):
        self.press("Verify")
        expect(self.page.locator(".actions .badge")).to_contain_text(status)

    def open(self, content, name="case.json"):
        file = {"name": name, "mimeType": "application/json", "buffer": json.dumps(content).encode()}
        self.page.locator("input[type=file]").set_input_files(file)


def edit(editor, old, new):
    text = editor.input_value()
    assert old in text
    editor.fill(text.replace(old, new))


@pytest.fixture
def playground(visitor, server):
    return Playground(visitor, server)


def test_outputs_come_along_and_can_be_pasted(playground, server):
    page = playground.page
    failed = f"?from={submitted(server, {'case': PAD, 'outputs': WRONG})}/0"
    playground.visit(failed)
    playground.verify("fail")
    page.get_by_label("The outputs as JSON").fill(json.dumps(RIGHT))
    expect(page.get_by_text("from before your last change")).to_be_visible()
    expect(page.locator(".badge:visible")).to_have_count(0)
    playground.verify("pass")
    playground.visit(failed)
    expect(page.get_by_role("button", name="Bring back earlier edits")).to_be_visible()
    playground.verify("fail")
    playground.case.fill(json.dumps(PAD | {"outputs": RIGHT}))
    playground.verify("pass")
    page.get_by_label("Operator").select_option("Abs")
    expect(page.locator(".verdict")).to_be_empty()


def test_a_stored_program_comes_along(playground, server):
    files = files_of(server, "template", added(2))
    files["add.wgsl"] = files["add.wgsl"].replace("] + b[", "] - b[")
    run = server.post("/v1/playground", json={"case": added(2), "files": files}).json()["id"]
    playground.visit(f"?from={run}/0")
    playground.verify("fail")
    playground.case.fill(added(70))
    playground.press("Verify")
    expect(playground.problem).to_contain_text("made for another case")


def test_what_an_example_pins_ends_with_an_edit(playground):
    case = {"op": "Identity", "inputs": [tensor([1, 2])], "expected": [tensor([1, 2])], "atol": 0.5}
    playground.visit()
    edit(playground.case, "[1, 1, 3, 3]", "[1, 1, 4, 7]")
    edit(playground.case, "4.0]", "4000.1]")
    playground.verify("pass")
    playground.open(case | {"declared": [{"dtype": "float32", "shape": [2]}], "outputs": [tensor([1, 2.25])]})
    expect(playground.page.locator(".case .hint")).to_contain_text("expected, declared, atol")
    playground.verify("pass")
    edit(playground.case, '[2], "values": [1.0, 2.0]', '[1], "values": [7.0]')
    for value, status in ((7.25, "fail"), (7, "pass")):
        playground.page.get_by_label("The outputs as JSON").fill(json.dumps(tensor([value])))
        playground.verify(status)


def test_a_kernel_follows_the_case_survives_and_shows_its_errors_in_place(playground):
    page = playground.page
    playground.visit()
    playground.case.fill(added(2))
    playground.candidate.select_option("wgsl")
    expect(page.get_by_role("button", name="add.wgsl")).to_be_visible()
    edit(playground.kernel, "a[a_at] + b[b_at]", "b[b_at] + a[a_at]")
    mine = playground.kernel.input_value()
    playground.verify("pass")
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_role("navigation").get_by_role("link", name="Playground").click()
    page.reload()
    expect(playground.kernel).to_have_value(mine)
    playground.case.fill(added(70))
    playground.verify("pass")

    playground.press("Start from the built-in kernels")
    expect(page.get_by_role("button", name="program.json")).to_be_visible()
    playground.press("Bring back earlier edits")
    expect(playground.kernel).to_have_value(mine)
    for old, new in (("var rest = i;", "var rest = nothing;"), ("{{ A.element }}", "{{ A.element }")):
        playground.kernel.fill(mine.replace(old, new))
        playground.verify("error")
        expect(playground.marked_line).to_contain_text(new)


def test_typing_its_name_finds_an_operator_of_another_domain(playground):
    playground.visit()
    playground.page.get_by_label("Operator").press("q")
    expect(playground.page.locator(".case .prism-code-editor")).to_contain_text('"op": "com.microsoft.QAttention"')


def test_files_and_their_errors(playground):
    page = playground.page
    playground.visit()
    playground.case.fill('{\n  "op": "Abs"\n  "inputs": []\n}')
    playground.press("Verify")
    expect(playground.problem).to_contain_text("line 3, column 3: not valid JSON: expected a comma")
    expect(playground.marked_line).to_contain_text('"inputs"')

    given = {"dtype": "float32", "shape": [1], "data": {"kind": "values", "values": [-1]}}
    playground.open({"cases": [{"name": "one", "inputs": {"x": given}, "outputs": {"y": given}}]}, "test.json")
    page.get_by_label("The file's operator").select_option("Neg")
    expect(page.locator(".case .prism-code-editor")).to_contain_text('"op": "Neg"')
    for _ in range(2):
        playground.case.fill("edited")
        playground.open(PAD)
        expect(page.locator(".case .prism-code-editor")).to_contain_text('"op": "Pad"')
        assert page.locator("input[type=file]").input_value() == ""


def test_signing_in_and_out(visitor, tmp_path):
    with serving(tmp_path, token="sesame") as guarded:
        playground = Playground(visitor, guarded)

        def sign_in():
            visitor.get_by_label("Token").fill("sesame")
            playground.press("Sign in")

        visitor.goto(f"{guarded.url}/#/playground")
        visitor.route("**/login", lambda route: route.fulfill(status=502, body="Bad Gateway"), times=1)
        sign_in()
        expect(visitor.get_by_role("alert")).to_have_text(
            "The token was not checked: the server did not answer (HTTP 502)."
        )
        sign_in()
        playground.case.fill("my edit")
        visitor.context.clear_cookies()
        playground.press("Verify")
        sign_in()
        expect(playground.case).to_have_value("my edit")

        visitor.goto(f"{guarded.url}/docs#/catalog/access_v1_access_get")
        playground.press("Authorize")
        visitor.locator(".modal-ux input").fill("sesame")
        visitor.locator(".modal-ux .authorize").click()
        visitor.locator(".modal-ux .btn-done").click()
        playground.press("Try it out")
        playground.press("Execute")
        expect(visitor.locator(".curl")).to_contain_text("Authorization: Bearer sesame")

        playground.visit()
        playground.press("Sign out")
        expect(visitor.get_by_label("Token")).to_be_visible()
        assert visitor.request.get(f"{guarded.url}/v1/runs").status == 401
        assert visitor.evaluate("sessionStorage.getItem('playground')") is None
