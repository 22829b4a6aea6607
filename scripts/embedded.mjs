// Programs and the browser page are embedded in the package as strings. An app that bundles the package carries a
// string along, which it would not do for a file that is opened by path. src/source.d.ts declares these imports.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, parse, resolve } from "node:path";
import { build } from "esbuild";

/** A text that is longer goes into one file that all the builds import, and not into each of them. */
const MOST_COPIED_CHARS = 200_000;

/** A plugin for `?source`, `?worker` and `?page` imports. `bundledFiles` collects every file that they contain. */
export function embedded({ external, bundledFiles }) {
  async function bundle(file, options) {
    const { outputFiles, metafile } = await build({
      entryPoints: [file],
      bundle: true,
      format: "esm",
      write: false,
      metafile: true,
      logLevel: "warning",
      ...options,
    });
    for (const path of Object.keys(metafile.inputs)) bundledFiles.add(path);
    return outputFiles[0].text;
  }

  const forNode = { platform: "node", target: "node20.19", external };
  const makers = {
    source: (file) => bundle(file, forNode),
    worker: (file) =>
      bundle(file, {
        ...forNode,
        format: "cjs",
        minify: true,
        mainFields: ["module", "main"],
        loader: { ".wasm": "base64" },
        // QuickJS's loader wants an address, though it is handed the compiled module and reads nothing.
        define: { "import.meta.url": "process.execPath" },
      }),
    async page(file) {
      const parts = ["main.tsx", "style.css"].map((name) => bundle(resolve(dirname(file), name), { minify: true }));
      return pageOf(readFileSync(file, "utf8"), ...(await Promise.all(parts)));
    },
  };

  // The ES module build and the CommonJS build embed the same texts.
  const made = new Map();
  const filter = { id: /\?(source|worker|page)$/ };
  return {
    name: "embedded",
    resolveId: { filter, handler: (id, importer) => `\0${resolve(dirname(importer), id.replace(".js?", ".ts?"))}` },
    load: {
      filter,
      async handler(id) {
        const [, file, kind] = /^\0(.*)\?(\w+)$/.exec(id);
        if (!made.has(id)) made.set(id, makers[kind](file));
        return { code: moduleFor(file, JSON.stringify(await made.get(id))), moduleType: "js", map: { mappings: "" } };
      },
    },
  };
}

function moduleFor(file, json) {
  if (json.length <= MOST_COPIED_CHARS) return `export default ${json};`;
  // Such a text is loaded on first use, so its importer is a chunk in dist/ itself.
  const shared = `./${basename(dirname(file))}-${parse(file).name}.embedded.cjs`;
  mkdirSync("dist", { recursive: true });
  writeFileSync(`dist/${shared}`, `module.exports = ${json};\n`);
  return `import text from ${JSON.stringify(shared)}; export default text;`;
}

/** One HTML document, and the content security policy that lets only its own script and style run. */
function pageOf(template, bundledScript, style) {
  // "<!--" would change how HTML finds the end of the script. It occurs only in strings and patterns.
  const script = bundledScript.replaceAll("<!--", "\\x3C!--");
  const html = template
    .replace("<!-- style -->", () => `<style>${style}</style>`)
    .replace("<!-- script -->", () => `<script type="module">${script}</script>`);
  const hashOf = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(style)}`,
    "img-src data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; ");
  return { html, policy };
}
