import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { mistralServer } from "vibe-sdk/testing";
import { onTestFinished } from "vitest";
import { scratch } from "./scratch";

export const VIBE = resolve("dist/cli/vibe.js");

/**
 * A user's machine: a home (`home/`), a project (`work/`) and a loopback model that follows `script`.
 * `files` are by path from their common parent. `bin/` comes first on PATH.
 */
export async function machine(script = [], files = {}, serverOptions = {}) {
  const root = scratch(files);
  const [home, cwd] = [join(root, "home"), join(root, "work")];
  for (const folder of [home, cwd]) mkdirSync(folder, { recursive: true });
  const server = await mistralServer(script, serverOptions);
  onTestFinished(() => server.close());
  const env = {
    PATH: `${join(root, "bin")}:${process.env.PATH}`,
    HOME: root,
    VIBE_HOME: home,
    MISTRAL_BASE_URL: server.url,
    MISTRAL_API_KEY: "test-key-0123456789",
  };

  /** With `input: null`, standard input stays open. */
  function start(args, { input = "", env: more = {} } = {}) {
    const child = spawn(process.execPath, [VIBE, ...args], { cwd, env: { ...env, ...more } });
    onTestFinished(() => void child.kill("SIGKILL"));
    if (input !== null) child.stdin.on("error", () => {}).end(input);
    const done = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return { child, done: done.then(([stdout, stderr, [code]]) => ({ stdout, stderr, code })) };
  }

  const body = (index) => server.requests.at(index).body;
  return {
    ...{ root, home, cwd, server, env, start, body },
    vibe: (args, options) => start(args, options).done,
    read: (path) => readFileSync(join(root, path), "utf8"),
    system: (index = 0) => body(index).messages[0].content,
    tools: (index = 0) => (body(index).tools ?? []).map((tool) => tool.function.name),
    /** What the model was told of its calls. */
    results: (index = -1) => body(index).messages.flatMap(({ role, content }) => (role === "tool" ? content : [])),
  };
}

export const jsonLines = (stdout) =>
  stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** One step that makes several calls, each given as `[name, arguments]`. */
export const calls = (...list) => ({ calls: list.map(([name, args]) => ({ name, arguments: args })) });

/** Variables under which a `machine`'s model needs a key, and neither the environment nor a keyring has it. */
export function keyless({ server }) {
  const provider = { name: "mistral", api_base: server.url, api_key_env_var: "VIBE_TEST_UNSET_KEY" };
  return { VIBE_PROVIDERS: JSON.stringify([provider]) };
}
