// Runs `npm install` unless node_modules is up to date, so that `npm start` and `npm test` work in a fresh clone.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

// npm writes this file last, when an install has succeeded.
if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
  // Standard input and output are left for the command that follows.
  const options = { shell: true, stdio: ["ignore", 2, 2] };
  // On Node 20, npm would print a screenful of warnings about the engines of packages that only tests use.
  process.exitCode = spawnSync("npm install --include=dev --no-audit --no-fund --loglevel=error", options).status ?? 1;
}
