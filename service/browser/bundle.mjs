// Prints a module and all that it imports as one module. Arguments: the folder of esbuild, and the module's file.
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, resolve } from "node:path";

const [esbuildFolder, entry] = process.argv.slice(2);
const esbuild = createRequire(import.meta.url)(esbuildFolder);
const FILE_BESIDE_MODULE = /new URL\(\s*(["'])([^"':]+)\1\s*,\s*import\.meta\.url\s*\)/g;

/** A file that a module names by `new URL("kernel.wgsl", import.meta.url)` goes into the bundle as a data URL. */
async function withFilesInlined({ path }) {
  let contents = await readFile(path, "utf8");
  for (const [written, , name] of contents.matchAll(FILE_BESIDE_MODULE)) {
    const bytes = await readFile(resolve(dirname(path), name)).catch(() => null);
    const type = name.endsWith(".wasm") ? "application/wasm" : "text/javascript";
    if (bytes) contents = contents.replace(written, `new URL("data:${type};base64,${bytes.toString("base64")}")`);
  }
  return { contents, loader: "default" };
}

try {
  const { outputFiles } = await esbuild.build({
    entryPoints: [entry],
    bundle: true,
    format: "esm",
    write: false,
    logLevel: "error",
    color: false,
    // Comments would show the paths of this machine to whoever opens a link.
    minifyWhitespace: true,
    loader: { ".wgsl": "text", ".wasm": "binary" },
    plugins: [{ name: "files", setup: (build) => build.onLoad({ filter: /\.m?[jt]s$/ }, withFilesInlined) }],
  });
  process.stdout.write(outputFiles[0].contents);
} catch (problem) {
  // esbuild has printed its own errors.
  if (!problem.errors) console.error(problem.message);
  process.exitCode = 1;
}
