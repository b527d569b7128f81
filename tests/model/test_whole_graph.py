"""The graph that really runs: fused nodes, rewrites, and garbage that a sensitive model could hide."""

import time

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from opverify.errors import Unsupported, WorkerTimedOut
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.candidates.hosted import HostedCandidate
from opverify.service.workers.executors.onnxruntime import OnnxRuntimeExecutor
from tests.model.support import check, saved
from tests.support import f32, i64, noise


class Ort(HostedCandidate, GraphRuntime):
    """ONNX Runtime's CPU provider in this process, with faults on demand."""

    name, fallback = "onnxruntime", None

    def __init__(self, optimised=None, in_one_piece=None, kernel=None, rewrite=None, shows_graph=True):
        """The first two change outputs. `kernel` is an operator and its factor. `rewrite` edits the optimised graph."""
        self._executor, self._shows_graph, self._rewrite = OnnxRuntimeExecutor("cpu"), shows_graph, rewrite
        self._optimised, self._in_one_piece, self._kernel = optimised, in_one_piece, kernel

    def _run(self, case, outputs):
        return self._by_kernel([case.op.rpartition(".")[2]], self._executor.compute(case, outputs))

    def run_model(self, model, inputs, *, optimise, extra_seconds=0):
        if optimise and self._rewrite:
            self._save(model, model := f"{model}.rewritten.onnx")
        graph = (onnx.load(model) if isinstance(model, str) else onnx.load_model_from_string(model)).graph
        outputs = self._by_kernel(
            [each.op_type for each in graph.node], self._executor.run_model(model, inputs, optimise)
        )
        change = (optimise and self._optimised) or (graph.name == "g" and self._in_one_piece)
        return [change(each).astype(each.dtype) for each in outputs] if change else outputs

    def save_optimised(self, file, target):
        if not self._shows_graph:
            raise Unsupported("it is a secret")
        self._save(file, target)

    def _save(self, file, target):
        self._executor.save_optimised(str(file), str(target))
        if self._rewrite:
            model = onnx.load(target, format="protobuf")
            self._rewrite(model.graph)
            onnx.save(model, target, format="protobuf")

    def _by_kernel(self, ops, outputs):
        return (
            [each * np.float32(self._kernel[1]) for each in outputs]
            if self._kernel and self._kernel[0] in ops
            else outputs
        )


GELU = "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) gelu = Mul(d, half)"
CHAOS = "phase = Mul(gelu, big) wave = Sin(phase)"
WEIGHTS = {"root": f32(2**0.5), "one": f32(1), "half": f32(0.5), "big": f32(1e9), "w": noise(100, 100)}
FLOATS = "g (float[4, 100] x) => (float[4, 100] y)"
SENSITIVE = f"""{FLOATS} {{
    {GELU} {CHAOS} product = MatMul(wave, w) scaled = Mul(product, half) folded = Neg(half) y = Add(scaled, folded)
}}"""


def refused(values):
    raise Unsupported("no such layout")


def slightly(values):
    return values * 1.001


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({}, "healthy"),
        ({"kernel": ("Gelu", 1.01)}, "wrong_fused_kernel"),
        ({"optimised": slightly}, "graph_optimisation"),
        ({"in_one_piece": slightly}, "graph_execution"),
    ],
)
def test_the_graph_that_really_runs(tmp_path, faults, cause):
    outcome = check(saved(tmp_path, f"{FLOATS} {{ {GELU} y = Neg(gelu) }}", weights=WEIGHTS), on=Ort(**faults))
    assert (outcome.verdict[:2], outcome.report["counts"]["fused_checked"]) == ((cause != "healthy", cause), 1)
    if "kernel" in faults:
        assert "fused from Div, Erf, Add, 2 Mul" in outcome.verdict[2]


@pytest.mark.parametrize(("where", "cause"), [("optimised", "graph_optimisation"), ("in_one_piece", "graph_execution")])
def test_a_graph_that_does_not_run_is_tried_without_optimisations(tmp_path, where, cause):
    outcome = check(saved(tmp_path, f"{FLOATS} {{ y = Neg(x) }}"), on=Ort(**{where: refused}))
    assert (outcome.verdict, "no such layout" in outcome.report["detail"]) == ((1, cause, None), True)


