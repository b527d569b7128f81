"""--with js:FILE.mjs."""

import numpy as np
import pytest

from opverify.service.cli import main
from tests.browser.support import by_name, named, run
from tests.support import f32, i64, node, noise, write_cases

LIBRARY = """
import { onGpu } from "./parts/gpu.mjs";
const like = (x, data) => ({ dtype: x.dtype, shape: x.shape, data });
const kernels = {
  Relu: ([x]) => onGpu(x, "max(x[i], 0.0)"),
  Neg: ([x]) => onGpu(x, "x[i]"),
  Identity: ([x]) => onGpu(x, "no such thing"),
  Abs: ([x]) => like(x, x.data.map((each) => (each < 0 ? -each : each))),
  Clip: ([x, low, high]) => like(x, x.data.map((each) => Math.min(low === null ? each : NaN, high.data[0]))),
  ThresholdedRelu: ([x], { alpha }) => like(x, x.data.map((each) => (each > alpha ? each : 0))),
  Split: ([x], _, count) =>
    Array.from({ length: count }, (_, n) => ({ ...x, shape: [1], data: x.data.subarray(n, n + 1) })),
  Floor: () => { throw new RangeError("planted"); },
  Ceil: ([x]) => like(x, x.data.subarray(1)),
  Sign: () => {},
  Exp: ([x]) => ({ ...x, dtype: "<b>" }),
  Log: () => new Promise(() => setTimeout(() => { throw new Error("in a callback"); })),
};
export default function ({ op, inputs, attributes, output_count }) {
  if (!kernels[op]) throw new DOMException(`no ${op} yet`, "NotSupportedError");
  return kernels[op](inputs, attributes, output_count);
}
"""
ON_GPU = """
export async function onGpu({ dtype, shape, data }, formula) {
  const template = await (await fetch(new URL("./map.wgsl", import.meta.url))).text();
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const module = device.createShaderModule({ code: template.replace("FORMULA", formula) });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const [buffer, copy] = [STORAGE | COPY_SRC, MAP_READ].map((usage) =>
    device.createBuffer({ size: data.byteLength, usage: usage | COPY_DST }));
  device.queue.writeBuffer(buffer, 0, data);
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  const entries = [{ binding: 0, resource: { buffer } }];
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(data.length);
  pass.end();
  encoder.copyBufferToBuffer(buffer, 0, copy, 0, copy.size);
  device.queue.submit([encoder.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return { dtype, shape, data: new Float32Array(copy.getMappedRange()) };
}
"""
SHADER = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { let i = id.x; x[i] = FORMULA; }
"""
X = f32([-1.5, 2, 3])
EXPECTED = {
    "on the GPU": (node("Relu", X), "pass", ""),
    "wrong": (node("Neg", X), "fail", ""),
    # Its buffer still holds the input, which would be the right answer.
    "shader error that it ignores": (node("Identity", noise(4)), "error", "WGSL"),
    "int64": (node("Abs", i64([-(2**62) - 1, 5])), "pass", ""),
    "float16": (node("Abs", X.astype(np.float16)), "pass", ""),
    "empty": (node("Abs", f32([])), "pass", ""),
    "omitted input": (node("Clip", X, None, f32(2)), "pass", ""),
    "default attribute": (node("ThresholdedRelu", f32([0.5, 1.5])), "pass", ""),
    "infinite attribute": (node("ThresholdedRelu", X, alpha=-np.inf), "pass", ""),
    "three outputs": (node("Split", X, num_outputs=3).model_copy(update={"output_count": 3}), "pass", ""),
    "refused": (node("Tanh", X), "unsupported", "no Tanh yet"),
    "throws": (node("Floor", X), "error", "RangeError: planted"),
    "too little data": (node("Ceil", X), "error", "takes 12 bytes, and its data has 8"),
    "returns nothing": (node("Sign", X), "error", "must be {dtype, shape, data}"),
    "unknown dtype": (node("Exp", X), "error", "unknown dtype"),
    "throws later": (node("Log", f32([1])), "error", "in a callback"),
    "after all that": (node("Relu", -X), "pass", ""),
}


def test_a_library_is_judged_through_its_function(tmp_path):
    (tmp_path / "parts").mkdir()
    for name, text in {"kernels.mjs": LIBRARY, "parts/gpu.mjs": ON_GPU, "parts/map.wgsl": SHADER}.items():
        (tmp_path / name).write_text(text)
    cases = write_cases(tmp_path / "cases.json", *(named(name, case) for name, (case, _, _) in EXPECTED.items()))
    status, report = run(tmp_path, "check", cases, "--with", f"js:{tmp_path / 'kernels.mjs'}")
    assert (status, by_name(report)) == (1, {name: status for name, (_, status, _) in EXPECTED.items()})
    messages = by_name(report, "message")
    assert [name for name, (_, _, words) in EXPECTED.items() if words not in (messages[name] or "")] == []


def test_an_endless_loop_is_that_cases_error(tmp_path):
    file = tmp_path / "hangs.mjs"
    file.write_text('export default ({ op, inputs }) => { while (op === "Neg"); return inputs; };')
    cases = write_cases(tmp_path / "cases.json", named("hangs", node("Neg", X)), named("next", node("Identity", X)))
    _, report = run(tmp_path, "check", cases, "--with", f"js:{file}", "--timeout", 15)
    assert (by_name(report), by_name(report, "code")["hangs"]) == (
        {"hangs": "error", "next": "pass"},
        "worker_timed_out",
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "is not a file"), ('import "./gone.mjs";', "gone.mjs"), ("export default 3;", "not a function")],
)
def test_a_module_that_cannot_work_is_one_error(text, words, tmp_path, capsys):
    if text:
        (tmp_path / "kernels.mjs").write_text(text)
    assert main(["hunt", "Relu", "--with", f"js:{tmp_path / 'kernels.mjs'}"]) == 2
    assert words in capsys.readouterr().err
