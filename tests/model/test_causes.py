"""Telling the causes of garbage apart, and mending them."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from opverify.oracle.core.operator import resolve
from opverify.types.tensor import Tensor
from tests.model.support import Runtime, check, saved
from tests.support import f32, i64, noise

RMS_NORM = """
    scaled = Mul(x, gain)
    squares = Mul(scaled, scaled)
    mean = ReduceMean(squares, last)
    padded = Add(mean, epsilon)
    root = Sqrt(padded)
    normal = Div(scaled, root)
"""
HALVES = "g (float16[4, 256] x) => (float16[4, 256] y)"


def rms_norm(folder, gain, epsilon=1e-6, then="y = Tanh(normal)"):
    weights = {"gain": np.float16([gain]), "epsilon": np.float16([epsilon]), "last": i64([-1]), "big": f32([1e7])}
    return saved(folder, f"{HALVES} {{ {RMS_NORM} {then} }}", weights=weights)


def mended(model, on):
    """The outcome of a repair, whose model must be valid and must pass on other inputs."""
    out = model.with_name("mended.onnx")
    outcome = check(model, "--repair", out, "--rank", 3, on=on)
    assert outcome.status == 0
    onnx.checker.check_model(out, full_check=True)
    assert check(out, "--seed", 7, on=on).verdict == (0, "healthy", None)
    (before, after), (fresh_before, fresh_after) = (outcome.report["repair"][key] for key in ("errors", "fresh_errors"))
    assert max(after, fresh_after) < 0.01
    assert min(float(before), float(fresh_before)) > 0.1
    return outcome


def test_an_overflow_that_turns_the_outputs_to_zeros_fails_and_is_mended(tmp_path, capsys):
    outcome = mended(rms_norm(tmp_path, 400), Runtime())
    assert outcome.verdict[1:] == ("model_overflow", "squares")
    assert outcome.report["repair"]["node_block_list"] == ["squares", "mean", "padded", "root"]
    assert '["squares", "mean", "padded", "root"]' in capsys.readouterr().out
    x = noise(4, 256, dtype="float16")
    (y,) = ort.InferenceSession(tmp_path / "mended.onnx").run(None, {"x": x})
    assert np.allclose(y, np.tanh(x / np.sqrt(np.mean(np.square(x, dtype=float), -1, keepdims=True))), atol=0.005)


def test_an_underflow_fails_and_is_mended(tmp_path):
    model = rms_norm(tmp_path, 5e-5, epsilon=0)
    assert check(model, on=Runtime()).verdict == (1, "model_underflow", "squares")
    mended(model, Runtime())


def test_an_overflow_is_found_in_a_model_that_is_sensitive_too(tmp_path):
    chaos = "wide = Cast<to=1>(normal) phase = Mul(wide, big) wave = Sin(phase) y = Cast<to=10>(wave)"
    assert check(rms_norm(tmp_path, 400, then=chaos), on=Runtime()).verdict == (1, "model_overflow", "squares")
    assert check(rms_norm(tmp_path, 1, then=chaos), on=Runtime()).verdict == (0, "sensitive", None)


PLACES = {
    "graph": "NODES",
    "branch": """yes = Constant<value = bool {1}>()
        out = If(yes) <then_branch = one () => (float16[4, 256] y) { NODES },
                       else_branch = two () => (float16[4, 256] other) { other = Neg(y0) }>""",
    "loop": """turns = Constant<value = int64 {3}>()
        out = Loop(turns, "", y0) <body = turn (int64 at, bool go, float16[4, 256] last_y)
            => (bool on, float16[4, 256] y) { on = Identity(go) fed = Add(last_y, y0) NODES }>""",
}


def squares_in(place):
    """Every turn of the loop goes wrong, and the last one gives the outputs."""
    return "squares (turn 2)" if place == "loop" else "squares"


def behind_chaos(folder, after, gain=400, place="graph"):
    """No float32 is enough for the phase, so even a model that is all in float32 stays far from exact."""
    first, last = "fed" if place == "loop" else "y0", "y" if place == "graph" else "out"
    chaos = f"a = Tanh({first}) wide = Cast<to=1>(a) phase = Mul(wide, big) wave = Sin(phase) x = Cast<to=10>(wave)"
    nodes = PLACES[place].replace("NODES", f"{chaos} {after}")
    weights = {"gain": np.float16([gain]), "epsilon": np.float16([0]), "last": i64([-1]), "big": f32([1e9])}
    return saved(folder, f"g (float16[4, 256] y0) => (float16[4, 256] {last}) {{ {nodes} }}", weights=weights)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("gain", "cause"), [(400, "model_overflow"), (1, "sensitive")])
def test_an_overflow_is_found_behind_a_sensitive_value(tmp_path, gain, cause, place):
    """The outputs are zeros, which are no further from exact than any rounding leaves them."""
    outcome = check(behind_chaos(tmp_path, f"{RMS_NORM} y = Tanh(normal)", gain, place), on=Runtime())
    assert outcome.verdict == ((1, cause, squares_in(place)) if gain > 1 else (0, cause, None))


@pytest.mark.parametrize("place", PLACES)
def test_an_underflow_is_found_behind_a_sensitive_value(tmp_path, place):
    after = "scaled = Mul(x, gain) squares = Mul(scaled, scaled) y = Div(squares, gain)"
    outcome = check(behind_chaos(tmp_path, after, 1e-4, place), on=Runtime())
    assert outcome.verdict == (1, "model_underflow", squares_in(place))


@pytest.mark.parametrize("place", PLACES)
def test_lost_digits_are_found_behind_a_sensitive_value(tmp_path, place):
    model = behind_chaos(tmp_path, "raised = Add(x, gain) y = Sub(raised, gain)", 2000, place)
    assert check(model, on=Runtime()).verdict[:2] == (1, "model_precision")


@pytest.mark.parametrize("place", PLACES)
def test_a_sensitive_model_is_mended_between_its_sensitive_values(tmp_path, capsys, place):
    model, out = behind_chaos(tmp_path, f"{RMS_NORM} y = Tanh(normal)", place=place), tmp_path / "mended.onnx"
    outcome = check(model, "--repair", out, on=Runtime())
    before, after = outcome.report["repair"]["held_errors"]
    assert (outcome.status, before > 0.9, after < 0.01) == (0, True, True)
    path = {"graph": "", "branch": "out:then_branch/", "loop": "out:body/"}[place]
    assert outcome.report["repair"]["node_block_list"] == [path + at for at in ("squares", "mean", "padded", "root")]
    assert "with its sensitive values held" in capsys.readouterr().out
    assert check(out, "--seed", 7, on=Runtime()).verdict == (0, "sensitive", None)


def test_a_model_that_is_sensitive_inside_a_branch_too_passes(tmp_path):
    text = f"""{HALVES} {{
        a = Tanh(x) phase = Mul(a, gain) wave = Sin(phase) yes = Constant<value = bool {{1}}>()
        y = If(yes) <then_branch = one () => (float16[4, 256] again) {{ turns = Mul(wave, gain) again = Sin(turns) }},
                     else_branch = two () => (float16[4, 256] other) {{ other = Neg(wave) }}>
    }}"""
    model = saved(tmp_path, text, weights={"gain": np.float16([30000])})
    assert check(model, on=Runtime()).verdict == (0, "sensitive", None)


@pytest.mark.parametrize(
    "step",
    [
        "rest = Sub(one, state) product = Mul(state, rest) next = Mul(product, rate)",
        "wave = Sin(state) next = Mul(wave, large)",
        "wide = Mul(state, large) whole = Floor(wide) next = Sub(wide, whole)",
    ],
)
def test_a_recurrence_that_is_merely_chaotic_passes(tmp_path, step):
    text = f"""{HALVES} {{
        first = Sigmoid(x)
        y = Loop(turns, "", first) <body = turn (int64 at, bool go, float16[4, 256] state)
            => (bool on, float16[4, 256] next) {{ on = Identity(go) {step} }}>
    }}"""
    weights = {"turns": np.array(40), "one": np.float16([1]), "rate": np.float16([3.9]), "large": np.float16([37.3])}
    assert check(saved(tmp_path, text, weights=weights), on=Runtime()).verdict == (0, "sensitive", None)


def test_ordinary_drift_passes(tmp_path):
    outcome = check(rms_norm(tmp_path, 3), on=Runtime())
    assert outcome.verdict == (0, "healthy", None)
    assert 1e-5 < outcome.report["outputs"][0]["relative_error"] < 1e-2


def test_the_overflow_of_an_attention_mask_is_no_finding(tmp_path):
    text = f"{HALVES} {{ mask = Add(hidden, hidden) scores = Add(x, mask) y = Softmax(scores) }}"
    hidden = np.where(np.arange(256) < 200, 0, -65504).astype(np.float16)
    assert check(saved(tmp_path, text, weights={"hidden": hidden}), on=Runtime()).verdict == (0, "healthy", None)


def test_digits_lost_to_cancellation_are_the_models_own(tmp_path):
    text = f"{HALVES} {{ a = Relu(x) lifted = Add(a, offset) back = Sub(lifted, offset) y = Neg(back) }}"
    outcome = mended(saved(tmp_path, text, weights={"offset": np.float16([2000])}), Runtime())
    assert outcome.verdict[1:] == ("model_precision", "back")
    assert outcome.report["harm"][0]["node"]["name"] == "lifted"
    assert outcome.report["harm"][0]["share"] > 0.99
    assert outcome.report["repair"]["node_block_list"] == ["lifted", "back"]


def test_a_nan_without_rounding_is_the_models_own_and_is_not_mended(tmp_path, capsys):
    model = saved(tmp_path, "g (float[100] x) => (float[100] y) { root = Sqrt(x) y = Neg(root) }")
    assert check(model, "--repair", tmp_path / "out.onnx", on=Runtime()).verdict == (1, "model_nan", "root")
    assert "NOT MENDED" in capsys.readouterr().out
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("last", ["Div(small, small)", "Sqrt(small)"])
def test_a_nan_that_only_rounding_makes_is_named_and_guarded(tmp_path, last):
    """In the exact model `small` is tiny and positive at one element. In float32 it is 0, or negative."""
    text = f"""g (float[1000] x) => (float[1000] y) {{
        lifted = Add(gaps, one) back = Sub(lifted, one) small = Sub(back, less) a = {last} y = Add(a, x)
    }}"""
    weights = {"gaps": f32([1e-8] + [1] * 999), "one": f32(1), "less": f32(1e-9 if "Sqrt" in last else 0)}
    outcome = check(saved(tmp_path, text, weights=weights), "--repair", tmp_path / "out.onnx", on=Runtime())
    assert outcome.verdict == (0, "nan_from_rounding", "a")
    assert outcome.report["repair"]["fresh_errors"] == ["Infinity", pytest.approx(0, abs=0.03)]


def test_a_nan_fails_even_in_an_output_whose_shape_rounding_has_changed(tmp_path):
    text = """g (float[1000] x) => (float[n] y) {
        lifted = Add(gaps, one) back = Sub(lifted, one) kept = Greater(back, zero) some = Compress(x, kept)
        ratio = Div(back, back) y = Concat<axis=0>(some, ratio)
    }"""
    model = saved(tmp_path, text, weights={"gaps": f32([1e-8] + [1] * 999), "one": f32(1), "zero": f32(0)})
    assert check(model, on=Runtime()).verdict == (1, "nan_from_rounding", "ratio")


def test_a_runtime_that_sums_in_float16_is_told_from_a_wrong_kernel_and_mended(tmp_path):
    def running_total(right, a, b):
        return np.cumsum(a[:, :, None] * b, 1, dtype=a.dtype)[:, -1] if a.dtype == np.float16 else right

    text = "g (float16[2, 8192] x) => (float16[2, 8] y) { a = Abs(x) product = MatMul(a, w) y = Sqrt(product) }"
    model = saved(tmp_path, text, weights={"w": np.abs(noise(8192, 8, dtype="float16"))})
    outcome = mended(model, Runtime(MatMul=running_total))
    assert outcome.verdict[1:] == ("runtime_precision", "product")
    assert outcome.report["repair"]["node_block_list"] == ["product"]


@pytest.mark.parametrize(
    ("node", "form"),
    [("HardSwish(x)", "as its function body"), ("DequantizeLinear<axis=0>(levels, scales, zeros)", "as Cast, Sub")],
)
def test_a_wrong_kernel_is_avoided_by_another_form(tmp_path, node, form):
    weights = {"levels": np.arange(200, dtype=np.uint8).reshape(2, 100), "scales": f32([0.1, 0.2])}
    weights["zeros"] = np.uint8([30, 140])
    model = saved(tmp_path, f"g (float[2, 100] x) => (float[2, 100] y) {{ a = {node} y = Mul(a, x) }}", weights=weights)
    op = node.partition("(")[0].partition("<")[0]
    outcome = mended(model, Runtime(**{op: lambda right, *inputs: right[::-1]}))
    assert outcome.verdict[1:] == ("wrong_kernel", "a")
    assert form in outcome.report["repair"]["rewritten"][0]


def test_a_product_that_is_wrong_only_at_a_low_accuracy_level_gets_a_higher_one(tmp_path):
    class WrongAtLevel4(Runtime):
        def compute(self, operator):
            computed = super().compute(operator)
            if operator.node.attributes.get("accuracy_level") == 4:
                computed.outputs[0] = computed.outputs[0] / 2
            return computed

    text = """g (float[4, 64] x) => (float[4, 32] y) {
        y = com.microsoft.MatMulNBits<K=64, N=32, bits=4, block_size=32, accuracy_level=4>(x, levels, scales)
    }"""
    model = saved(tmp_path, text, weights={"levels": noise(32, 2, 16, dtype="uint8"), "scales": noise(32, 2)})
    assert "with accuracy_level 1" in mended(model, WrongAtLevel4()).report["repair"]["rewritten"][0]


def nearly_cancelling(folder, dtype, share):
    """`rest` cancels nearly all of `product`, which leaves what rounding x has lost."""
    kind = {"float32": "float", "float16": "float16"}[dtype]
    product = "com.microsoft.MatMulNBits<K=64, N=32, bits=4, block_size=32, accuracy_level={}>({}, levels, scales)"
    text = f"""g ({kind}[4, 64] x) => ({kind}[4, 32] y, {kind}[4, 32] harmless) {{
        most = Mul(x, share) product = {product.format(4, "x")} rest = {product.format(1, "most")}
        y = Sub(product, rest) harmless = {product.format(4, "most")}
    }}"""
    weights = {"levels": noise(32, 2, 16, dtype="uint8"), "scales": noise(32, 2, dtype=dtype)}
    return saved(folder, text, weights=weights | {"share": np.array(share, dtype)})


@pytest.mark.parametrize(
    ("dtype", "share", "cause"), [("float32", 0.99, "runtime_precision"), ("float16", 0.9995, "model_precision")]
)
def test_a_product_that_is_right_at_its_accuracy_level_and_spoils_the_outputs_is_mended(tmp_path, dtype, share, cause):
    outcome = mended(nearly_cancelling(tmp_path, dtype, share), RoundsAtLevel4())
    assert outcome.verdict[1] == cause
    assert outcome.report["repair"]["rewritten"] == ["com.microsoft.MatMulNBits product with accuracy_level 1"]
    assert bool(outcome.report["repair"]["node_block_list"]) == (dtype == "float16")


class RoundsAtLevel4(Runtime):
    def compute(self, operator):
        case = operator.node.case
        if case.attributes.get("accuracy_level") == 4:
            blocks = case.inputs[0].numpy().reshape(4, -1, 32)
            step = np.abs(blocks).max(-1, keepdims=True) / 127
            x = Tensor.from_numpy((np.rint(blocks / step) * step).reshape(4, -1))
            operator = resolve(case.model_copy(update={"inputs": [x, *case.inputs[1:]]}))
        return super().compute(operator)


def test_a_kernel_that_is_wrong_in_every_form_is_not_mended(tmp_path):
    model = saved(tmp_path, "g (float[100] x) => (float[100] y) { y = Sin(x) }")
    assert check(model, "--repair", tmp_path / "out.onnx", on=Runtime(Sin=lambda right, x: x)).status == 1
    assert not (tmp_path / "out.onnx").exists()


def test_harm_is_measured(tmp_path):
    text = "g (float[1000] x) => (float[1000] y) { small = Neg(x) large = Abs(x) y = Add(small, large) }"
    runtime = Runtime(small=lambda right, x: right + np.float32(0.1), large=lambda right, x: right + np.float32(0.9))
    harm = check(saved(tmp_path, text), "--rank", 3, on=runtime).report["harm"]
    assert [each["node"]["name"] for each in harm] == ["large", "small", "y"]
    assert [each["share"] for each in harm] == pytest.approx([0.9, 0.1, 0], abs=0.001)
