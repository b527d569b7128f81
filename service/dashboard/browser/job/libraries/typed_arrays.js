// Between a tensor's bytes and the typed array that libraries want.

const ARRAYS = {
  float16: globalThis.Float16Array ?? Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/** Other dtypes stay as their packed bytes. */
export const elementsOf = ({ dtype, bytes }) => new (ARRAYS[dtype] ?? Uint8Array)(bytes.buffer);

/** A copy, since the array may be a view of a library's whole memory. */
export const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength).slice();