def test_the_node_at_which_a_graph_stops_is_named(tmp_path):
    model = saved(tmp_path, "g (float[n] x) => (float[2] y) { y = Reshape(x, shape) }", weights={"shape": i64([2])})
    with pytest.raises(Unsupported, match=r"^Reshape 'y': The input tensor cannot be reshaped"):
        Ort().run_model(str(model), {"x": noise(3)}, optimise=False)


def test_a_graph_gets_at_least_the_time_that_its_nodes_took(tmp_path):
    class Slow(Ort):
        seconds = 0

        def _run(self, case, outputs):
            time.sleep(0.05)
            self.seconds += 0.05
            return super()._run(case, outputs)

        def run_model(self, model, inputs, *, optimise, extra_seconds=0):
            if optimise and extra_seconds < self.seconds:
                raise WorkerTimedOut("no result within the limit")
            return super().run_model(model, inputs, optimise=optimise)

    outcome = check(saved(tmp_path, f"{FLOATS} {{ {GELU} y = Neg(gelu) }}", weights=WEIGHTS), on=Slow())
    assert outcome.verdict == (0, "healthy", None)


def wrong_scale(graph):
    (product,) = (node for node in graph.node if node.op_type == "FusedMatMul")
    next(each for each in product.attribute if each.name == "alpha").f *= -1


def wrong_folding(graph):
    (folded,) = (each for each in graph.initializer if each.name == "folded")
    folded.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(folded), "folded"))


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({}, "sensitive"),
        ({"optimised": np.zeros_like}, "graph_optimisation"),
        ({"in_one_piece": np.zeros_like}, "graph_execution"),
        ({"optimised": lambda y: y * 1e4}, "graph_optimisation"),
        ({"optimised": lambda y: y * np.nan}, "graph_optimisation"),
        ({"optimised": lambda y: noise(*y.shape) * y.std()}, "graph_optimisation"),
        ({"in_one_piece": lambda y: np.roll(y, 1, 0)}, "graph_unconfirmed"),
        ({"optimised": lambda y: np.vstack([y[:3], y[:1]])}, "graph_optimisation"),
        ({"optimised": np.negative, "shows_graph": False}, "graph_optimisation"),
        ({"rewrite": wrong_scale}, "graph_optimisation"),
        ({"rewrite": wrong_folding}, "graph_optimisation"),
    ],
)
def test_a_sensitive_model_hides_no_garbage(tmp_path, faults, cause):
    outcome = check(saved(tmp_path, SENSITIVE, weights=WEIGHTS), on=Ort(**faults))
    assert outcome.verdict[:2] == (cause != "sensitive", cause)
    assert outcome.report["outputs"][0]["relative_error"] > 0.5


def wrong_gelu(graph):
    (gelu,) = (node for node in graph.node if node.op_type == "Gelu")
    gelu.op_type = "QuickGelu"


def wrong_unless_probed(graph):
    if len(graph.output) == 1:
        wrong_gelu(graph)


@pytest.mark.parametrize(
    ("rewrite", "cause", "detail"),
    [
        (None, "sensitive", ""),
        (wrong_gelu, "graph_optimisation", "in one piece, 'phase' differs"),
        (wrong_scale, "graph_optimisation", "in one piece, 'y' differs"),
        (wrong_folding, "graph_optimisation", "in one piece, 'y' differs"),
        (wrong_unless_probed, "graph_unconfirmed", "another 'y' than in checked steps"),
    ],
)
def test_a_hidden_graph_is_checked_at_its_sensitive_values(tmp_path, rewrite, cause, detail):
    outcome = check(saved(tmp_path, SENSITIVE, weights=WEIGHTS), on=Ort(rewrite=rewrite, shows_graph=False))
    assert outcome.verdict[:2] == (cause != "sensitive", cause)
    assert detail in outcome.report["detail"]


def test_a_hidden_graph_that_is_sensitive_inside_a_branch_is_not_passed(tmp_path):
    text = f"""g (float[4, 100] x, bool flag) => (float[4, 100] y) {{
        {GELU} y = If(flag) <then_branch = a () => (float[4, 100] wave) {{ {CHAOS} }},
                             else_branch = b () => (float[4, 100] other) {{ other = Abs(x) }}>
    }}"""
    outcome = check(saved(tmp_path, text, weights=WEIGHTS), on=Ort(shows_graph=False))
    assert outcome.verdict[:2] == (1, "graph_unconfirmed")


