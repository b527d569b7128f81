"""Every bundled fixture, posted over HTTP."""

import pytest

from opverify import load_cases
from opverify.oracle.core.operator import operators
from tests.support import SEEDS

SEED_CASES = load_cases(SEEDS)
SEED_NAMES = {(case.op, case.name) for case in SEED_CASES}
OTHER_CASES = [case for case in load_cases() if (case.op, case.name) not in SEED_NAMES]


def name_of(case):
    return f"{case.op}-{case.name}"


def post(server, case, **changes):
    body = case.model_dump(mode="json", exclude_defaults=True) | changes
    response = server.post(
        "/v1/verify?outputs=false", json={name: value for name, value in body.items() if value is not None}
    )
    assert response.status_code == 200, response.text
    verdict = response.json()
    assert verdict["status"] == "pass", verdict["message"]
    return verdict


def test_all_seeds_are_bundled_with_credit():
    assert len(SEED_CASES) == 332
    assert all(case.source and not case.note for case in SEED_CASES)


def test_every_operator_has_a_fixture():
    assert {case.op for case in SEED_CASES + OTHER_CASES} == set(operators())


@pytest.mark.parametrize("device", [None, "baseline"])
@pytest.mark.parametrize("case", SEED_CASES, ids=name_of)
def test_seed_passes_within_its_tolerance_and_the_derived_bound(server, case, device):
    verdict = post(server, case, device=device)
    assert verdict["device"].endswith("at baseline limits") == (device == "baseline")
    if case.atol is not None or case.rtol is not None:
        post(server, case, device=device, atol=None, rtol=None, expected=None)


@pytest.mark.parametrize("case", OTHER_CASES, ids=name_of)
def test_fixture_passes_and_could_fail(server, case):
    assert post(server, case)["warnings"] == []
