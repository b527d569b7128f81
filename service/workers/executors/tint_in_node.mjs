// Prints Tint's features, and then answers a line of JSON for each shader. The argument is Dawn's module.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { openCompiler } from "./tint.mjs";

const { create } = await import(pathToFileURL(process.argv[2]));
// The null backend needs no device, and has every feature. Dawn ends if this object is collected.
globalThis.gpu = create(["backend=null"]);
const compiler = await openCompiler(globalThis.gpu);

console.log(JSON.stringify(compiler.features));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await compiler.refusal(JSON.parse(line))));
}
process.exit(0);
