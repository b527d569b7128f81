// Tensors as bytes.

/** The first number in a dtype's name, except for bool. */
export const bitWidth = (dtype) => Number(dtype.match(/\d+/)?.[0] ?? 8);
export const elementCount = ({ shape }) => shape.reduce((size, length) => size * length, 1);
export const byteLength = (type) => Math.ceil((elementCount(type) * bitWidth(type.dtype)) / 8);

/** How a safetensors header describes a tensor. The compact dtypes go as plain bytes. */
function described({ dtype, shape }, bytes) {
  if (bitWidth(dtype) < 8 || dtype.startsWith("float8")) return { dtype: "U8", shape: [bytes.length] };
  return { dtype: dtype.replace("float", "f").replace("uint", "u").replace("int", "i").toUpperCase(), shape };
}

/** A safetensors file. `parts` maps each name to its `dtype` and `shape`, as the header has them, and its `bytes`. */
export function safetensors(message, parts) {
  const header = { __metadata__: { case: JSON.stringify(message) } };
  const contents = [];
  let end = 0;
  for (const [name, { bytes, ...description }] of parts) {
    header[name] = { ...description, data_offsets: [end, end + bytes.length] };
    end += bytes.length;
    contents.push(bytes);
  }
  const text = new TextEncoder().encode(JSON.stringify(header));
  return new Blob([BigUint64Array.of(BigInt(text.length)), text, ...contents]);
}

/** A body that holds `message` with `outputs` that refer to the `results`, each a type and its bytes. */
export function withOutputs(message, results) {
  const outputs = results.map(({ type }, n) => ({ ...type, ref: `y${n}` }));
  const parts = results.map(({ type, bytes }, n) => [outputs[n].ref, { ...described(type, bytes), bytes }]);
  return safetensors({ ...message, outputs }, parts);
}
