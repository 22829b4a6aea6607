#!/usr/bin/env node
/** The `vibe` command. */
const modules = process.getBuiltinModule("node:module");
// Node 22 and later.
(modules as { enableCompileCache?(): void }).enableCompileCache?.();
const command: typeof import("./command.entry.js") = modules.createRequire(import.meta.url)("../command.entry.cjs");

const argv = process.argv.slice(2);
try {
  // These two load the user's own modules, and so must share the package's classes with them.
  if (argv[0] === "serve") await (await import("./services/serve.js")).runServe(argv.slice(1));
  else if (argv[0] === "worker") await (await import("./services/worker.js")).runWorker(argv.slice(1));
  else command.exit(await command.runVibe(argv));
} catch (error) {
  command.fail(error);
}
