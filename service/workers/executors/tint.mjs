// Compiles shaders with Tint. This runs in Chromium, and in Node.js through tint_in_node.mjs.

const BINDING_TYPES = { read: "read-only-storage", read_write: "storage", uniform: "uniform" };
const COMPUTE_STAGE = 4;
// The device has WebGPU's default limits. Others have more, so these complaints are no refusals.
const ABOUT_A_LIMIT = /the maximum (allowed|per-stage)/;

/** The features that shaders may enable, and a function that says why a shader is refused, if it is. */
export async function openCompiler(gpu) {
  const adapter = await gpu?.requestAdapter();
  if (!adapter) throw new Error("there is no WebGPU adapter");
  const features = ["shader-f16", "subgroups"].filter((feature) => adapter.features.has(feature));
  const device = await adapter.requestDevice({ requiredFeatures: features });
  let isLost = false;
  device.lost.then(() => (isLost = true));
  return {
    features,
    async refusal(request) {
      const messages = await refusalOn(device, request);
      // A lost device complains of nothing.
      if (isLost) throw new Error("the device was lost");
      return messages;
    },
  };
}

/** Without an entry point, no pipeline is made of the shader. */
async function refusalOn(device, { wgsl, entry_point: entryPoint, accesses }) {
  const [module, complaint] = await attempt(device, () => device.createShaderModule({ code: wgsl }));
  if (complaint) {
    const { messages } = await module.getCompilationInfo();
    const firstError = messages.findIndex(({ type }) => type === "error");
    if (firstError < 0) return withoutPlace(complaint);
    const told = messages.slice(firstError);
    return told.map(({ type, message, lineNum, linePos }) => ({ type, message, line: lineNum, column: linePos }));
  }
  if (entryPoint === null) return null;
  const entries = accesses.map((access, binding) => ({
    binding,
    visibility: COMPUTE_STAGE,
    buffer: { type: BINDING_TYPES[access] },
  }));
  const [, message] = await attempt(device, () => {
    const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
    return device.createComputePipeline({ layout, compute: { module, entryPoint } });
  });
  return message && !ABOUT_A_LIMIT.test(message) ? withoutPlace(message) : null;
}

const withoutPlace = (message) => [{ type: "error", message, line: 0, column: 0 }];

/** What `make` returns, and Dawn's complaint about it, without the calls that led there unless they name a binding. */
async function attempt(device, make) {
  device.pushErrorScope("validation");
  device.pushErrorScope("internal");
  const made = make();
  const errors = await Promise.all([device.popErrorScope(), device.popErrorScope()]);
  const [complaint, ...calls] = errors.find(Boolean)?.message.split("\n - ") ?? [];
  return [made, complaint && [complaint, ...calls.filter((call) => call.includes("@binding"))].join("\n").trim()];
}
