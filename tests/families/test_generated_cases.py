"""Every operator on generated cases: the kernels against the oracle, and the oracle against its peers."""

import warnings

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

from benchmarks import plain
from opverify import Tensor, Verdict
from opverify.client.callables import call
from opverify.errors import Unsupported
from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import operators, peers_of, resolve
from opverify.oracle.judging.judge import audit, judge
from opverify.types.candidate import OutputsSpec
from opverify.types.dtypes import COMPACT_DTYPES
from opverify.types.packing import bit_width
from tests.known import PEER_FAULTS
from tests.support import EFFORT, cases, verdict_on

OPS = list(operators())
MAY_CANCEL = [op for op in OPS if "NBits" in op or "Bnb4" in op or "MoE" in op]
"""Their sums of large terms may happen to cancel, and are then known no better than their larger neighbours."""
FEWEST_AGREEMENTS = 12 * EFFORT
MOST_ROUNDS = 12


def examples(op, count):
    # The operators with the most options get the most cases.
    return settings(
        max_examples=count * EFFORT * {"Resize": 25, "Pad": 10, "MaxUnpool": 5, "GlobalMaxPool": 5}.get(op, 1)
    )


@pytest.fixture(scope="session")
def on_reference(engine):
    def verdict(case):
        operator = resolve(case)
        feeds = {f"input{n}": tensor.numpy() for n, tensor in enumerate(case.inputs) if tensor is not None}
        # The reference lacks Scatter, which ONNX renamed to ScatterElements.
        renamed = case.model_copy(update={"op": "ScatterElements", "opset": 11}) if case.op == "Scatter" else case
        model = to_model(renamed, operator.node.attributes, operator.outputs)
        try:
            with warnings.catch_warnings(action="ignore"):
                outputs = ReferenceEvaluator(model).run(None, feeds)
        except Exception as refusal:
            return Verdict(status="unsupported", message=str(refusal))
        return engine.verify(
            case, OutputsSpec(outputs=[Tensor.from_numpy(np.asarray(each)) for each in outputs])
        ).verdict

    return verdict


@pytest.fixture(scope="session")
def on_plain():
    def verdict(case):
        operator = resolve(case)
        try:
            return judge(operator, call(plain.compute, case, len(operator.outputs)))
        except Unsupported as refusal:
            return Verdict(status="unsupported", message=str(refusal))

    return verdict


@pytest.mark.parametrize("op", OPS)
def test_kernels_match_the_oracle(op, on_kernels):
    statuses = set()

    @examples(op, 8)
    @given(cases(op, sizes=("small", "small", "medium")), st.sampled_from([None, "baseline"]))
    def check(case, device):
        verdict = on_kernels(case, device)
        statuses.add(verdict.status)
        assert verdict.ok or verdict.status == "unsupported", verdict.message

    check()
    assert "pass" in statuses


def is_shown_loss_of_precision(verdict):
    """Readings explain the whole output, and it fails only because it is unusable."""
    return verdict.relative_error is not None


@pytest.mark.parametrize(("op", "peer"), [(op, peer) for op in OPS for peer in peers_of(op) or ["plain"]])
def test_peers_differ_only_by_a_reading_or_a_shown_fault(op, peer, request):
    on_peer, agreements = request.getfixturevalue(f"on_{peer}"), []

    def check(case):
        verdict = on_peer(case)
        if verdict.ok and any(output.diff.elements for output in verdict.outputs):
            agreements.append(case)
        # A peer that crashes has given no answer to disagree with.
        if verdict.status == "fail" and not is_shown_loss_of_precision(verdict):
            assert any(fault.applies(case, verdict) for fault in PEER_FAULTS if fault.peer == peer), verdict.message

    # A peer may refuse most dtypes and opsets of an operator, so drawing goes on until enough were compared.
    for round_number in range(MOST_ROUNDS):
        seed(round_number)(examples(op, 25)(given(cases(op))(check)))()
        if len(agreements) >= FEWEST_AGREEMENTS:
            break
    assert len(agreements) >= FEWEST_AGREEMENTS, f"{peer} answered and agreed on too few cases"


@pytest.mark.parametrize("fault", PEER_FAULTS, ids=lambda fault: f"{fault.peer}: {fault.name}")
def test_each_peer_fault_is_shown(fault, request):
    assert fault.example.expected is not None
    assert audit(resolve(fault.example)) is None
    verdict = request.getfixturevalue(f"on_{fault.peer}")(fault.example.model_copy(update={"expected": None}))
    assert verdict.status == "fail"
    assert fault.applies(fault.example, verdict)


def far_from(x, step):
    if x.dtype.name in COMPACT_DTYPES:
        return (x.view(np.uint8) ^ 2 ** (bit_width(x.dtype.name) - 2)).view(x.dtype)
    if x.dtype.kind in "biu":
        return ~x
    return np.where(np.isfinite(x), -3 * x - step * (np.sign(x) + (x == 0)), 1)


@pytest.mark.parametrize("op", OPS)
def test_the_right_output_passes_and_one_wrong_element_fails(op):
    failures = []

    @examples(op, 10)
    @given(cases(op, values=["ramp", "random"]))
    def check(case):
        outputs = [answer.rounded().copy() for answer in resolve(case).answers()]
        assert verdict_on(case, *outputs).status == "pass"
        if outputs[0].size:
            last = outputs[0].reshape(-1)[-1:]
            with np.errstate(all="ignore"):
                finite = outputs[0][np.isfinite(outputs[0])] if op in MAY_CANCEL else np.ones(1)
                last[:] = far_from(last, np.abs(finite.astype(float)).max(initial=1))
            failures.append(verdict_on(case, *outputs).status == "fail")

    check()
    # Another reading may happen to allow the changed value, but only now and then.
    assert sum(failures) > 0.8 * len(failures)
