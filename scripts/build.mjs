// Bundles src/ into dist/, as ES modules and as CommonJS. tsc adds the declarations.
// Dependencies and peers stay imports. A development dependency that src/ uses is bundled, which keeps only the part
// that is used, and saves loading it file by file.
import { chmodSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { builtinModules } from "node:module";
import { basename, resolve } from "node:path";
import { build } from "rolldown";
import { esmExternalRequirePlugin } from "rolldown/plugins";
import { embedded } from "./embedded.mjs";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const peers = Object.keys(manifest.peerDependencies);
const dependencies = Object.keys(manifest.dependencies);
const bundledFiles = new Set();
const embedding = embedded({ external: peers, bundledFiles });
/** Source maps of the bundled packages would add 5 MB to an install. */
const ownSourcesOnly = {
  name: "own-sources-only",
  transform: { filter: { id: /node_modules/ }, handler: (code) => ({ code, map: { mappings: "" } }) },
};

/** For "dist/client/index.js" and the like, `{ "client/index": "src/client/index.ts" }`. */
const sourcesOf = (paths) =>
  Object.fromEntries(paths.map((path) => /dist\/(.*)\.js$/.exec(path)[1]).map((name) => [name, `src/${name}.ts`]));
const libraries = sourcesOf(Object.values(manifest.exports).flatMap((conditions) => conditions.default ?? []));
/** A file named *.entry.ts is loaded by path, such as a worker or a child process. It lands directly in dist/. */
const { "command.entry": command, ...started } = Object.fromEntries(
  readdirSync("src", { recursive: true })
    .filter((path) => path.endsWith(".entry.ts"))
    .map((path) => [basename(path, ".ts"), `src/${path}`]),
);

/** Short local names parse faster. The lines stay, since Node prints the whole line on which an uncaught error arose. */
const ES_MODULES = {
  format: "esm",
  minify: { compress: false, mangle: { keepNames: true }, codegen: { removeWhitespace: false } },
};
const COMMON_JS = {
  format: "cjs",
  entryFileNames: "[name].cjs",
  chunkFileNames: "[name]-[hash].cjs",
  dynamicImportInCjs: false,
  minify: { compress: false, mangle: { keepNames: true } },
  sourcemapExcludeSources: true,
};

rmSync("dist", { recursive: true, force: true });
await Promise.all([
  bundle(
    { ...libraries, ...sourcesOf(Object.values(manifest.bin)), ...started },
    ES_MODULES,
    // Bundled CommonJS packages must import Node's modules too: `require` would not survive an app's own bundler.
    esmExternalRequirePlugin({ external: [/^node:/, ...builtinModules] }),
  ),
  // For tools such as Jest that cannot require an ES module. The packages for encodings are ES modules too.
  bundle(libraries, COMMON_JS, undefined, ["encoding-sniffer", "iconv-lite"]),
  // The command starts faster as CommonJS, and faster again with a copy of its own of the part of the SDK that it uses.
  bundle(
    { "command.entry": command },
    { ...COMMON_JS, codeSplitting: { groups: [chunksBy(commandChunk(), "command")] } },
  ),
]);
for (const name of Object.keys(libraries)) {
  const reason = "Both builds have the same types, which TypeScript's node16 mode would refuse to share.";
  writeFileSync(`dist/${name}.d.cts`, `// @ts-ignore ${reason}\nexport * from "./${basename(name)}.js";\n`);
}
for (const path of Object.values(manifest.bin)) chmodSync(path, 0o755);
writeFileSync("dist/THIRD-PARTY-NOTICES.txt", licencesOf(bundledFiles));

async function bundle(input, options, plugin, alsoBundled = []) {
  const { output } = await build({
    input,
    // For "node", every ES module entry would import node:module, the browser's included.
    platform: options.format === "cjs" ? "node" : "neutral",
    resolve: { conditionNames: ["node"], mainFields: ["main", "module"] },
    transform: { target: "node20.19" },
    external: (id, importer) => !alsoBundled.includes(id) && staysAnImport(id, importer),
    makeAbsoluteExternalsRelative: false,
    plugins: [embedding, ownSourcesOnly, plugin],
    preserveEntrySignatures: "allow-extension",
    // The command joins some dynamic imports into its first file on purpose.
    checks: { pluginTimings: false, bundlerTimings: false, ineffectiveDynamicImport: !("command.entry" in input) },
    output: {
      dir: "dist",
      sourcemap: true,
      // Node decodes and parses ASCII faster.
      charset: "ascii",
      comments: { jsdoc: false },
      codeSplitting: { groups: [chunksBy(rootChunks(), "root")] },
      ...options,
    },
  });
  for (const chunk of output) for (const id of chunk.moduleIds ?? []) bundledFiles.add(id.replaceAll("\\", "/"));
}

/** A peer may be missing from an install, so a bundled package that imports one gets its own copy. */
function staysAnImport(id, importer) {
  if (id.endsWith(".embedded.cjs")) return true;
  const names = importer?.includes("node_modules") ? dependencies : [...dependencies, ...peers];
  return names.some((name) => id === name || id.startsWith(`${name}/`));
}

/**
 * Opening a file costs more than parsing its code, so what the root import loads is joined into two files: the part
 * that the client and the protocol also load, in a browser, and the rest. What `fileStore` loads besides is a third.
 */
function rootChunks() {
  const entries = ["index.ts", "protocol/index.ts", "client/index.ts", "stores/file/session-folder.ts"];
  let loadedBy;
  return (id, graph) => {
    loadedBy ??= entries.map((entry) => importsOf(entry, graph));
    const [root, protocol, client, fileStore] = loadedBy.map((modules) => modules.has(id));
    if (!root) return fileStore ? "file-store" : null;
    return protocol || client ? "common" : "index";
  };
}

/** Likewise, all that a headless run loads is one file. */
function commandChunk() {
  const entries = [
    "cli/command.entry.ts",
    "cli/headless/run.ts",
    "stores/file/session-folder.ts",
    "capabilities/sandbox/session-workspace.ts",
    "capabilities/sandbox/local/workspace.ts",
    "capabilities/sandbox/local/host-setup.ts",
    "capabilities/builtins/files/file-tools.ts",
    "capabilities/builtins/shell/bash-tool.ts",
    "capabilities/programs/tooling.ts",
  ];
  let loaded;
  return (id, graph) => {
    loaded ??= new Set(entries.flatMap((entry) => [...importsOf(entry, graph)]));
    return loaded.has(id) ? "command-run" : null;
  };
}

function chunksBy(name, debugName) {
  return { name, debugName, includeDependenciesRecursively: false };
}

/** A module of src/, and every module that it imports statically, at any depth. Throws if there is no such module. */
function importsOf(entry, graph) {
  const found = new Set([realpathSync(resolve("src", entry))]);
  for (const id of found) for (const next of graph.getModuleInfo(id)?.importedIds ?? []) found.add(next);
  return found;
}

function licencesOf(files) {
  const folders = new Map();
  for (const file of files) {
    const [folder, name] = /^.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file) ?? [];
    if (name) folders.set(name, folder);
  }
  const notices = Array.from(folders, ([name, folder]) => {
    const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
    const text = file
      ? readFileSync(`${folder}/${file}`, "utf8")
      : `Licence: ${JSON.parse(readFileSync(`${folder}/package.json`, "utf8")).license}\n`;
    return `===== ${name}\n\n${text}\n`;
  });
  return notices.sort().join("");
}
