// Writes docs/api/: a page for each entry point of the package, and one for the command, from the doc comments in src/.
// With --check it writes nothing, and fails if a page is out of date.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Application } from "typedoc";
import { commandSections } from "./command.mjs";
import { commandPage, indexPage, pageOf } from "./markdown.mjs";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const entries = Object.entries(manifest.exports)
  .filter(([, conditions]) => conditions.default)
  .map(([subpath, conditions]) => ({
    specifier: manifest.name + subpath.slice(1),
    file: `${subpath.slice(2) || manifest.name}.md`,
    source: conditions.default.replace(/^\.\/dist\/(.*)\.js$/, "src/$1.ts"),
  }));

// A name that several entry points export is described under the first, and the others link to it.
const protocolFirst = entries.toSorted((a, b) => (b.file === "protocol.md") - (a.file === "protocol.md"));
const typedoc = await Application.bootstrapWithPlugins({
  entryPoints: protocolFirst.map((entry) => entry.source),
  sortEntryPoints: false,
  plugin: [fileURLToPath(import.meta.resolve("typedoc-plugin-missing-exports"))],
  sort: ["source-order"],
  excludeExternals: true,
  excludeInternal: true,
  excludeProtected: true,
  skipErrorChecking: true,
  disableGit: true,
  sourceLinkTemplate: "{path}",
  readme: "none",
  logLevel: "Error",
});
const project = await typedoc.convert();
if (!project) process.exit(1);
for (const entry of entries) {
  entry.module = project.children.find((module) => module.sources[0].fullFileName.endsWith(`/${entry.source}`));
  entry.summary = /^\/\*\* (.*) \*\//.exec(readFileSync(entry.source, "utf8"))?.[1] ?? "";
}

const pages = [
  ["README.md", indexPage(entries)],
  ["command.md", commandPage(commandSections())],
  ...entries.map((entry) => [entry.file, pageOf(entry, entries)]),
];
mkdirSync("docs/api", { recursive: true });
for (const [file, text] of pages) {
  const path = `docs/api/${file}`;
  if (!process.argv.includes("--check")) writeFileSync(path, text);
  else if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
    console.error(`${path} is out of date. Run: npm run docs`);
    process.exitCode = 1;
  }
}
