"""The numpy kernels are right without their planted faults, and a hunt finds the faults."""

from contextlib import ExitStack

import pytest

from benchmarks.faults import Controlled, is_named
from benchmarks.planted import NUMPY_FAULTS
from benchmarks.planted.ordinary import ordinary_case
from opverify.client.callables import call
from opverify.service.hunt.hunt import Plan, hunt
from tests.support import verdict_on

KERNELS = {f"{fault.op} {fault.dtype}": fault for fault in reversed(NUMPY_FAULTS)}


@pytest.mark.parametrize("fault", KERNELS.values(), ids=KERNELS)
def test_a_kernel_passes_without_its_fault(fault):
    case = ordinary_case(fault.op, fault.dtype)
    assert verdict_on(case, *call(fault.function(is_faulty=False), case)).status == "pass"


def test_a_hunt_names_a_fault_that_only_long_sums_have(engine):
    fault = next(each for each in NUMPY_FAULTS if each.op == "MatMul" and "8,192" in each.name)
    with ExitStack() as stack:
        plan = Plan(fault.op, seconds=600, cases=300, first=True, shrinks=False)
        assert is_named(fault, hunt(plan, Controlled(fault, engine, stack)))
