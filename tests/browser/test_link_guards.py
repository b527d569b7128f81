"""What the holder of a link can reach, and what their replies can do. A plain HTTP client plays the page."""

import json
import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from opverify.errors import CandidateError, NoBrowser, Stopped, WorkerCrashed
from opverify.service.browser import content, link
from opverify.service.browser.content import Content, SharedBytes, digest_of
from opverify.service.browser.messages import Library, Step
from opverify.service.cli import main
from opverify.service.settings import Settings
from opverify.types.device import BASELINE_LIMITS

CODE = b"export default () => {}"
DEVICE = {"id": "", "name": "a GPU", "driver": "", "backend": "", "software": False, "features": []}
GREETING = {"browser": "a browser", "device": DEVICE | {"limits": BASELINE_LIMITS}}
STEP = Step(0, {"weights": Content.of(b"some weights")})


class Holder:
    def __init__(self, page, url, threads):
        self.page, self._threads = page, threads
        keys = {"X-Holder": "h" * 32, "X-Page": "p" * 32}
        self.client = httpx.Client(base_url=url, headers=keys, trust_env=False, timeout=120)

    def join(self, greeting=GREETING, **keys):
        self.client.headers.update({f"X-{name}": value * 32 for name, value in keys.items()})
        return self.client.post("join", json=greeting)

    def ask(self):
        return self._threads.submit(self.page.run, [STEP])

    def take(self):
        """The job, and the digests of the bytes that came with it."""
        body = self.client.post("exchange").content
        header = json.loads(body[8 : 8 + int.from_bytes(body[:8], "little")])
        return json.loads(header.pop("__metadata__")["job"]), list(header)

    def reply(self, number, tensors, uploads):
        """The server answers a good reply only with the next job, so this does not wait for it."""
        message = json.dumps({"number": number, "outcomes": [{"tensors": tensors}]})
        arrays = {name: np.frombuffer(each, np.uint8) for name, each in uploads.items()}
        body = safetensors.numpy.save(arrays, {"case": message})
        return self._threads.submit(self.client.post, "exchange", content=body)


def invited(capsys, **settings):
    page = link.LinkedPage(Settings(**settings))
    page.add(Library("module", "a library", {"module": CODE}))
    page.invite("a purpose", 0)
    return page, re.search(r"^http\S+", capsys.readouterr().err, re.MULTILINE)[0]


@pytest.fixture
def holder(capsys, monkeypatch):
    monkeypatch.setattr("opverify.service.browser.page._FAREWELL_SECONDS", 0.01)
    page, url = invited(capsys, max_body=10_000)
    with ThreadPoolExecutor() as threads, closing(page):
        yield Holder(page, url, threads)


def tensor(data, shape=None, dtype="uint8"):
    return {"dtype": dtype, "shape": shape or [len(data)], "digest": digest_of(data)}


def test_nothing_but_the_job_is_there(holder):
    client, secret = holder.client, holder.client.base_url.path
    assert holder.join().status_code == 200
    assert [client.get(path).status_code for path in ("", "offer", "static/browser/runner.js")] == [200] * 3
    for path in ("v1/runs", "docs", "static/main.js", "static/%2e%2e/settings.py", "files/0", "static//etc/hostname"):
        assert client.get(path).status_code == 404, path
    for path in ("/", "/offer", "/v1/runs", secret[:-2] + "/offer", secret[:-1] + "x/offer", "/é/offer"):
        assert client.get(client.base_url.copy_with(path=path)).status_code == 404, path


def test_code_and_data_go_only_to_the_first_browser_that_starts(holder):
    file = f"files/{digest_of(CODE)}"
    assert [holder.client.get(file).status_code, holder.client.post("exchange").status_code] == [409, 409]
    holder.join()
    assert holder.client.get(file).content == CODE
    assert "another browser" in holder.join(Holder="x").text
    assert [holder.client.get(file).status_code, holder.client.post("exchange").status_code] == [409, 409]


@pytest.mark.parametrize(
    "device",
    [
        None,
        GREETING["device"] | {"limits": BASELINE_LIMITS | {"max-storage-buffer-binding-size": 4}},
        GREETING["device"] | {"name": "n" * 1000},
        GREETING["device"] | {"host": "another"},
    ],
)
def test_an_unfit_browser_does_not_use_the_link_up(holder, device):
    assert holder.join(GREETING | {"device": device}, Holder="x").status_code in (409, 422)
    assert holder.join(Holder="h").status_code == 200


def test_results_of_another_gpu_are_not_mixed_in(holder):
    holder.join()
    other = GREETING | {"device": GREETING["device"] | {"name": "a software fallback"}}
    assert "began on another GPU" in holder.join(other, Page="q").text


