// The playground's editor for a Program.
import { fill, h } from "../dom.js";
import { byteLength } from "../tensors.js";

const BLANK = {
  wgsl: `// Copies the first input. Bindings are named input0, output0 and so on.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  if id.x < arrayLength(&y) { y[id.x] = x[id.x]; }
}
`,
  bindings: [{ buffer: "input0" }, { buffer: "output0" }],
  workgroups: [64, 1, 1],
};

export function wgslEditor() {
  const element = h("div");
  let editors, ownBuffers;

  function load(program = { buffers: [], passes: [BLANK] }) {
    ownBuffers = program.buffers;
    editors = program.passes.map((pass) => ({
      pass,
      wgsl: h("textarea.mono", { rows: 16, spellcheck: "false", wrap: "off", "aria-label": "WGSL", value: pass.wgsl }),
      bindings: h("input.mono.wide", { value: pass.bindings.map((binding) => binding.buffer).join(", ") }),
      workgroups: h("input.mono", { value: pass.workgroups.join(", ") }),
    }));
    fill(
      element,
      editors.map(({ wgsl, bindings, workgroups }) => [
        wgsl,
        h(".controls", h("label.grow", "Bindings", bindings), h("label", "Workgroups", workgroups)),
      ]),
    );
  }

  /** Tensors that have no buffer yet get one of their own size. */
  function program(inputTypes, outputTypes) {
    const list = (input) => input.value.split(/[\s,]+/).filter(Boolean);
    const passes = editors.map(({ pass, wgsl, bindings, workgroups }) => ({
      ...pass,
      wgsl: wgsl.value,
      bindings: list(bindings).map((buffer) => pass.bindings.find((each) => each.buffer === buffer) ?? { buffer }),
      workgroups: [...list(workgroups).map(Number), 1, 1].slice(0, 3),
    }));
    const buffers = [...ownBuffers];
    for (const [role, types] of [
      ["input", inputTypes],
      ["output", outputTypes],
    ]) {
      types.forEach((type, tensor) => {
        if (!type || buffers.some((buffer) => buffer.role === role && buffer.tensor === tensor)) return;
        const words = Math.max(Math.ceil(byteLength(type) / 4), 1);
        buffers.push({ name: role + tensor, role, tensor, size: 4 * words });
      });
    }
    return { buffers, passes };
  }

  load();
  return { element, load, program };
}
