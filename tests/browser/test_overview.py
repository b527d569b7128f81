"""The overview, the lists of runs and results, and the comparison, at the size of a busy server."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from opverify.service.catalog import catalog
from opverify.service.runs.records import Record
from opverify.service.runs.store import Store
from tests.conftest import serving
from tests.service.test_latest_and_changes import result, stored
from tests.service.test_runs import PAD, RIGHT, WRONG, submitted

DEVICES = [f"Adapter {number}, with a name as long as real ones" for number in range(12)]
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Every operator passes on a dozen devices, but for Pad on the last. A test may add to `site.store`."""
    folder = tmp_path_factory.mktemp("busy")
    with closing(Store(folder, 1 << 30)) as store, serving(folder) as server:
        server.store = store
        passes = [result("a", op=op.name, device=device) for op in catalog() for device in DEVICES]
        stored(store, *passes, result("b", "fail", device=DEVICES[-1]), title="everything")
        stored(store, result("a", device=DEVICES[-1]), title="narrower")
        yield server


@pytest.fixture
def add(site):
    """Stores a run for this test alone."""
    before = {run.id for run in site.store.runs(100, 0)}
    yield lambda *results, **options: stored(site.store, *results, **options)
    for run in {run.id for run in site.store.runs(100, 0)} - before:
        site.store.delete(run)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def test_on_a_phone_the_overview_is_short_and_shows_the_failure_first(visitor, site):
    visitor.set_viewport_size(PHONE)
    visitor.goto(site.url)
    expect(visitor.get_by_role("heading", name="1 operator fails on 1 of 12 devices")).to_be_in_viewport()
    expect(visitor.locator(".failures a")).to_be_in_viewport(ratio=1)
    width, height = visitor.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]")
    assert width == PHONE["width"]
    assert height < 2000

    visitor.locator(".fold").first.click()
    cell = visitor.locator(".cell").first
    expect(cell).to_have_text("✕1 fail✓1 pass")
    box = cell.bounding_box()
    assert 0 < box["x"] < box["x"] + box["width"] < PHONE["width"]
    cell.click()
    expect(visitor.locator(".row .name")).to_have_text(["b", "a"])
    expect(visitor.get_by_role("heading", level=1)).to_have_text(DEVICES[-1])
    visitor.go_back()
    expect(cell).to_be_focused()


def test_the_matrix_is_searched_and_its_headers_stay(visitor, site):
    visitor.goto(site.url)
    visitor.get_by_label("Search").fill("maxpool")
    expect(visitor.locator("th[scope=row]")).to_have_text(sorted(op.name for op in catalog() if "MaxPool" in op.name))
    expect(visitor.locator("thead .badge.fail")).to_have_count(0)
    visitor.get_by_label("Search").fill("e")
    visitor.locator(".cell").last.scroll_into_view_if_needed()
    expect(visitor.get_by_role("columnheader").last).to_be_in_viewport()
    expect(visitor.locator("th[scope=row]").last).to_be_in_viewport()
    visitor.get_by_label("Search").fill("")
    visitor.get_by_role("button", name="1 fail").click()
    visitor.reload()
    expect(visitor.locator("th[scope=row]")).to_have_text(["Pad"])


def test_the_overview_and_the_list_follow_a_run(visitor, site, add):
    run = add(result("c"), result("d", None), result("e", None), state="running", title="busy")
    # So that it is not among the recent ones.
    for _ in range(6):
        add(result("c"))
    visitor.goto(site.url)
    in_progress = visitor.locator(".card", has=visitor.get_by_role("heading", name="In progress"))
    expect(in_progress).to_contain_text("2 waiting")
    site.store.put(run, Record(result("d", "fail", position=1, op="Resize")))
    expect(in_progress).to_contain_text("1 waiting")
    expect(visitor.get_by_role("heading", name="2 operators fail")).to_be_visible()

    link(visitor, "Runs").click()
    visitor.get_by_label("Compare busy").check()
    site.store.end(run, "cancelled")
    expect(visitor.locator(".runs li", has_text="busy")).to_contain_text(re.compile("cancelled.*1 not run"))
    expect(visitor.get_by_label("Compare busy")).to_be_focused()
    expect(visitor.get_by_label("Compare busy")).to_be_checked()
    site.store.delete(run)
    expect(link(visitor, "busy")).to_have_count(0)
    visitor.route("**/v1/runs?*", lambda route: route.abort())
    expect(visitor.get_by_text("may be out of date")).to_be_visible()


