// Takes jobs from the command and sends back what they gave. service/browser/messages.py describes both.
import { pause } from "../connection.js";
import { browserName, describeDevice } from "../device.js";
import { Sandbox } from "./sandbox.js";
import { SharedBytes } from "./shared_bytes.js";

const DEVICE_POLL_MS = 1000;
// After this long the remaining steps are left undone, and the command hears of the others.
const LONGEST_JOB_MS = 3000;

/** The link belongs to the first browser that starts, which shows this key from then on. */
function holderKey() {
  const name = `holder ${location.pathname}`;
  if (!localStorage.getItem(name)) localStorage.setItem(name, crypto.randomUUID());
  return localStorage.getItem(name);
}

/** After a crash a browser may offer no GPU for a while, or a software one, whose results are another device's. */
async function untilDeviceIsBack(name, watcher) {
  const isBack = async () => (await describeDevice().catch(() => null))?.name === name;
  if (await isBack()) return;
  watcher.onTrouble("The GPU is gone. If it does not come back, restart the browser and open the link again.");
  while (!(await isBack())) await pause(DEVICE_POLL_MS);
  watcher.onTrouble(null);
}

/** Runs until the server refuses a request, which is also how it says that the work is done. */
export async function work(connection, offer, watcher) {
  const headers = { "X-Holder": holderKey(), "X-Page": crypto.randomUUID() };
  const device = await describeDevice().catch(() => null);
  const greeting = JSON.stringify({ browser: browserName(), device });
  await connection.request("join", { method: "POST", headers, body: greeting });

  const sandboxes = [];
  for (const library of offer.libraries) {
    watcher.onProgress(`Downloading ${library.name}`);
    const files = {};
    for (const { name, digest, type } of library.files) {
      files[name] = new Blob([await connection.request(`files/${digest}`, { headers })], { type });
    }
    const beforeStart = () => library.needs_gpu && untilDeviceIsBack(device.name, watcher);
    sandboxes.push(new Sandbox({ ...library, files }, offer.timeout, beforeStart));
  }

  const shared = new SharedBytes();
  try {
    for (let reply, done = 0; ; ) {
      const body = await connection.request("exchange", { method: "POST", headers, body: reply });
      reply = undefined;
      // An empty answer only keeps the connection alive.
      if (!body.length) continue;
      const job = shared.unpack(body);
      const outcomes = await runSteps(job.steps, sandboxes, shared);
      reply = await shared.pack(job.number, outcomes);
      done += outcomes.length;
      watcher.onProgress(`${done.toLocaleString()} steps done`);
    }
  } finally {
    for (const sandbox of sandboxes) sandbox.close();
  }
}

/** A step may take the outputs of earlier ones, so none runs after one that has failed. */
async function runSteps(steps, sandboxes, shared) {
  const [outcomes, started] = [[], Date.now()];
  for (const { library, request, extra_seconds: extraSeconds } of steps) {
    outcomes.push(await sandboxes[library].run(shared.filledIn(request, outcomes), extraSeconds));
    if (outcomes.at(-1).problem || Date.now() - started > LONGEST_JOB_MS) break;
  }
  return outcomes;
}
