// The page behind a link, which the headless browser opens too: it shows the offer, and works once it is accepted.
import { Connection } from "../connection.js";
import { browserName, describeDevice } from "../device.js";
import { work } from "./work.js";

const element = (id) => document.getElementById(id);
const say = (text) => (element("state").textContent = text);
const megabytes = (bytes) => `${Math.max(bytes / 1e6, 0.1).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
const WORKING = "Running. Please keep this page open and in front.";
// Kept for this tab, so that a reload goes on without another press of the button.
const ACCEPTED = `accepted ${location.pathname}`;

let offer;
const connection = new Connection({
  onLost(milliseconds) {
    if (milliseconds > 1000 * offer?.patience) throw new Error("The connection was lost, and the link has expired.");
    say("The connection is lost. Trying again…");
  },
  onBack: () => say(sessionStorage.getItem(ACCEPTED) ? WORKING : ""),
});

function describeDownload({ libraries, data_bytes, is_a_limit }) {
  const code = libraries.flatMap(({ files }) => files).reduce((sum, file) => sum + file.download_bytes, 0);
  const data = `${is_a_limit ? "up to about" : "about"} ${megabytes(data_bytes)} of test data`;
  return code ? `${megabytes(code)} of code, and ${data}` : data[0].toUpperCase() + data.slice(1);
}

/** Without this a phone would go to sleep. A browser may refuse it, and the work survives that. */
function stayAwake() {
  const request = () => document.hidden || navigator.wakeLock?.request().catch(() => {});
  document.addEventListener("visibilitychange", request);
  request();
}

async function start() {
  sessionStorage.setItem(ACCEPTED, "yes");
  element("start").hidden = true;
  element("stop").hidden = false;
  stayAwake();
  const watcher = {
    onTrouble: (text) => say(text ?? WORKING),
    onProgress: (text) => (element("progress").textContent = text),
  };
  say(WORKING);
  await work(connection, offer, watcher);
}

function stop() {
  sessionStorage.removeItem(ACCEPTED);
  location.reload();
}

async function main() {
  offer = await connection.json("offer");
  const device = await describeDevice().catch((problem) => ({ name: browserName(), problem }));
  element("what").textContent = offer.what;
  element("download").textContent = describeDownload(offer);
  element("device").textContent = device.name;
  document.querySelector("dl").hidden = false;
  if (!isSecureContext) throw device.problem;
  if (!offer.starts_itself && !sessionStorage.getItem(ACCEPTED)) {
    if (device.problem && offer.libraries.some((library) => library.needs_gpu)) throw device.problem;
    element("start").hidden = false;
    await new Promise((resume) => element("start").addEventListener("click", resume));
  }
  await start();
}

element("stop").addEventListener("click", stop);
// The work ends with a refusal, which says whether it is done.
main().catch((ending) => {
  sessionStorage.removeItem(ACCEPTED);
  element("stop").hidden = true;
  say(ending.message);
});
