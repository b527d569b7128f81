"""Addresses, names of devices, and spreading a hunt. Nothing here starts a fleet."""

import random
import stat
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify.errors import InvalidCase, OpverifyError
from opverify.service.cli import main
from opverify.service.fleet.security import Endpoint, make_credentials
from opverify.service.hunt.search import Search
from opverify.service.runs.records import case_digest
from opverify.service.workers.device_names import also_fits_own, expand, fitting
from opverify.types.device import Device
from opverify.types.verdict import Verdict


def device(id, name):
    return Device(id=id, name=name, host=id.rpartition("/")[0] or None)


DEVICES = [
    device("gpu0", "llvmpipe"),
    device("box/gpu0", "NVIDIA H100"),
    device("box/gpu1", "NVIDIA H100"),
    device("box/gpu2", "llvmpipe"),
    device("box2/gpu0", "NVIDIA RTX 4090"),
    device("mac1/gpu0", "Apple M2"),
    device("mac2/gpu0", "Apple M2"),
]


@pytest.mark.parametrize(
    ("wanted", "ids"),
    [
        (None, "gpu0"),
        ("gpu0", "gpu0"),
        ("baseline", "gpu0:baseline"),
        ("box", "box/gpu0 box/gpu1"),
        ("box/gpu2", "box/gpu2"),
        ("Mac:baseline", "mac1/gpu0:baseline mac2/gpu0:baseline"),
        ("nvidia", "box/gpu0 box/gpu1 box2/gpu0"),
        ("like:mac2/gpu0", "mac1/gpu0 mac2/gpu0"),
    ],
)
def test_what_a_name_fits(wanted, ids):
    (name,) = expand(DEVICES, wanted)
    assert [each.id for each in fitting(DEVICES, name)] == ids.split()


def test_an_id_of_the_servers_own_never_means_a_hosts():
    with pytest.raises(InvalidCase, match="unknown device"):
        fitting(DEVICES, "gpu1")


def test_the_server_stands_in_for_absent_hosts_only_if_the_name_is_an_adapters():
    devices = [*DEVICES, device("pipe/gpu0", "llvmpipe")]
    assert [also_fits_own(devices, name) for name in ("llvm", "pipe", "box/gpu2", "nvidia")] == [True] + [False] * 3


@given(st.lists(st.sampled_from(DEVICES), min_size=1, unique_by=lambda each: each.id))
def test_all_is_each_kind_exactly_once(devices):
    kinds = [{each.kind for each in fitting(devices, name)} for name in expand(devices, "all")]
    assert sorted(kind for (kind,) in kinds) == sorted({each.kind for each in devices})


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("0.0.0.0:8786", "needs credentials"),
        ("[::]:8786", "needs credentials"),
        ("tcp://192.0.2.1", "needs credentials"),
        ("127.0.0.1.invalid:1", "needs credentials"),
        ("tls://127.0.0.1:1", "needs credentials"),
        (":8786", "HOST:PORT"),
        ("localhost:port", "HOST:PORT"),
        ("ws://127.0.0.1:1", "HOST:PORT"),
    ],
)
def test_addresses_that_are_refused_without_credentials(address, cause):
    with pytest.raises(OpverifyError, match=cause):
        Endpoint.parse(address, None)


@pytest.mark.parametrize("command", [["serve", "--port", "0", "--fleet"], ["worker"]])
def test_no_command_starts_off_loopback_without_credentials(command, capsys):
    assert main([*command, "0.0.0.0:0"]) == 2
    assert "opverify credentials FOLDER" in capsys.readouterr().err


def test_credentials_are_private_and_never_overwritten(tmp_path):
    with pytest.raises(OpverifyError, match="holds no usable"):
        Endpoint.parse("localhost", tmp_path)
    make_credentials(tmp_path)
    assert str(Endpoint.parse("localhost", tmp_path)) == "tls://localhost:8786"
    assert stat.S_IMODE((tmp_path / "key.pem").stat().st_mode) == 0o600
    with pytest.raises(OpverifyError, match="already"):
        make_credentials(tmp_path)


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), threads=st.integers(2, 40))
def test_what_a_hunt_draws_does_not_depend_on_how_it_is_spread(seed, threads):
    def drawn(threads):
        def judge(case):
            # The verdicts arrive in any order, and the refusals steer the later draws.
            time.sleep(random.random() / 200 if threads > 1 else 0)
            return Verdict(status="unsupported" if case.inputs[0].dtype != "float32" else "pass")

        search = Search("Abs", {"size": ["small", "medium"]}, seed, judge)
        cases = [case_digest(each.case) for each in search.attempts(time.monotonic() + 600, 120, threads)]
        assert 0 < search.statuses["unsupported"] < len(cases) == 120
        return cases

    assert drawn(threads) == drawn(1)