def test_requests_may_be_repeated(holder):
    holder.join()
    first = holder.ask()
    job, sent = holder.take()
    assert (holder.take(), sent) == ((job, sent), [digest_of(b"some weights")])
    holder.reply(job["number"], [tensor(b"ab")], {digest_of(b"ab"): b"ab"})
    assert first.result()[0].arrays()[0].tobytes() == b"ab"

    second = holder.ask()
    holder.reply(job["number"], [tensor(b"ab")], {}).result()
    next_job, sent = holder.take()
    assert (second.done(), next_job["number"], sent) == (False, job["number"] + 1, [])
    holder.join(Page="q")
    assert holder.take()[1] == [digest_of(b"some weights")]


def test_a_job_that_ends_every_page_is_that_cases_error(holder):
    holder.join()
    pending = holder.ask()
    for page in "pqr":
        holder.join(Page=page)
        holder.take()
    holder.join(Page="s")
    holder.reply(0, [], {})
    with pytest.raises(WorkerCrashed, match="3 times"):
        pending.result()


def test_bad_replies_are_refused_and_the_job_stays(holder):
    holder.join()
    pending = holder.ask()
    number = holder.take()[0]["number"]
    large = bytes(20_000)
    assert holder.client.post("exchange", content=b"not safetensors").status_code == 422
    for tensors, uploads in [
        ([tensor(b"never sent")], {}),
        ([tensor(b"ab")], {digest_of(b"ab"): b"cd"}),
        ([tensor(large)], {digest_of(large): large}),
        ([tensor(b"ab", [1] * 100)], {digest_of(b"ab"): b"ab"}),
    ]:
        assert holder.reply(number, tensors, uploads).result().status_code == 422
    assert not pending.done()


@pytest.mark.parametrize(
    "tensors",
    [
        [tensor(bytes(4000), [2**40], "float32")],
        [tensor(bytes(4000), [-1])],
        [tensor(bytes(4000), [500], "object")],
        [tensor(bytes(4000))] * 3,
    ],
)
def test_outputs_that_cannot_be_are_that_cases_error(holder, tensors):
    holder.join()
    pending = holder.ask()
    holder.reply(holder.take()[0]["number"], tensors, {digest_of(bytes(4000)): bytes(4000)})
    with pytest.raises(CandidateError):
        pending.result()[0].arrays()


def test_the_link_ends_with_the_command(holder):
    holder.join()
    pending = holder.ask()
    holder.page.close(is_done=False)
    with pytest.raises(Stopped):
        pending.result()
    with pytest.raises(httpx.ConnectError):
        holder.client.get("offer")


def test_a_link_that_nobody_opens_expires(monkeypatch, capsys):
    monkeypatch.setenv("OPVERIFY_LINK_EXPIRY", "0.1")
    assert main(["hunt", "Relu", "--device", "link"]) == 1
    assert "the link has expired: nobody has started" in capsys.readouterr().err


def test_a_holder_who_leaves_is_not_blamed_on_the_candidate(holder):
    holder.join()
    holder.page.connect()
    holder.page._settings.link_expiry = 0.1
    with pytest.raises(NoBrowser, match="sent no result"):
        holder.ask().result()


def test_beyond_this_machine_the_link_is_https(capsys, monkeypatch):
    monkeypatch.setattr(link, "is_loopback", lambda host: False)
    page, url = invited(capsys)
    unchecked = ssl.create_default_context()
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    with closing(page):
        assert url.startswith("https://127.0.0.1:")
        assert httpx.get(url, verify=unchecked, trust_env=False).status_code == 200


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--link-url", "http://phone.invalid", "only on https"),
        ("--link-listen", "0.0.0.0:9", "name the address"),
        ("--link-listen", "127.0.0.1:port", "write HOST"),
        ("--link-certificate", __file__, "private key"),
    ],
)
def test_a_link_that_could_not_work_is_refused(flag, value, words, capsys):
    assert main(["hunt", "Relu", "--device", "link", flag, value]) == 2
    assert words in capsys.readouterr().err


PIECES = st.lists(st.binary(max_size=3).map(lambda each: each * 100), max_size=4)


@given(st.lists(st.tuples(PIECES, PIECES), max_size=20))
def test_the_page_always_holds_what_a_job_names(jobs):
    shared, on_page = SharedBytes(), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(content, "_BUDGET_BYTES", 1000)
        for inputs, outputs in jobs:
            needed, results = Content.of(*inputs).pieces, Content.of(*outputs).pieces
            missing, forgotten = shared.share(needed)
            assert not missing.keys() & on_page.keys()
            on_page = {digest: each for digest, each in on_page.items() if digest not in forgotten} | missing
            assert needed.items() <= on_page.items()
            assert on_page == needed or sum(map(len, on_page.values())) <= 1000
            uploads = {digest: each for digest, each in results.items() if digest not in on_page}
            assert shared.receive(list(results), uploads) == results
            on_page |= results