@pytest.mark.parametrize("state", ["running", "cancelled"])
def test_a_run_that_is_deleted_elsewhere_says_so(visitor, site, add, state):
    run = add(result("c"), result("d", None), state=state)
    visitor.goto(f"{site.url}/#/runs/{run}")
    expect(visitor.locator(".state")).to_have_text(state)
    site.delete(f"/v1/runs/{run}")
    expect(visitor.locator(".state")).to_have_text("deleted")
    expect(visitor.get_by_role("button", name="Cancel")).to_be_hidden()


def test_chips_follow_the_filter_and_cancelled_cases_do_not_wait(visitor, site, add):
    run = add(result("c"), result("d", None), result("e", "fail", op="Resize"), state="running")
    visitor.goto(f"{site.url}/#/runs/{run}")
    expect(visitor.locator(".chip")).to_contain_text(["1 fail", "1 pass", "1 waiting"])
    visitor.get_by_label("Operator").select_option("Pad")
    visitor.get_by_role("button", name="Cancel").click()
    expect(visitor.locator(".chip")).to_have_text(["✓1 pass", "○1 not run"])
    expect(visitor.locator(".row .badge")).to_have_text(["✓pass", "○not run"])
    visitor.locator(".row").last.click()
    expect(visitor.locator(".heading .badge")).to_have_text("○not run")
    expect(visitor.locator("main")).not_to_contain_text("wait")


def test_back_next_and_the_link_to_the_run_keep_the_place(visitor, site, add):
    bodies = [{"case": PAD | {"name": f"pad {n}"}, "outputs": WRONG if n % 3 else RIGHT} for n in range(42)]
    run = submitted(site, *bodies, title="many")
    visitor.goto(f"{site.url}/#/runs/{run}")
    visitor.get_by_role("button", name="28 fail").click()

    def row(number):
        return visitor.locator(".row", has=visitor.get_by_text(f"pad {number}", exact=True))

    row(35).scroll_into_view_if_needed()
    top = visitor.evaluate("scrollY")
    assert top > 0
    title = visitor.get_by_role("heading", level=1)
    row(35).click()
    expect(title).to_have_text("pad 35")
    visitor.go_back()
    expect(row(35)).to_be_focused()
    assert visitor.evaluate("scrollY") == top

    visitor.keyboard.press("Enter")
    link(visitor, "Next").click()
    expect(title).to_have_text("pad 37")
    expect(link(visitor, "Next")).to_be_focused()
    visitor.evaluate("scrollTo(0, 40)")
    visitor.keyboard.press("Enter")
    expect(title).to_have_text("pad 38")
    assert visitor.evaluate("scrollY") == 40
    link(visitor, "← many").click()
    expect(row(38)).to_be_focused()
    expect(visitor.get_by_text("28 of 42 results")).to_be_visible()
    assert visitor.evaluate("scrollY") == top


def test_the_page_that_was_left_takes_no_input_while_the_next_loads(visitor, site, add):
    run = add(result("c"))
    visitor.goto(f"{site.url}/#/runs/{run}")
    search = visitor.get_by_label("Search")
    search.focus()
    visitor.route("**/v1/ops", lambda route: None)
    with visitor.expect_request("**/v1/ops"):
        link(visitor, "Overview").click()
    search.focus()
    visitor.keyboard.type("late")
    assert (search.input_value(), visitor.url) == ("", f"{site.url}/#/")


def test_a_comparison_with_a_cancelled_run(visitor, site, add):
    before = add(result("c"), result("d"), result("e", None), state="cancelled")
    statuses = {"c": "ambiguous", "d": "unsupported", "e": "fail"}
    after = add(*(result(name, status, device=device) for device in "xy" for name, status in statuses.items()))
    visitor.goto(f"{site.url}/#/compare/{before}/{after}")
    headings = ["Failing, with no result before", "Newly unsupported", "Newly ambiguous"]
    expect(visitor.locator("h2")).to_have_text(["Before", "After", *(f"{each} (2)" for each in headings)])
    expect(visitor.locator(".state")).to_have_text("cancelled")
    expect(visitor.get_by_text("no result for 1 case")).to_be_visible()
    visitor.get_by_label("Device after").select_option("y")
    expect(visitor.locator("h2")).to_have_text(["Before", "After", *(f"{each} (1)" for each in headings)])
