// Starts runs of the fixtures, on the server's devices or on this browser's.
import { get, send } from "../api.js";
import { whyNoWebGpu } from "../browser/device.js";
import { startBrowserRun } from "../browser/run.js";
import { h, select } from "../dom.js";
import { operatorOptions } from "../format.js";
import { go } from "../router.js";

const EVERY_KIND = "all";

/** `ops` is the catalogue of operators. */
export async function launcher(signal, ops, isFirstVisit) {
  const { devices, hint } = await get("devices", signal);
  const choice = { op: "", device: EVERY_KIND };
  const title = (where) => [`${choice.op || "All"} fixtures`, where].filter(Boolean).join(" on ");
  const selection = (where) => ({ title: title(where), op: choice.op || null });
  const launch = (start) => async (event) => {
    event.target.disabled = true;
    try {
      go(`runs/${(await start()).id}`);
    } finally {
      event.target.disabled = false;
    }
  };
  const onServer = launch(() => {
    const where = choice.device !== EVERY_KIND && choice.device;
    return send("POST", "runs", { ...selection(where), devices: [choice.device], time: true });
  });
  const targets = devices.flatMap(({ id, name, host }) => {
    const label = host ? `${id}: ${name}` : name;
    return [
      [id, label],
      [`${id}:baseline`, `${label} at baseline limits`],
    ];
  });
  const operators = operatorOptions(ops.map((op) => op.name));
  const browserProblem = whyNoWebGpu();
  return h(
    ".launcher",
    h(
      ".controls",
      !isFirstVisit && select("Operator", [["", "All operators"], ...operators], "", (op) => (choice.op = op)),
      !isFirstVisit &&
        select("Device", [[EVERY_KIND, "Each kind of device"], ...targets], "", (device) => (choice.device = device)),
      h("button.primary", { onclick: onServer, disabled: !devices.length }, "Run the fixtures"),
      h(
        isFirstVisit && devices.length ? "button.quiet" : "button",
        { onclick: launch(() => startBrowserRun(selection("this browser"))), disabled: Boolean(browserProblem) },
        "Run on this browser's GPU",
      ),
    ),
    hint && h("p.notice", `On the server ${hint}`),
    browserProblem && h("p.muted", browserProblem),
  );
}
