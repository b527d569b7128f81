// The bytes that both the command and this page hold, by their digests, so that none cross the network twice.
import { safetensors } from "../../tensors.js";
import { joined } from "../connection.js";

const HEADER_START = 8;
const DIGEST_BYTES = 16;

async function digestOf(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes), 0, DIGEST_BYTES);
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class SharedBytes {
  #held = new Map();

  /** Returns the job in a safetensors body, and keeps the bytes that came with it. */
  unpack(body) {
    const start = HEADER_START + Number(new DataView(body.buffer).getBigUint64(0, true));
    const { __metadata__, ...parts } = JSON.parse(new TextDecoder().decode(body.subarray(HEADER_START, start)));
    const job = JSON.parse(__metadata__.job);
    for (const digest of job.forget) this.#held.delete(digest);
    for (const [digest, { data_offsets }] of Object.entries(parts)) {
      this.#held.set(digest, body.slice(start + data_offsets[0], start + data_offsets[1]));
    }
    return job;
  }

  /** A part of a request, with bytes, earlier steps' tensors and numbers that JSON lacks in the place of their names. */
  filledIn(value, outcomes) {
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map((each) => this.filledIn(each, outcomes));
    if (value.$bytes) return joined(value.$bytes.map((digest) => this.#held.get(digest)));
    if (value.$output) return outcomes[value.$output[0]].tensors[value.$output[1]];
    if (value.$number) return Number(value.$number);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, this.filledIn(each, outcomes)]));
  }

  /** The body of a reply. Its tensors are kept, since they are likely to be the next inputs. */
  async pack(number, outcomes) {
    const parts = new Map();
    const named = async ({ bytes, ...type }) => {
      const digest = await digestOf(bytes);
      if (!this.#held.has(digest)) parts.set(digest, { dtype: "U8", shape: [bytes.length], bytes });
      this.#held.set(digest, bytes);
      return { ...type, digest };
    };
    const described = async ({ tensors = [], ...rest }) => ({ ...rest, tensors: await Promise.all(tensors.map(named)) });
    return safetensors({ number, outcomes: await Promise.all(outcomes.map(described)) }, parts);
  }
}
