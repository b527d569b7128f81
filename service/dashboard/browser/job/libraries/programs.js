// Runs Programs. The checks for misbehaviour are the command's, which asks for one run at a time.
import { openDevice } from "../../device.js";
import { meansLoss, Runner } from "../../runner.js";

export function openPrograms() {
  let runner = null;
  return async ({ device, program: json, inputs, poison, read, repeats }) => {
    runner ??= new Runner((await openDevice(device)).device);
    const program = JSON.parse(new TextDecoder().decode(json));
    const inputsByPosition = new Map(inputs);
    try {
      const contents = repeats
        ? [await runner.time(program, inputsByPosition, repeats)]
        : await runner.execute(program, inputsByPosition, poison, read);
      return { tensors: contents.map((bytes) => ({ dtype: "uint8", shape: [bytes.length], bytes })) };
    } catch (problem) {
      const isLost = meansLoss(problem);
      throw { kind: isLost ? "lost" : "invalid", message: problem.message, isHarmless: !isLost };
    }
  };
}
