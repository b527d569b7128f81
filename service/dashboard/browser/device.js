// This browser's own GPU.

const LIMITS = [
  "max-buffer-size",
  "max-storage-buffer-binding-size",
  "max-uniform-buffer-binding-size",
  "max-storage-buffers-per-shader-stage",
  "max-uniform-buffers-per-shader-stage",
  "max-compute-workgroup-storage-size",
  "max-compute-invocations-per-workgroup",
  "max-compute-workgroup-size-x",
  "max-compute-workgroup-size-y",
  "max-compute-workgroup-size-z",
  "max-compute-workgroups-per-dimension",
];
// The server's name for each feature, and WebGPU's.
const FEATURES = { "shader-f16": "shader-f16", subgroup: "subgroups", "timestamp-query": "timestamp-query" };
const camel = (name) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());

export function whyNoWebGpu() {
  if (navigator.gpu) return null;
  if (!isSecureContext)
    return "This browser's GPU is out of reach: WebGPU needs https or localhost, and this page has neither.";
  return "This browser has no WebGPU. It needs a recent Chrome, Edge, Firefox or Safari, on https or localhost.";
}

export function browserName() {
  const agent = navigator.userAgent;
  // The mark in the user agent, and the browser's name. The order matters: Edge carries Chrome's mark too.
  const names = [
    ["Firefox", "Firefox"],
    ["Edg", "Edge"],
    ["Chrome", "Chrome"],
    ["Version", "Safari"],
  ];
  const [mark, name] = names.find(([mark]) => agent.includes(`${mark}/`)) ?? [];
  const system = ["Android", "iPhone", "iPad", "Windows", "Mac", "CrOS", "Linux"].find((each) => agent.includes(each));
  const version = name && parseInt(agent.split(`${mark}/`)[1]);
  return [name ?? "A browser", version, system && `on ${system}`].filter(Boolean).join(" ");
}

async function openAdapter() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (adapter) return adapter;
  throw new Error(
    whyNoWebGpu() ?? "This browser has WebGPU but offers no adapter; its GPU may be blocked or switched off.",
  );
}

function describe(adapter) {
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  const gpuName = description || `${vendor} ${architecture}`.trim() || "unnamed GPU";
  return {
    id: "browser",
    name: `${browserName()}, ${gpuName}`,
    driver: navigator.userAgent,
    backend: "WebGPU",
    software: Boolean(isFallbackAdapter),
    features: Object.keys(FEATURES).filter((name) => adapter.features.has(FEATURES[name])),
    limits: Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[camel(name)]])),
  };
}

/** The adapter as the server wants it described. Throws if there is none. */
export const describeDevice = async () => describe(await openAdapter());

/** A GPUDevice with the `features` and `limits` of that description, or else with all that the adapter offers. */
export async function openDevice(wanted) {
  const adapter = await openAdapter();
  const description = describe(adapter);
  const { features, limits } = wanted ?? description;
  const requiredLimits = Object.fromEntries(LIMITS.map((name) => [camel(name), limits[name]]));
  const requiredFeatures = features.map((name) => FEATURES[name]);
  return { device: await adapter.requestDevice({ requiredFeatures, requiredLimits }), description };
}
