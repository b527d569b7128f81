// Calls to the server. Paths are relative, so the dashboard also works under a proxy's prefix.

const MOST_RETRIES = 20;

/** An Error with the `status`, and the `field` that the server blames. A proxy's own answer is no JSON. */
async function refusalIn(response) {
  const { status } = response;
  const { detail, field } = await response.json().catch(() => ({}));
  return Object.assign(new Error(detail ?? `The server did not answer (HTTP ${status}).`), { status, field });
}

/** Retries while the server is busy. Throws an Error with the `status` of any other refusal. */
export async function request(method, path, { body, signal } = {}) {
  const isBinary = body instanceof Blob;
  const type = isBinary ? "application/octet-stream" : "application/json";
  const headers = body === undefined ? {} : { "Content-Type": type };
  const content = isBinary || typeof body === "string" ? body : JSON.stringify(body);
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(`v1/${path}`, { method, headers, body: content, signal });
    if (response.ok) return response;
    // Without a session, loading the page again shows the sign-in form.
    if (response.status === 401) location.reload();
    if (response.status !== 503 || attempt === MOST_RETRIES) {
      throw await refusalIn(response);
    }
    await new Promise((resume) => setTimeout(resume, 1000 * (response.headers.get("Retry-After") ?? 1)));
  }
}

// JSON.parse would round an int64 above 2^53, so those keep their digits as a string.
function keepLongIntegers(_, value, context) {
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return isRounded ? context.source : value;
}

export const get = async (path, signal) => (await request("GET", path, { signal })).json();
export const getText = async (path, signal) => (await request("GET", path, { signal })).text();
export const getExact = async (path, signal) => JSON.parse(await getText(path, signal), keepLongIntegers);
export const send = async (method, path, body) => (await request(method, path, { body })).json();

export const runPath = (run) => `runs/${encodeURIComponent(run)}`;
export const resultPath = (run, position) => `${runPath(run)}/results/${Number(position)}`;