def test_a_hidden_graph_may_tip_a_decision(tmp_path):
    """Nearly every row gets another entry of the table when the fused Gelu rounds in its own way."""
    after = "wide = Mul(gelu, big) whole = Cast<to=7>(wide) row = Mod(whole, rows) y = Gather(table, row)"
    weights = WEIGHTS | {"rows": i64(97), "table": noise(97)}
    model = saved(tmp_path, f"{FLOATS} {{ {GELU} {after} }}", weights=weights)
    outcome = check(model, on=Ort(shows_graph=False))
    assert outcome.verdict == (0, "sensitive", None)
    assert outcome.report["graph_outputs"][0]["relative_error"] != outcome.report["outputs"][0]["relative_error"]


def test_a_sensitive_model_passes_although_the_runtime_changes_its_layout(tmp_path):
    text = """g (float[1, 16, 12, 12] x) => (float[1, 16, 8, 8] y) {
        first = Conv(x, w) active = Relu(first) gelu = Conv(active, w) phase = Mul(gelu, big) y = Sin(phase)
    }"""
    outcome = check(saved(tmp_path, text, weights={"w": noise(16, 16, 3, 3), "big": f32(1e9)}), on=Ort())
    assert (outcome.verdict, outcome.report["remarks"]) == ((0, "sensitive", None), [])


def test_an_input_that_takes_an_initializers_place_is_no_fault_of_the_optimiser(tmp_path):
    text = f"g (float[4, 100] x, float[100, 100] w) => (float[4, 100] y) {{ {GELU} y = MatMul(gelu, w) }}"
    np.savez(tmp_path / "inputs.npz", w=np.eye(100, dtype=np.float32))
    outcome = check(saved(tmp_path, text, weights=WEIGHTS), "--inputs", tmp_path / "inputs.npz", on=Ort())
    assert (outcome.verdict, outcome.report["remarks"]) == ((0, "healthy", None), [])


QUANTISED = """levels, scale, zero = DynamicQuantizeLinear(x) sums = MatMulInteger(levels, w, zero, w_zero)
    floats = Cast<to=1>(sums) scales = Mul(scale, w_scale) product = Mul(floats, scales) out = Neg(product)"""


@pytest.mark.parametrize(
    "text",
    [
        f"g (float[4, 100] x) => (float[4, 100] out) {{ {QUANTISED} }}",
        f"""g (float[4, 100] x, bool flag) => (float[4, 100] y) {{
            y = If(flag) <then_branch = a () => (float[4, 100] out) {{ {QUANTISED} }},
                          else_branch = b () => (float[4, 100] other) {{ other = Abs(x) }}>
        }}""",
    ],
    ids=["plain", "in a branch"],
)
def test_a_fused_node_without_an_oracle_is_held_to_the_nodes_that_it_replaces(tmp_path, text):
    weights = {"w": noise(100, 100, dtype="int8") // 2, "w_zero": np.array(0, np.int8), "w_scale": f32(0.01)}
    model = saved(tmp_path, text, weights=weights)
    outcome = check(model, on=Ort())
    assert (outcome.verdict, outcome.report["counts"]["fused_checked"]) == ((0, "healthy", None), 1)
    outcome = check(model, on=Ort(kernel=("DynamicQuantizeMatMul", 1.0005)))
    assert outcome.verdict[:2] == (1, "wrong_fused_kernel")
    assert outcome.report["detail"].startswith("DynamicQuantizeMatMul, fused from")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantisation_that_the_optimiser_moves_or_fuses_is_no_fault(tmp_path, dtype):
    """It quantises before the Transpose, whose result keeps its name."""
    text = f"""{FLOATS} {{
        turned = Transpose(x) levels = QuantizeLinear(turned, step, middle)
        back = DequantizeLinear(levels, step, middle) shares = Softmax<axis=1>(back)
        fine = QuantizeLinear(shares, share, low) some = DequantizeLinear(fine, share, low) y = Transpose(some)
    }}"""
    low = np.iinfo(dtype).min
    weights = {
        "step": f32(0.01),
        "middle": np.array(low + 128, dtype),
        "share": f32(1 / 256),
        "low": np.array(low, dtype),
    }
    assert check(saved(tmp_path, text, weights=weights), on=Ort()).verdict == (0, "healthy", None)
