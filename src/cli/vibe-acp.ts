#!/usr/bin/env node
/** The `vibe-acp` command. */
const modules = process.getBuiltinModule("node:module");
// Node 22 and later.
(modules as { enableCompileCache?(): void }).enableCompileCache?.();
const command: typeof import("./command.entry.js") = modules.createRequire(import.meta.url)("../command.entry.cjs");

command.runAcp(process.argv.slice(2)).then(command.exit, command.fail);
