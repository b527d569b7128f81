// Calls to the server. Paths are relative, so the dashboard also works under a proxy's prefix.

export async function request(method, path, { body, signal } = {}) {
  const isBinary = body instanceof Blob;
  const headers = body === undefined ? {} : { "Content-Type": isBinary ? "application/octet-stream" : "application/json" };
  const content = isBinary || typeof body === "string" ? body : JSON.stringify(body);
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(`v1/${path}`, { method, headers, body: content, signal });
    if (response.ok) return response;
    if (response.status === 401) location.reload();
    if (response.status !== 503 || attempt === 20) {
      const refusal = await response.json().catch(() => ({ detail: response.statusText }));
      throw Object.assign(new Error(refusal.detail), { status: response.status });
    }
    await new Promise((resume) => setTimeout(resume, 1000 * (response.headers.get("Retry-After") ?? 1)));
  }
}

// JSON.parse would round an int64 above 2^53, so those keep their digits as a string.
const exact = (_, value, context) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? context.source : value;

export const get = async (path, signal) => (await request("GET", path, { signal })).json();
export const getText = async (path, signal) => (await request("GET", path, { signal })).text();
export const getExact = async (path, signal) => JSON.parse(await getText(path, signal), exact);
export const send = async (method, path, body) => (await request(method, path, { body })).json();

export const runPath = (run) => `runs/${encodeURIComponent(run)}`;
export const resultPath = (run, position) => `${runPath(run)}/results/${Number(position)}`;
