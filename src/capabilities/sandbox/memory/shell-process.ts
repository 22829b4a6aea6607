/**
 * The program that interprets a memory sandbox's commands, one at a time. It keeps nothing: each file operation is a
 * message to the host. So it can be killed at any moment, and can serve another session next.
 */
import { posix } from "node:path";
import type * as JustBash from "just-bash";
import { corrections } from "./corrections.js";

/** Enough for a loop to reach its own limit of 100,000 rounds. */
const MOST_COMMANDS = 400_000;
/** just-bash looks for every command in these folders first. They never change, so the host's answers are cached. */
const PROGRAM_FOLDERS = /^(\/usr)?\/bin(\/|$)/;
/** just-bash's advice at a limit names an option that neither the model nor the user can set. */
const ADVICE_ON_LIMITS = /, increase executionLimits\.\w+/g;

export type Script = { command: string; cwd: string; args: string[]; stdin: string; env: Record<string, string> };
export type Outcome = { stdout: string; stderr: string; exitCode: number };
export type FileCall = { id: number; method: string; args: unknown[] };
export type ToShell = { script: Script } | { id: number; value?: unknown; error?: string };
export type FromShell = "ready" | FileCall | { outcome: Outcome };

const justBash: typeof JustBash = process.getBuiltinModule("node:module").createRequire(process.execPath)(
  process.argv[1] as string,
);
const waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
let lastId = 0;
// Bound now, since just-bash locks `process` away while a script runs.
const send = (process.send as (message: FromShell) => boolean).bind(process);

// just-bash's `sort` and `jq` compare text with this method, which would use English order. Without a locale, the real
// programs order by character code.
String.prototype.localeCompare = function (this: string, other: string): number {
  return this < other ? -1 : Number(this > other);
};

function callHost(method: string, args: unknown[]): Promise<unknown> {
  return new Promise((resolve, reject) => {
    waiting.set(++lastId, { resolve, reject });
    send({ id: lastId, method, args });
  });
}

function hostFiles(methods: readonly string[]): JustBash.IFileSystem {
  const lookups = new Map<string, Promise<unknown>>();
  const call = (method: string, args: unknown[]): Promise<unknown> => {
    if (!["exists", "stat"].includes(method) || !PROGRAM_FOLDERS.test(args[0] as string)) return callHost(method, args);
    const key = `${method} ${args[0]}`;
    if (!lookups.has(key)) lookups.set(key, callHost(method, args));
    return lookups.get(key) as Promise<unknown>;
  };
  const remote = Object.fromEntries(methods.map((method) => [method, (...args: unknown[]) => call(method, args)]));
  // These two methods are synchronous, so they cannot ask the host. No command uses `getAllPaths`.
  return { ...remote, resolvePath: posix.resolve, getAllPaths: (): string[] => [] } as JustBash.IFileSystem;
}

async function run({ command, env, ...options }: Script): Promise<Outcome> {
  const { plugin, commands, textOf } = corrections(justBash);
  const files = hostFiles(process.argv.slice(2));
  try {
    const bash = new justBash.Bash({
      fs: { ...files, readFile: async (path, encoding) => textOf(path, await files.readFile(path, encoding)) },
      cwd: options.cwd,
      env,
      customCommands: commands,
      executionLimits: { maxCommandCount: MOST_COMMANDS },
    });
    bash.registerTransformPlugin(plugin);
    const { stdout, stderr, exitCode } = await bash.exec(command, { ...options, stdinKind: "bytes", rawScript: true });
    return { stdout, stderr: stderr.replace(ADVICE_ON_LIMITS, ". Do less in one command"), exitCode };
  } catch (error) {
    return { stdout: "", stderr: `bash: ${(error as Error).message}\n`, exitCode: 1 };
  }
}

process.on("disconnect", process.exit.bind(process, 0));
process.on("message", async (message: ToShell) => {
  if ("script" in message) return void send({ outcome: await run(message.script) });
  const call = waiting.get(message.id);
  waiting.delete(message.id);
  if (message.error === undefined) call?.resolve(message.value);
  else call?.reject(new Error(message.error));
});
send("ready");
