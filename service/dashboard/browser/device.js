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
const camel = (name) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());

export function whyNoWebGpu() {
  if (navigator.gpu) return null;
  if (!isSecureContext)
    return "This browser's GPU is out of reach: WebGPU needs https or localhost, and this page has neither.";
  return "This browser has no WebGPU. It needs a recent Chrome, Edge, Firefox or Safari, on https or localhost.";
}

function browserName() {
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

/** A GPUDevice with all that the adapter offers, and its description for the server. */
export async function openDevice() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter)
    throw new Error(
      whyNoWebGpu() ?? "This browser has WebGPU but offers no adapter; its GPU may be blocked or switched off.",
    );
  const features = ["shader-f16"].filter((feature) => adapter.features.has(feature));
  const limits = LIMITS.map((name) => [name, adapter.limits[camel(name)]]);
  const requiredLimits = Object.fromEntries(limits.map(([name, value]) => [camel(name), value]));
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  const gpuName = description || `${vendor} ${architecture}`.trim() || "unnamed GPU";
  return {
    device: await adapter.requestDevice({ requiredFeatures: features, requiredLimits }),
    description: {
      id: "browser",
      name: `${browserName()}, ${gpuName}`,
      driver: navigator.userAgent,
      backend: "WebGPU",
      software: Boolean(isFallbackAdapter),
      features,
      limits: Object.fromEntries(limits),
    },
  };
}
