// Requests that outlast a lost connection.

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 3000;
// A connection that a network drops in silence never fails by itself.
const LONGEST_SILENCE_MS = 30_000;
// An upload shows no progress, so it gets the time that a slow line needs.
const SLOWEST_BYTES_PER_MS = 20;
// A stalled upload, and a busy server.
const WORTH_A_RETRY = [408, 503];

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** A new array that holds the bytes of all `pieces`. */
export function joined(pieces) {
  const whole = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let end = 0;
  for (const piece of pieces) {
    whole.set(piece, end);
    end += piece.length;
  }
  return whole;
}

/** The server is there, and has said no. */
export class Refusal extends Error {
  constructor(status, { detail, code }) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

export class Connection {
  #watcher;

  /** `watcher` may have `onBack()` and `onLost(sinceMilliseconds)`, which may throw to give up. */
  constructor(watcher = {}) {
    this.#watcher = watcher;
  }

  /** The response's bytes. It tries until the server answers, so the request must be safe to repeat. */
  async request(url, options = {}) {
    let lostAt = null;
    for (let wait = FIRST_PAUSE_MS; ; wait = Math.min(2 * wait, LONGEST_PAUSE_MS)) {
      const answer = await this.#attempt(url, options).catch(() => null);
      if (answer) {
        if (lostAt) this.#watcher.onBack?.();
        if (answer instanceof Refusal) throw answer;
        return answer;
      }
      lostAt ??= Date.now();
      this.#watcher.onLost?.(Date.now() - lostAt);
      await pause(wait);
    }
  }

  async json(url, options) {
    return JSON.parse(new TextDecoder().decode(await this.request(url, options)));
  }

  /** The bytes, a Refusal, or null if it is worth another try. */
  async #attempt(url, options) {
    const stalled = new AbortController();
    let timer;
    const allow = (milliseconds) => {
      clearTimeout(timer);
      timer = setTimeout(() => stalled.abort(), milliseconds);
    };
    try {
      allow(LONGEST_SILENCE_MS + (options.body?.size ?? 0) / SLOWEST_BYTES_PER_MS);
      const response = await fetch(url, { ...options, signal: stalled.signal });
      if (!response.ok) {
        // Only opverify's own refusals have a code. A proxy that cannot reach it answers in its own words.
        const refusal = await response.json();
        return refusal.code && !WORTH_A_RETRY.includes(response.status) ? new Refusal(response.status, refusal) : null;
      }
      const chunks = [];
      const reader = response.body?.getReader();
      for (let read = await reader?.read(); read && !read.done; read = await reader.read()) {
        allow(LONGEST_SILENCE_MS);
        chunks.push(read.value);
      }
      return joined(chunks);
    } finally {
      clearTimeout(timer);
    }
  }
}
