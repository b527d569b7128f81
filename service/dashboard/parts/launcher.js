// Starts runs of the fixtures, on the server's devices or on this browser's.
import { get, send } from "../api.js";
import { whyNoWebGpu } from "../browser/device.js";
import { startBrowserRun } from "../browser/run.js";
import { h, select } from "../dom.js";
import { go } from "../router.js";

export async function launcher(signal, isFirstVisit) {
  const [{ devices, hint }, { ops }] = await Promise.all([get("devices", signal), get("ops", signal)]);
  const choice = { op: "", device: "" };
  const selection = () => ({ title: `${choice.op || "All"} fixtures`, op: choice.op || null });
  const launch = (start) => async (event) => {
    event.target.disabled = true;
    try {
      go(`runs/${(await start()).id}`);
    } finally {
      event.target.disabled = false;
    }
  };
  const onServer = launch(() => {
    const chosen = choice.device ? [choice.device] : devices.map((device) => device.id);
    return send("POST", "runs", { ...selection(), devices: chosen, time: true });
  });
  const targets = devices.flatMap(({ id, name }) => [
    [id, name],
    [`${id}:baseline`, `${name} at baseline limits`],
  ]);
  const browserProblem = whyNoWebGpu();
  return h(
    ".launcher",
    h(
      ".controls",
      !isFirstVisit &&
        select("Operator", [["", "All operators"], ...ops.map((op) => op.name)], "", (op) => (choice.op = op)),
      !isFirstVisit && select("Device", [["", "All devices"], ...targets], "", (device) => (choice.device = device)),
      h("button.primary", { onclick: onServer, disabled: !devices.length }, "Run the fixtures"),
      h(
        isFirstVisit && devices.length ? "button.quiet" : "button",
        { onclick: launch(() => startBrowserRun(selection())), disabled: Boolean(browserProblem) },
        "Run on this browser's GPU",
      ),
    ),
    hint && h("p.notice", `On the server ${hint}`),
    browserProblem && h("p.muted", browserProblem),
  );
}
