// Runs a Program with navigator.gpu, by the same rules as the server's runner.
import { bitWidth, byteLength, elementCount } from "../tensors.js";

// Buffers start filled with one of these bytes, so that an element that was never written shows.
const POISONS = [0x7b, 0x84];
const BINDING_TYPES = { read: "read-only-storage", read_write: "storage", uniform: "uniform" };

const isResult = ({ role }) => role === "output" || role === "shape";

/** Reading a buffer back is aborted when the device is gone, before the device says so itself. */
export const meansLoss = (problem) => ["AbortError", "OperationError"].includes(problem.name);

export class Runner {
  #device;
  #pipelines = new Map();
  isLost = false;

  constructor(device) {
    this.#device = device;
    device.lost.then(() => (this.isLost = true));
  }

  /** `inputs` maps a tensor's position to its bytes. Returns each output's type and bytes, and any faults. */
  async run(program, inputs, outputTypes) {
    const outputs = await this.#runOnce(program, inputs, outputTypes, POISONS[0]);
    const suspects = outputs.map(({ bytes, type }) => poisonedElements(bytes, type, POISONS[0]));
    if (!suspects.some((positions) => positions.length)) return { outputs, faults: [] };
    // The poison may be the right value by chance, so a second run with another poison decides.
    const again = await this.#runOnce(program, inputs, outputTypes, POISONS[1]);
    const faults = suspects.flatMap((positions, n) => {
      const width = bitWidth(outputTypes[n].dtype);
      const unwritten = positions.filter((position) => isPoison(again[n].bytes, position, width, POISONS[1]));
      const detail = `${unwritten.length} elements of output ${n} were never written, from flat index ${unwritten[0]}`;
      return unwritten.length ? [{ cause: "unwritten_output", detail }] : [];
    });
    return { outputs, faults };
  }

  close() {
    this.#device.destroy();
  }

