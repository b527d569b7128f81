// Compiles shaders with Tint, in Dawn for Node. One line of JSON each way for every shader.
// Dawn's null backend needs no device, and has float16 and subgroups.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const BINDING_TYPES = { read: "read-only-storage", read_write: "storage", uniform: "uniform" };
// The null backend has WebGPU's default limits. Other devices have more, so these complaints are no refusals.
const ABOUT_A_LIMIT = /the maximum (allowed|per-stage)/;

const { create, globals } = await import(pathToFileURL(process.argv[2]));
// Dawn ends when this object is collected.
globalThis.gpu = create(["backend=null"]);
const adapter = await globalThis.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["shader-f16", "subgroups"] });

/** What `make` returns, and Dawn's complaint about it, without the calls that led there. */
async function attempt(make) {
  device.pushErrorScope("validation");
  device.pushErrorScope("internal");
  const made = make();
  const errors = [await device.popErrorScope(), await device.popErrorScope()];
  return [made, errors.find(Boolean)?.message.split("\n - While ")[0].trim()];
}

/** Why the shader is refused, if it is. Without an entry point, no pipeline is made of it. */
async function refusal({ wgsl, entry_point: entryPoint, accesses }) {
  const [module, complaint] = await attempt(() => device.createShaderModule({ code: wgsl }));
  if (complaint) {
    const { messages } = await module.getCompilationInfo();
    const told = messages.slice(Math.max(messages.findIndex(({ type }) => type === "error"), 0));
    return told.map(({ type, message, lineNum, linePos }) => ({ type, message, line: lineNum, column: linePos }));
  }
  if (entryPoint === null) return null;
  const entries = accesses.map((access, binding) => ({
    binding,
    visibility: globals.GPUShaderStage.COMPUTE,
    buffer: { type: BINDING_TYPES[access] },
  }));
  const [, message] = await attempt(() => {
    const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
    return device.createComputePipeline({ layout, compute: { module, entryPoint } });
  });
  return message && !ABOUT_A_LIMIT.test(message) ? [{ type: "error", message, line: 0, column: 0 }] : null;
}

console.log("null");
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await refusal(JSON.parse(line))));
}
process.exit(0);
