// Calls the function that a user's module exports.
import { bytesOf, elementsOf } from "./typed_arrays.js";

const forModule = (value) => (value?.bytes ? { dtype: value.dtype, shape: value.shape, data: elementsOf(value) } : value);

function fromModule(output, position) {
  const { dtype, shape, data } = output ?? {};
  const isShape = Array.isArray(shape) && shape.every((length) => Number.isSafeInteger(length) && length >= 0);
  if (typeof dtype !== "string" || !isShape || !ArrayBuffer.isView(data))
    throw new TypeError(`output ${position} must be {dtype, shape, data}: a name, an array of lengths, a typed array`);
  return { dtype, shape, bytes: bytesOf(data) };
}

export async function openModule(urls) {
  const { default: compute } = await import(urls.module);
  if (typeof compute !== "function") throw new Error("its default export is not a function");
  return async ({ inputs, attributes, ...node }) => {
    if (!inputs) return {};
    const named = Object.entries(attributes).map(([name, value]) => [name, forModule(value)]);
    try {
      const result = await compute({ ...node, inputs: inputs.map(forModule), attributes: Object.fromEntries(named) });
      return { tensors: [result].flat().map(fromModule) };
    } catch (problem) {
      if (problem?.name === "NotSupportedError") throw { kind: "refused", message: problem.message, isHarmless: true };
      throw { message: String(problem) };
    }
  };
}
