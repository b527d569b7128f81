// A run on this browser's GPU: the page computes, and the server judges. It outlasts a lost connection and a reload.
import { resultPath, runPath, send } from "../api.js";
import { guarded, toast } from "../dom.js";
import { withOutputs } from "../tensors.js";
import { Connection, Refusal } from "./connection.js";
import { describeDevice, openDevice } from "./device.js";
import { meansLoss, Runner } from "./runner.js";

const CASE_TIMEOUT_MS = 120_000;
const LONGEST_MESSAGE = 4000;
const MOST_STARTS_OF_A_CASE = 3;
const NOTE_PREFIX = "browser run ";
const connection = new Connection({
  onLost: () => toast("The server is out of reach. This browser's run goes on once it is back."),
  onBack: () => toast("The server is back."),
});

// For each unfinished run, localStorage has the case that was begun last, and how often.
const readNote = (run) => JSON.parse(localStorage.getItem(NOTE_PREFIX + run));
const writeNote = (run, note) => localStorage.setItem(NOTE_PREFIX + run, JSON.stringify(note));
const dropNote = (run) => localStorage.removeItem(NOTE_PREFIX + run);

/** Resolves once the run exists. It goes on while the user looks at other views. */
export async function startBrowserRun(selection) {
  const run = await send("POST", "runs", { ...selection, external: await describeDevice() });
  writeNote(run.id, {});
  workOn(run.id);
  return run;
}

/** Takes up the runs that this browser left unfinished. */
export function resumeBrowserRuns() {
  const notes = Object.keys(localStorage).filter((key) => key.startsWith(NOTE_PREFIX));
  for (const key of notes) workOn(key.slice(NOTE_PREFIX.length));
}

/** One tab works on a run. Another that is open takes over when that one closes. */
const workOn = guarded((run) =>
  navigator.locks.request(NOTE_PREFIX + run, async () => {
    try {
      if (readNote(run)) await computeWaitingCases(run);
    } catch (problem) {
      // The note stays, so that the run goes on after signing in again.
      if (problem.status === 401) return location.reload();
      // 404 and 409 say that the run was deleted or cancelled.
      if (![404, 409].includes(problem.status)) {
        toast(`This browser's run has stopped: ${problem.message}`);
        await finish(run);
      }
    }
    dropNote(run);
  }),
);

const finish = (run) => connection.request(`v1/${runPath(run)}/finish`, { method: "POST" });

async function computeWaitingCases(run) {
  if ((await connection.json(`v1/${runPath(run)}`)).state !== "running") return;
  const { results } = await connection.json(`v1/${runPath(run)}/results`);
  const waiting = results.filter((result) => !result.status);
  const gpu = new Gpu(results[0].device);
  const paths = waiting.map(({ position }) => `v1/${resultPath(run, position)}`);
  try {
    // The next case is fetched while this one runs.
    let next = paths.length && fetchCase(paths[0]);
    for (const [n, path] of paths.entries()) {
      const job = await next;
      next = n + 1 < paths.length && fetchCase(paths[n + 1]);
      if (job instanceof Refusal) await passOver(path, job);
      else if (countStart(run, path) > MOST_STARTS_OF_A_CASE)
        await submit(path, problemBody("error", `the page ended each of the ${MOST_STARTS_OF_A_CASE} times it ran this`));
      else await submit(path, await gpu.compute(job));
    }
    await finish(run);
  } finally {
    gpu.close();
  }
}

/** A phone reloads a page that runs out of memory, and the same case would end it again and again. */
function countStart(run, path) {
  const note = readNote(run);
  const starts = note?.path === path ? note.starts + 1 : 1;
  writeNote(run, { path, starts });
  return starts;
}

/** What the case needs, or the server's Refusal. */
async function fetchCase(path) {
  try {
    const [program, { output_types }] = await Promise.all([connection.json(`${path}/program`), connection.json(path)]);
    const read = new Set(program.buffers.filter(({ role }) => role === "input").map(({ tensor }) => tensor));
    const download = async (tensor) => [tensor, await connection.request(`${path}/inputs/${tensor}`)];
    return { program, outputTypes: output_types, inputs: new Map(await Promise.all([...read].map(download))) };
  } catch (problem) {
    return problem instanceof Refusal ? problem : new Refusal(500, { detail: problem.message });
  }
}

/** 409 says that no kernel fits this GPU. Any other refusal is the server's own matter, and the case stays unrun. */
async function passOver(path, refusal) {
  if ([401, 404].includes(refusal.status)) throw refusal;
  if (refusal.status === 409) await submit(path, problemBody("unsupported", refusal.message));
  else toast(`A case was left out: ${refusal.message}`);
}

function problemBody(status, message) {
  const problem = { status, message: message.slice(0, LONGEST_MESSAGE) };
  return new Blob([JSON.stringify({ problem })], { type: "application/json" });
}

async function submit(path, body) {
  try {
    await connection.request(path, { method: "PUT", body, headers: { "Content-Type": body.type || "application/octet-stream" } });
  } catch (refusal) {
    // The page before a reload may have sent this result while the new one was reading the list.
    if (refusal.status !== 409 || !(await connection.json(path)).status) throw refusal;
  }
}

/** The GPU that a run began on, opened again whenever it is lost. */
class Gpu {
  #name;
  #runner = null;

  constructor(name) {
    this.#name = name;
  }

  /** The body to submit. Something else may lose the device, so only a second loss is blamed on the case. */
  async compute({ program, inputs, outputTypes }, isRetry = false) {
    const runner = await this.#open();
    let hasTimedOut = false;
    const watchdog = setTimeout(() => {
      hasTimedOut = true;
      runner.close();
    }, CASE_TIMEOUT_MS);
    try {
      const { outputs, faults } = await runner.run(program, inputs, outputTypes);
      return withOutputs({ faults }, outputs);
    } catch (problem) {
      if (hasTimedOut) return problemBody("error", `no result within ${CASE_TIMEOUT_MS / 1000} s`);
      if (isRetry || !(runner.isLost || meansLoss(problem))) return problemBody("error", problem.message);
      this.close();
    } finally {
      clearTimeout(watchdog);
    }
    return this.compute({ program, inputs, outputTypes }, true);
  }

  close() {
    this.#runner?.close();
    this.#runner = null;
  }

  async #open() {
    if (!this.#runner || this.#runner.isLost) {
      const { device, description } = await openDevice();
      if (description.name !== this.#name) throw new Error(`it began on ${this.#name}, which is gone`);
      this.#runner = new Runner(device);
    }
    return this.#runner;
  }
}
