"""The dashboard's runs on the browser's own GPU, when things go wrong."""

from playwright.sync_api import expect

from opverify import load_cases
from tests.support import eventually

OP = "Pad"
START = f"import('./static/browser/run.js').then((module) => module.startBrowserRun({{ op: '{OP}' }}))"


def ended(visitor, server, run):
    """The run and its results. Waiting in the page lets it answer its intercepted requests."""
    eventually(lambda: visitor.wait_for_timeout(50) or server.get(f"/v1/runs/{run}").json()["state"] != "running", 300)
    return server.get(f"/v1/runs/{run}").json(), server.get(f"/v1/runs/{run}/results").json()["results"]


def test_a_run_goes_on_after_a_cut_a_bad_gateway_a_lost_reply_and_a_reload(visitor, server):
    mishaps = {
        "/1/inputs/0": lambda route: route.abort(),
        "/2/program": lambda route: route.fulfill(status=502, body="Bad Gateway"),
        "/3": lambda route: route.fetch() and route.abort(),
    }
    held = []

    def meddle(route):
        request = route.request
        ending = request.url.rpartition("/results")[2]
        if request.method == "PUT" and ending == "/4" and not held:
            held.append(route)
        elif ending in mishaps and (ending != "/3" or request.method == "PUT"):
            mishaps.pop(ending)(route)
        else:
            route.continue_()

    visitor.goto(server.url)
    visitor.route("**/results/**", meddle)
    run = visitor.evaluate(START)["id"]
    eventually(lambda: visitor.wait_for_timeout(50) or held)
    visitor.reload()
    state, results = ended(visitor, server, run)
    assert (mishaps, state["state"]) == ({}, "done")
    assert [each["status"] for each in results] == ["pass"] * len(load_cases(op=OP))


def test_a_download_that_the_server_refuses_is_not_the_gpus_error(visitor, server):
    visitor.goto(server.url)
    refusal = {"detail": "the disk is full", "code": "store_error"}
    visitor.route("**/results/*/inputs/0", lambda route: route.fulfill(status=507, json=refusal))
    state, results = ended(visitor, server, visitor.evaluate(START)["id"])
    assert (state["state"], "error" in [each.get("status") for each in results]) == ("interrupted", False)
    expect(visitor.get_by_text("the disk is full")).to_be_visible()
