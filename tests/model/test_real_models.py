"""Small real models from the Hugging Face Hub. Nothing healthy may fail, and nothing planted may pass."""

import pytest

from benchmarks.model_faults import PLANTINGS, traced
from benchmarks.model_zoo import ON_THE_HUB, model_file
from tests.model.support import check


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    return tmp_path_factory.mktemp("variants")


@pytest.mark.parametrize(
    ("name", "candidate"),
    [("minilm_q8", "builtin"), ("minilm_q4f16", "builtin"), ("minilm_fused", "builtin"), ("minilm", "onnxruntime:cpu")],
)
def test_healthy_models_pass_with_every_node_checked(name, candidate, variants, tmp_path):
    model = f"hf:{'/'.join(ON_THE_HUB[name])}" if name in ON_THE_HUB else model_file(name, variants)
    outcome = check(model, "--with", candidate, "--no-store", folder=tmp_path)
    assert outcome.verdict == (0, "healthy", None)
    assert set(outcome.results.values()) <= {"pass", "ambiguous"}
    assert outcome.report["outputs"][0]["cosine"] > 0.999
    assert outcome.report["counts"]["fused_without_oracle"] == 0


def test_a_planted_fault_is_traced(variants):
    planting = next(each for each in PLANTINGS if each.model == "minilm_q4f16")
    assert traced(planting, variants)[:2] == (True, 1)
