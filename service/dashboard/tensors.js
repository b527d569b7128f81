// Tensors as bytes.

/** In bytes. A dtype's name holds its width in bits, except for bool. */
export const itemSize = (dtype) => (dtype.match(/\d+/)?.[0] ?? 8) / 8;
export const byteLength = ({ dtype, shape }) =>
  Math.ceil(shape.reduce((size, length) => size * length, itemSize(dtype)));

/** A safetensors body: `message` with `outputs` that refer to the `results`, each a type and its bytes. */
export function withOutputs(message, results) {
  const contents = results.map(({ bytes }) => bytes);
  const outputs = results.map(({ type }, n) => ({ ...type, ref: `y${n}` }));
  const header = { __metadata__: { case: JSON.stringify({ ...message, outputs }) } };
  let end = 0;
  outputs.forEach(({ dtype, shape, ref }, n) => {
    const code = dtype.replace("float", "f").replace("uint", "u").replace("int", "i").toUpperCase();
    const start = end;
    end += contents[n].length;
    header[ref] = { dtype: code, shape, data_offsets: [start, end] };
  });
  const text = new TextEncoder().encode(JSON.stringify(header));
  return new Blob([BigUint64Array.of(BigInt(text.length)), text, ...contents]);
}
