// Runs models with onnxruntime-web.
import { bytesOf, elementsOf } from "./typed_arrays.js";

const ONLY_FATAL_LOGS = 4;
const SIGN_OF_NO_KERNEL = "fallback to CPU EP has been explicitly disabled";

/** The runtime refuses by throwing an Error or, in older builds, a number. A trap in its WebAssembly is a crash. */
function classified(problem, kind) {
  if (problem instanceof WebAssembly.RuntimeError) return problem;
  return { kind, message: String(problem?.message ?? problem), isHarmless: kind === "not_opened" };
}

export async function openOnnxRuntime(urls, { provider }) {
  const ort = await import(urls.script);
  ort.env.wasm.wasmPaths = { mjs: urls.loader, wasm: urls.wasm };
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  ort.env.webgpu.powerPreference = "high-performance";
  let latest = {};

  /** `placement` is "provider" for the provider alone, "cpu", or "any" as in an application. */
  async function open({ key, model, files, optimise }, placement) {
    if (latest.key === `${key} ${placement}`) return latest.session;
    const isConfined = placement === "provider" && provider !== "wasm";
    const session = await ort.InferenceSession.create(model, {
      executionProviders: [placement === "cpu" ? "wasm" : provider],
      graphOptimizationLevel: optimise ? "all" : "disabled",
      logSeverityLevel: ONLY_FATAL_LOGS,
      externalData: files,
      extra: { session: { disable_cpu_ep_fallback: isConfined ? "1" : "0" } },
    }).catch((problem) => Promise.reject(classified(problem, "not_opened")));
    // The first session stays, since with its last one the provider would drop its device and shaders.
    if (latest.session && !latest.isFirst) await latest.session.release();
    latest = { key: `${key} ${placement}`, session, isFirst: !latest.session };
    return session;
  }

  async function run(session, feeds) {
    const tensors = feeds.map(([name, each]) => [name, new ort.Tensor(each.dtype, elementsOf(each), each.shape)]);
    const results = await session.run(Object.fromEntries(tensors), { logSeverityLevel: ONLY_FATAL_LOGS });
    return session.outputNames.map((name) => {
      const { type, dims, data } = results[name];
      return { dtype: type, shape: [...dims], bytes: bytesOf(data) };
    });
  }

  return async (request) => {
    if (!request.model) return { text: ort.env.versions.web };
    let text = "";
    const session = await open(request, request.placement).catch((refusal) => {
      // Answering at once spares a model one round trip for each such node.
      if (!request.or_on_cpu || !refusal.message.includes(SIGN_OF_NO_KERNEL)) throw refusal;
      text = refusal.message;
      return open(request, "cpu");
    });
    const tensors = await run(session, request.feeds).catch((problem) => Promise.reject(classified(problem, "not_run")));
    return { tensors, text };
  };
}
