// Keeps a library in a worker, which can be replaced when the library hangs, crashes or loses its device.
import { pause } from "../connection.js";

const RETRY_MS = 1000;

export class Sandbox {
  #library;
  #timeout;
  #beforeStart;
  #worker = null;

  /** `timeout` is in seconds, for one request. `beforeStart` is awaited before each new worker. */
  constructor(library, timeout, beforeStart) {
    this.#library = library;
    this.#timeout = timeout;
    this.#beforeStart = beforeStart;
  }

  /** The request's outcome: its `tensors` and `text`, or its `problem`. It may take `extraSeconds` beyond the timeout. */
  async run(request, extraSeconds) {
    for (let losses = 0; ; ) {
      const { outcome, wasHidden } = await watchingVisibility(() => this.#attempt(request, extraSeconds));
      const kind = outcome.problem?.kind;
      // A browser may freeze a page that is out of sight, and take its device away.
      if (wasHidden && ["timed_out", "lost"].includes(kind)) await untilVisible();
      // Something else may have lost the device, so only a second loss is blamed on the request.
      else if (kind !== "lost" || ++losses === 2) return outcome;
    }
  }

  close() {
    this.#worker?.terminate();
    this.#worker = null;
  }

  async #attempt(request, extraSeconds) {
    let outcome = {};
    if (!this.#worker) {
      await this.#beforeStart();
      this.#worker = await startWorker();
      outcome = await this.#ask({ library: this.#library });
    }
    if (!outcome.problem) outcome = await this.#ask({ request }, extraSeconds);
    const { mustRestart, ...rest } = outcome;
    if (mustRestart) this.close();
    return rest;
  }

  #ask(message, extraSeconds = 0) {
    return new Promise((resolve) => {
      const timedOut = { problem: { kind: "timed_out", message: "" }, mustRestart: true };
      const timer = setTimeout(() => resolve(timedOut), 1000 * (this.#timeout + extraSeconds));
      this.#worker.onmessage = ({ data }) => {
        clearTimeout(timer);
        resolve(data);
      };
      this.#worker.postMessage(message);
    });
  }
}

/** A worker whose own scripts do not load has met a lost connection, which is no fault of the library. */
async function startWorker() {
  for (;;) {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    const hasLoaded = await new Promise((resolve) => {
      worker.onmessage = () => resolve(true);
      worker.onerror = () => resolve(false);
    });
    if (hasLoaded) return worker;
    worker.terminate();
    await pause(RETRY_MS);
  }
}

async function watchingVisibility(work) {
  let wasHidden = document.hidden;
  const note = () => (wasHidden = true);
  document.addEventListener("visibilitychange", note);
  const outcome = await work();
  document.removeEventListener("visibilitychange", note);
  return { outcome, wasHidden };
}

async function untilVisible() {
  if (document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
}
