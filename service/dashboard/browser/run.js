// A run on this browser's GPU: the page computes, and the server judges.
import { get, request, resultPath, runPath, send } from "../api.js";
import { guarded } from "../dom.js";
import { withOutputs } from "../tensors.js";
import { openDevice } from "./device.js";
import { Runner } from "./runner.js";

const CASE_TIMEOUT_MS = 120_000;
const LONGEST_MESSAGE = 4000;

/** Resolves once the run exists. It goes on while the user looks at other views. */
export async function startBrowserRun(selection) {
  const { device, description } = await openDevice();
  const run = await send("POST", "runs", { ...selection, external: description });
  guarded(computeAll)(run, new Runner(device));
  return run;
}

async function computeAll(run, runner) {
  const warn = (event) => event.preventDefault();
  addEventListener("beforeunload", warn);
  try {
    // The next case is fetched while this one runs.
    let next = fetchCase(run.id, 0);
    for (let position = 0; position < run.total; position++) {
      const job = await next;
      next = position + 1 < run.total ? fetchCase(run.id, position + 1) : null;
      if (runner.isLost) runner = new Runner((await openDevice()).device);
      await request("PUT", resultPath(run.id, position), { body: job.problem ? job : await compute(runner, job) });
    }
    await send("POST", `${runPath(run.id)}/finish`);
  } catch (problem) {
    // 404 and 409 say that the run was deleted or cancelled.
    if (![404, 409].includes(problem.status)) throw problem;
  } finally {
    removeEventListener("beforeunload", warn);
    runner.close();
  }
}

async function fetchCase(run, position) {
  const path = resultPath(run, position);
  try {
    const [program, { output_types }] = await Promise.all([get(`${path}/program`), get(path)]);
    const read = new Set(program.buffers.filter(({ role }) => role === "input").map(({ tensor }) => tensor));
    const inputs = await Promise.all([...read].map(async (tensor) => [tensor, await fetchInput(path, tensor)]));
    return { program, outputTypes: output_types, inputs: new Map(inputs) };
  } catch (problem) {
    return { problem: { status: problem.status === 409 ? "unsupported" : "error", message: problem.message } };
  }
}

async function fetchInput(path, tensor) {
  const response = await request("GET", `${path}/inputs/${tensor}`);
  return new Uint8Array(await response.arrayBuffer());
}

async function compute(runner, { program, inputs, outputTypes }) {
  const watchdog = setTimeout(() => runner.close(), CASE_TIMEOUT_MS);
  try {
    const { outputs, faults } = await runner.run(program, inputs, outputTypes);
    return withOutputs({ faults }, outputs);
  } catch (problem) {
    return { problem: { status: "error", message: problem.message.slice(0, LONGEST_MESSAGE) } };
  } finally {
    clearTimeout(watchdog);
  }
}
