import { hash } from "node:crypto";
import { mkdir, realpath, stat } from "node:fs/promises";
import { hostname } from "node:os";
import { VibeError } from "../../../support/errors.js";
import { invalidConfig } from "../../../support/options.js";
import { readSecrets } from "../../../support/secrets.js";
import type { OpenWorkspace, SandboxContext } from "../sandbox.js";
import type { FolderSandboxOptions } from "../sandboxes.js";
import { localFiles } from "./files.js";

export type Folders = Pick<OpenWorkspace, "root" | "extraRoots" | "storageId">;

/** Finds a session's folders on the host. */
export async function openFolders(options: FolderSandboxOptions, context: SandboxContext): Promise<Folders> {
  const path = typeof options.root === "string" ? options.root : await options.root(context);
  // In any other case, a missing root is most likely a typing mistake.
  const mayCreate = typeof options.root !== "string" || options.onCreate !== undefined || context.reopened;
  if (mayCreate && !(await localFiles.stat(path))) await mkdir(path, { recursive: true });
  const root = await existingFolder(path);
  const place = `${hostname()}:${(await stat(root)).ino}:${root}`;
  return {
    root,
    extraRoots: await Promise.all((options.extraRoots ?? []).map(existingFolder)),
    storageId: hash("sha256", place).slice(0, 16),
  };
}

export async function existingFolder(path: string): Promise<string> {
  if ((await localFiles.stat(path))?.kind === "directory") return realpath(path);
  throw invalidConfig(`The sandbox has no folder at ${path}. Create it, or correct the path.`);
}

export type Environment = Record<string, string>;

const SECRET_NAME =
  /API_?KEY|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|TOKEN(?!IZER)|(PRIVATE|ACCESS)_?KEY|(^|_)(KEYS?|PAT|PASS|AUTH|AUTHORIZATION|JWT|COOKIE|DSN|WEBHOOK(_URL)?)$|_PWD$/i;
/** A login in a URL or a connection string, a private key, a bearer token, or a key with a well-known prefix. */
const SECRET_VALUE =
  /:\/\/([^\s/:@]*:[^\s/@]+|[\w-]{20,})@|\b(password|accountkey)=|PRIVATE KEY-----|\bBearer \S{12}|^(sk-|[rs]k_live_|gh[opsu]_|github_pat_|glpat-|xox[a-z]-|hf_)[\w-]{16}/i;
/** These change what a command means, after the permission check has judged it. */
const SHELL_SETTING = /^(CDPATH|GLOBIGNORE|BASHOPTS|SHELLOPTS|BASH_ENV|BASH_FUNC_.*)$/;

/** The host's variables, less the agent's keys under any name, and whatever else looks like a secret. */
export function hostEnvironment(secretEnvVars: readonly string[]): Environment {
  const secrets = readSecrets(secretEnvVars);
  const isSecret = (name: string, value: string): boolean =>
    secretEnvVars.includes(name) ||
    SECRET_NAME.test(name) ||
    SECRET_VALUE.test(value) ||
    secrets.some(([, key]) => value.includes(key));
  const entries = Object.entries(process.env as Environment);
  return Object.fromEntries(entries.filter(([name, value]) => !isSecret(name, value) && !SHELL_SETTING.test(name)));
}

/** What every command gets on top of its sandbox's own variables. */
export function grantedEnvironment({ env, envKeyNames = [] }: FolderSandboxOptions): Environment {
  const named = Object.entries(process.env as Environment).filter(([name]) => envKeyNames.includes(name));
  // Git must not open an editor, since nobody is there to close it.
  return { GIT_EDITOR: "true", ...Object.fromEntries(named), ...env };
}

/**
 * The path of the packaged ripgrep. Undefined in an app that was bundled without it, and searches then use the `rg` on
 * the PATH.
 */
export async function packagedRipgrep(): Promise<string | undefined> {
  const { platform, arch } = process;
  try {
    // This is all that the package's own code does, but that is an ES module, which Jest cannot load.
    return process
      .getBuiltinModule("node:module")
      .createRequire(optionalPackage("@vscode/ripgrep", "ripgrep is not installed."))
      .resolve(`@vscode/ripgrep-${platform}-${arch}/bin/${platform === "win32" ? "rg.exe" : "rg"}`);
  } catch {
    return undefined;
  }
}

/**
 * The path of an optional package's file, found as the program runs. A bundler cannot see the name, so it leaves the
 * package in node_modules, where another process can load it too.
 */
export function optionalPackage(specifier: string, complaint: string): string {
  try {
    return process
      .getBuiltinModule("node:module")
      .createRequire(import.meta.url ?? __filename)
      .resolve(specifier);
  } catch (cause) {
    throw new VibeError("unavailable", complaint, { cause });
  }
}
