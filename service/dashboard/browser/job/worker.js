// Loads one library and answers requests with it. It watches every device that the library opens, since a library
// that ignores a shader's error would otherwise return whatever its buffers held.
import { openModule } from "./libraries/module.js";
import { openOnnxRuntime } from "./libraries/onnxruntime.js";
import { openPrograms } from "./libraries/programs.js";

const OPENERS = { programs: openPrograms, onnxruntime: openOnnxRuntime, module: openModule };
const LONGEST_MESSAGE = 4000;

const devices = new Set();
let compute;
/** The first thing that went wrong outside the library's own promise. After it the worker is of no more use. */
let mishap = null;
let onMishap = () => {};

function noteMishap(kind, cause) {
  mishap ??= failure(kind, cause, true);
  onMishap(mishap);
}

function failure(kind, cause, mustRestart) {
  const message = String(cause?.message ?? cause).slice(0, LONGEST_MESSAGE);
  return { problem: { kind, message: message.toWellFormed() }, mustRestart };
}

function watch(device) {
  devices.add(device);
  device.addEventListener("uncapturederror", ({ error }) => {
    noteMishap(error instanceof GPUOutOfMemoryError ? "lost" : "invalid", error);
  });
  device.lost.then((info) => {
    devices.delete(device);
    if (info.reason !== "destroyed") noteMishap("lost", info);
  });
  return device;
}

if (globalThis.GPUAdapter) {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    return watch(await requestDevice.call(this, descriptor));
  };
}
addEventListener("error", (event) => noteMishap("crashed", event.error ?? event));
addEventListener("unhandledrejection", (event) => noteMishap("crashed", event.reason));

async function load({ kind, files, settings }) {
  const urls = Object.fromEntries(Object.entries(files).map(([name, blob]) => [name, URL.createObjectURL(blob)]));
  try {
    compute = await OPENERS[kind](urls, settings);
    return {};
  } catch (problem) {
    return failure("unusable", problem, true);
  }
}

/** An error that a library throws may have a `kind`, and `isHarmless` if the library can be used again. */
async function answer(request) {
  try {
    return await compute(request);
  } catch (problem) {
    // A device that is lost makes calls fail before it says so itself.
    await Promise.allSettled([...devices].map((device) => device.queue.onSubmittedWorkDone()));
    await new Promise((resume) => setTimeout(resume));
    return failure(problem?.kind ?? "crashed", problem, !problem?.isHarmless);
  }
}

onmessage = async ({ data: { library, request } }) => {
  // One that came between two requests cannot be blamed on this one, which is therefore tried again.
  if (mishap) return postMessage(failure("lost", mishap.problem, true));
  const interrupted = new Promise((resolve) => (onMishap = resolve));
  postMessage(await Promise.race([interrupted, library ? load(library) : answer(request)]));
};
postMessage("loaded");
