// Runs models with onnxruntime-web.
import { bytesOf, elementsOf } from "./typed_arrays.js";

const ONLY_FATAL_LOGS = 4;
const SIGN_OF_NO_KERNEL = "fallback to CPU EP has been explicitly disabled";
const SMALL_MODEL_BYTES = 64 << 10;
const MOST_SMALL_SESSIONS = 256;

/** The runtime refuses by throwing an Error or, in older builds, a number. A trap in its WebAssembly is a crash. */
const rethrownAs = (kind, isHarmless) => (problem) => {
  if (problem instanceof WebAssembly.RuntimeError) throw problem;
  throw { kind, message: String(problem?.message ?? problem), isHarmless };
};

/** Keeps the recent sessions, and refusals, since a model repeats its nodes. Of the large ones it keeps one. */
class Sessions {
  #small = new Map();
  #large = new Map();
  // Never released, since with its last session the provider would drop its device and shaders.
  #first;

  async get(key, create, isSmall) {
    const [kept, most] = isSmall ? [this.#small, MOST_SMALL_SESSIONS] : [this.#large, 1];
    if (!kept.has(key)) {
      if (kept.size === most) await this.#dropOldest(kept);
      kept.set(key, create());
      this.#first ??= kept.get(key);
    }
    return kept.get(key);
  }

  async #dropOldest(kept) {
    const [key, opening] = kept.entries().next().value;
    kept.delete(key);
    if (opening !== this.#first) await (await opening.catch(() => null))?.release();
  }
}

export async function openOnnxRuntime(urls, { backend }) {
  const provider = backend === "wasm" ? "wasm" : "webgpu";
  const ort = await import(urls.script);
  ort.env.wasm.wasmPaths = { mjs: urls.loader, wasm: urls.wasm };
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  ort.env.webgpu.powerPreference = "high-performance";
  const sessions = new Sessions();

  /** `placement` is "provider" for the provider alone, "cpu", or "any" as in an application. */
  function open({ key, model, files, optimise }, placement) {
    const isConfined = placement === "provider" && provider !== "wasm";
    const options = {
      executionProviders: [placement === "cpu" ? "wasm" : provider],
      graphOptimizationLevel: optimise ? "all" : "disabled",
      logSeverityLevel: ONLY_FATAL_LOGS,
      externalData: files,
      extra: { session: { disable_cpu_ep_fallback: isConfined ? "1" : "0" } },
    };
    const create = () => ort.InferenceSession.create(model, options).catch(rethrownAs("not_opened", true));
    return sessions.get(`${key} ${placement}`, create, files.length === 0 && model.length < SMALL_MODEL_BYTES);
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
    let text = "";
    const session = await open(request, request.placement).catch((refusal) => {
      // Answering at once spares a model one round trip for each such node.
      if (!request.or_on_cpu || !refusal.message.includes(SIGN_OF_NO_KERNEL)) throw refusal;
      text = refusal.message;
      return open(request, "cpu");
    });
    // JSEP keeps state between kernels, which one that throws leaves half done.
    const tensors = await run(session, request.feeds).catch(rethrownAs("not_run", backend !== "jsep"));
    return { tensors, text };
  };
}