  /** Runs the passes once, and returns what the buffers with those `names` then hold. */
  execute(program, inputs, poison, names) {
    return this.#submit(program, inputs, poison, (encoder, buffers, dispatch) => {
      dispatch();
      return names.map((name) => buffers.get(name));
    });
  }

  /** Runs the passes `repeats` times, and returns the bytes of two timestamps for each, in nanoseconds. */
  async time(program, inputs, repeats) {
    const querySet = this.#device.createQuerySet({ type: "timestamp", count: 2 * repeats });
    const usage = GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC;
    const stamps = this.#device.createBuffer({ size: querySet.count * BigUint64Array.BYTES_PER_ELEMENT, usage });
    const [bytes] = await this.#submit(program, inputs, POISONS[0], (encoder, _, dispatch) => {
      // The first run also pays for the driver's compiler.
      dispatch();
      for (let turn = 0; turn < repeats; turn++) {
        const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * turn, endOfPassWriteIndex: 2 * turn + 1 };
        dispatch({ timestampWrites });
      }
      encoder.resolveQuerySet(querySet, 0, querySet.count, stamps, 0);
      return [stamps];
    });
    querySet.destroy();
    return bytes;
  }

  async #runOnce(program, inputs, outputTypes, poison) {
    const results = program.buffers.filter(isResult);
    const names = results.map(({ name }) => name);
    const contents = await this.execute(program, inputs, poison, names);
    const filled = results.map((buffer, n) => ({ ...buffer, content: contents[n] }));
    return assembleOutputs(filled, outputTypes, poison);
  }

  /** `encode` records the work on new buffers, and returns those that are to be read back. */
  async #submit(program, inputs, poison, encode) {
    const pipelines = await Promise.all(program.passes.map((pass) => this.#pipeline(pass)));
    const buffers = new Map();
    const copies = [];
    try {
      await this.#throwingErrors(() => {
        for (const buffer of program.buffers) buffers.set(buffer.name, this.#create(buffer, inputs, poison));
        const encoder = this.#device.createCommandEncoder();
        const dispatch = (options) => this.#dispatch(encoder.beginComputePass(options), program, pipelines, buffers);
        for (const source of encode(encoder, buffers, dispatch)) {
          const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
          copies.push(this.#device.createBuffer({ size: source.size, usage }));
          encoder.copyBufferToBuffer(source, 0, copies.at(-1), 0, source.size);
        }
        this.#device.queue.submit([encoder.finish()]);
      });
      await Promise.all(copies.map((copy) => copy.mapAsync(GPUMapMode.READ)));
      return copies.map((copy) => new Uint8Array(copy.getMappedRange()).slice());
    } finally {
      for (const buffer of [...buffers.values(), ...copies]) buffer.destroy();
    }
  }

  /** WebGPU reports errors later and to the device. This turns those that `work` causes into exceptions. */
  async #throwingErrors(work) {
    const scopes = ["validation", "out-of-memory"];
    for (const scope of scopes) this.#device.pushErrorScope(scope);
    try {
      work();
    } finally {
      const problems = await Promise.all(scopes.map(() => this.#device.popErrorScope()));
      const problem = problems.find(Boolean);
      if (problem) throw new Error(problem.message);
    }
  }

  #dispatch(compute, { passes }, pipelines, buffers) {
    passes.forEach((pass, n) => {
      const entries = pass.bindings.map(({ buffer }, binding) => ({
        binding,
        resource: { buffer: buffers.get(buffer) },
      }));
      compute.setPipeline(pipelines[n]);
      compute.setBindGroup(0, this.#device.createBindGroup({ layout: pipelines[n].getBindGroupLayout(0), entries }));
      compute.dispatchWorkgroups(...pass.workgroups);
    });
    compute.end();
  }

  #create({ role, size, tensor, offset, data }, inputs, poison) {
    const usage = (role === "uniform" ? GPUBufferUsage.UNIFORM : GPUBufferUsage.STORAGE) | GPUBufferUsage.COPY_SRC;
    const buffer = this.#device.createBuffer({ size, usage, mappedAtCreation: true });
    const content = new Uint8Array(buffer.getMappedRange());
    if (role === "input") content.set(inputs.get(tensor).subarray(offset, offset + size));
    else if (data == null) content.fill(poison);
    else content.set(Uint8Array.from(atob(data), (character) => character.charCodeAt(0)));
    buffer.unmap();
    return buffer;
  }

  #pipeline({ label, wgsl, entry_point, bindings }) {
    const key = [wgsl, entry_point, ...bindings.map((binding) => binding.access)].join();
    if (!this.#pipelines.has(key)) this.#pipelines.set(key, this.#compile(label, wgsl, entry_point, bindings));
    return this.#pipelines.get(key);
  }

  async #compile(label, code, entryPoint, bindings) {
    const device = this.#device;
    // The compilation info says it better, and the device must not take it for an error that nobody has seen.
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ code });
    await device.popErrorScope();
    const failure = (await module.getCompilationInfo()).messages.find(({ type }) => type === "error");
    if (failure) throw new Error(`${label || "WGSL"} does not compile, line ${failure.lineNum}: ${failure.message}`);
    const entries = bindings.map(({ access }, binding) => ({
      binding,
      visibility: GPUShaderStage.COMPUTE,
      buffer: { type: BINDING_TYPES[access] },
    }));
    const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
    return device.createComputePipelineAsync({ layout, compute: { module, entryPoint } });
  }
}

/** `results` are the output and shape buffers, each with its `content`. */
function assembleOutputs(results, outputTypes, poison) {
  return outputTypes.map((described, n) => {
    const own = results.filter(({ tensor }) => tensor === n);
    const pages = own.filter(({ role }) => role === "output");
    const shapeBuffer = own.find(({ role }) => role === "shape");
    const type = shapeBuffer ? withFoundShape(described, shapeBuffer.content, pages) : described;
    const bytes = new Uint8Array(byteLength(type)).fill(poison);
    for (const { offset, content } of pages) {
      const target = bytes.subarray(offset, offset + content.length);
      target.set(content.subarray(0, target.length));
    }
    return { type, bytes };
  });
}

/** For an output whose shape depends on the data, and which the program has therefore written down. */
function withFoundShape({ dtype, shape }, lengths, pages) {
  const type = { dtype, shape: [...new Uint32Array(lengths.buffer, 0, shape.length)] };
  const capacity = pages.reduce((sum, { size }) => sum + size, 0);
  if (byteLength(type) > capacity) throw new Error(`the program gave the shape [${type.shape}], which cannot be`);
  return type;
}

function isPoison(bytes, position, width, poison) {
  const size = width / 8;
  const start = Math.floor(position * size);
  if (width < 8) return (((bytes[start] ^ poison) >> ((position * width) % 8)) & (2 ** width - 1)) === 0;
  for (let at = start; at < start + size; at++) if (bytes[at] !== poison) return false;
  return true;
}

function poisonedElements(bytes, type, poison) {
  const [count, width] = [elementCount(type), bitWidth(type.dtype)];
  const positions = [];
  for (let position = 0; position < count; position++) {
    if (isPoison(bytes, position, width, poison)) positions.push(position);
  }
  return positions;
}
