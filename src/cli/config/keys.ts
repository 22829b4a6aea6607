/** API keys: from the environment, then the home's `.env`, then the system keyring. */
import { join } from "node:path";
import { VibeError } from "../../index.js";
import { Redactor, readSecrets } from "../../support/secrets.js";
import type { Flags } from "../flags.js";
import { usageError, type Warning } from "../problems.js";
import { parseDotEnv } from "./dot-env.js";
import { readText, realFolder, rewriteText } from "./files.js";
import { keyNamesOf } from "./mcp-servers.js";
import type { ConfiguredModel } from "./models.js";
import type { Config } from "./schema.js";

/** Where the original's `--setup` puts a key. */
const KEYRING_SERVICE = "ai.mistral.vibe";
const KEYRING_TIMEOUT_MS = 10_000;

/**
 * A key is taken from the environment, else from the home's `.env`, else from the system keyring, where `--setup` of
 * Mistral's own `vibe` puts it. The keyring is read through `security` on macOS and `secret-tool` on Linux, and has
 * been tested only with stand-ins for them.
 *
 * `.env` follows the rules of that command, which npm's dotenv lacks: `#` starts a comment only after a space, and
 * `${NAME}` and `${NAME:-default}` are filled in.
 *
 * @reference API keys
 */
export function loadDotEnv(home: string, warnings: Warning[]): void {
  const source = join(home, ".env");
  // `.env` may be a folder, since Python's virtual environments are often given this name.
  const text = realFolder(source) ? "" : (readText(source) ?? "");
  const { variables, badLine } = parseDotEnv(text);
  for (const [name, value] of variables) process.env[name] ||= value;
  if (badLine === undefined) return;
  const problem = "This line is ignored. Write NAME=value, and close any quotes.";
  warnings.push({ message: `${source}:${badLine}: ${problem}`, source });
}

/** Whether the model has a key, or needs none. A key that is found in the keyring is put in the environment. */
export function hasKey({ keyVariable, needsKey }: ConfiguredModel): boolean {
  if (!keyVariable || !needsKey || process.env[keyVariable]?.trim()) return true;
  const key = fromKeyring(keyVariable);
  if (key) process.env[keyVariable] = key;
  return Boolean(key);
}

export function requireKey(model: ConfiguredModel): void {
  if (hasKey(model)) return;
  const problem = `Missing ${model.keyVariable} environment variable for ${model.provider} provider.`;
  throw new VibeError("missing_api_key", `${problem} Set it, run vibe --setup, or use --base-url for a local model.`);
}

/** Saves a key in the home's `.env`, keeping its other lines, and puts it to use. Returns the file's path. */
export function saveKey(home: string, variable: string, given: string): string {
  const key = given.trim();
  if (!/^[!-&(-~]+$/.test(key)) throw usageError("That is no API key: a key has no spaces, quotes or accents.");
  const file = join(home, ".env");
  const setsIt = (line: string): boolean => parseDotEnv(line).variables.has(variable);
  const kept = (readText(file)?.trimEnd().split("\n") ?? []).filter((line) => !setsIt(line));
  rewriteText(file, [...kept, `${variable}='${key}'`, ""].join("\n"));
  process.env[variable] = key;
  return file;
}

/** The variables that hold keys, which no command may see. Providers and servers that are not in use count too. */
export function keyVariablesOf({ config, flags }: { config: Config; flags: Flags }): string[] {
  const { providers = [], mcp_servers = [] } = config;
  return [
    flags.apiKeyEnv,
    ...providers.flatMap((provider) => [provider.api_key_env_var, ...Object.values(provider.env_http_headers ?? {})]),
    ...mcp_servers.flatMap(keyNamesOf),
  ].filter((name): name is string => Boolean(name));
}

/** Hides the keys in text that the user attaches, as the agent does in what its tools read. */
export function hideKeys(project: { config: Config; flags: Flags }, text: string): string {
  return new Redactor(readSecrets(["MISTRAL_API_KEY", ...keyVariablesOf(project)])).hide(text);
}

function fromKeyring(account: string): string | undefined {
  const [program, ...args] =
    process.platform === "darwin"
      ? ["security", "find-generic-password", "-w", "-s", KEYRING_SERVICE, "-a", account]
      : ["secret-tool", "lookup", "service", KEYRING_SERVICE, "username", account];
  const { spawnSync } = process.getBuiltinModule("node:child_process");
  const { status, stdout } = spawnSync(program as string, args, { encoding: "utf8", timeout: KEYRING_TIMEOUT_MS });
  return status === 0 ? stdout.trim() : undefined;
}
