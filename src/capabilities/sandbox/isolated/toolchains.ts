/** What the programs on the user's PATH need in order to run, without the rest of the folders that they lie in. */
import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { Redactor, readSecrets } from "../../../support/secrets.js";
import { registrySettings } from "../../../workspace/registries.js";
import { isSecretPath } from "../../../workspace/sensitive-files.js";
import { type Environment, hostEnvironment } from "../local/host-setup.js";
import { attempt, contains, isSystem, isWithin, realPathOf } from "./host-paths.js";

export interface Toolchains {
  /** The paths to show in the sandbox, read-only. */
  readonly paths: readonly string[];
  /** Files among them that may hold secrets. */
  readonly secrets: readonly string[];
  readonly searchPath: readonly string[];
  readonly env: Environment;
}

export const NO_TOOLCHAINS: Toolchains = { paths: [], secrets: [], searchPath: [], env: {} };

const LIBRARIES = ["lib", "lib64", "libexec", "include"];
/**
 * For the folder above a `bin`: each entry that marks it as an installation, with the parts of it that the programs
 * need.
 */
const INSTALLATIONS: Record<string, string[]> = {
  // pyenv, rbenv and their kin
  shims: ["bin", "shims", "versions", "version", "libexec", "plugins", "pyenv.d", "rbenv.d"],
  "pyvenv.cfg": [...LIBRARIES, "pyvenv.cfg"],
  "bin/python3": LIBRARIES,
  "bin/node": LIBRARIES,
  "lib/node_modules": ["lib/node_modules"],
  "conda-meta": [...LIBRARIES, "share", "ssl"],
  Cellar: [...LIBRARIES, "share", "Cellar", "opt"],
  "lib/rustlib": LIBRARIES,
  "pkg/tool": ["pkg", "src", "lib", "go.env", "VERSION"],
  "bin/java": [...LIBRARIES, "conf", "jmods", "release"],
  "bin/mvn": ["lib", "boot", "conf/logging"],
  "bin/gradle": ["lib"],
};
/** Variables that choose a version. */
const SETTINGS =
  /^((PYENV|RBENV|NODENV)_(ROOT|VERSION)|VIRTUAL_ENV|CONDA_PREFIX|RUSTUP_TOOLCHAIN|JAVA_HOME|GO(ROOT|FLAGS|PRIVATE))$/i;
const CERTIFICATE_SETTINGS = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"];
const WINDOWS_DRIVE = /^\/mnt\/[a-z]\//;

/** Paths and links in `writable` are not followed, since an earlier command could have left a link to anywhere. */
export function findToolchains(writable: readonly string[], secretEnvVars: readonly string[]): Toolchains {
  const home = realPathOf(homedir());
  const host = hostEnvironment(secretEnvVars);
  const env = Object.fromEntries(Object.entries(host).filter(([name]) => SETTINGS.test(name)));
  const keys = new Redactor(readSecrets(secretEnvVars));
  for (const [name, address] of Object.entries(registrySettings())) if (!keys.areIn(address)) env[name] = address;
  const paths = new Set<string>();
  const secrets: string[] = [];
  const visited = new Set<string>();
  const isOutside = (path: string): boolean => !isWithin(writable, path) && !isWithin(writable, realPathOf(path));

  function show(path: string): void {
    if (existsSync(path) && isOutside(path) && !isSystem(path) && !contains(realPathOf(path), home)) paths.add(path);
  }

  /**
   * The parts of the installation around `bin`. The home folder and `~/.local` hold much else, so only their global npm
   * packages count.
   */
  function partsBeside(bin: string): string[] {
    const prefix = dirname(bin);
    if (!["bin", "shims"].includes(basename(bin))) return [];
    const markers = [home, join(home, ".local")].includes(prefix) ? ["lib/node_modules"] : Object.keys(INSTALLATIONS);
    const found = markers.filter((marker) => existsSync(join(prefix, marker)));
    return found.flatMap((marker) => INSTALLATIONS[marker] ?? []).map((part) => join(prefix, part));
  }

  function showPrograms(bin: string): void {
    if (visited.has(bin) || !isOutside(bin) || contains(bin, home)) return;
    visited.add(bin);
    for (const path of [bin, ...partsBeside(bin)]) show(path);
    // Links in the system's folders lead to other system files, except those that an administrator put in
    // /usr/local/bin.
    if (isSystem(bin) && bin !== "/usr/local/bin") return;
    for (const entry of attempt(() => readdirSync(bin, { withFileTypes: true })) ?? []) {
      const path = join(bin, entry.name);
      if (entry.name === "rustup") showRustup();
      if (entry.isSymbolicLink()) showTarget(resolve(bin, readlinkSync(path)));
      else if (entry.isFile() && isSecretPath(entry.name) && !isProgram(path)) secrets.push(path);
    }
  }

  function showTarget(target: string): void {
    if (!isOutside(target) || !isProgram(target)) return;
    if (partsBeside(dirname(target)).length > 0) showPrograms(dirname(target));
    else show(target);
  }

  /** Cargo's own home is left out, since it holds the user's registry token. */
  function showRustup(): void {
    env.RUSTUP_HOME = host.RUSTUP_HOME ?? join(home, ".rustup");
    show(env.RUSTUP_HOME);
  }

  const searchPath = (process.env.PATH ?? "")
    .split(":")
    .filter((folder) => isAbsolute(folder) && !WINDOWS_DRIVE.test(folder))
    .map((folder) => (isOutside(folder) ? realPathOf(resolve(folder)) : folder));
  for (const folder of searchPath) showPrograms(folder);
  // Where the interpreter of a uv project's .venv is.
  show(join(home, ".local/share/uv/python"));
  for (const name of CERTIFICATE_SETTINGS) {
    if (!host[name] || !isAbsolute(host[name])) continue;
    env[name] = realPathOf(host[name]);
    show(env[name]);
  }
  const registry = /^registry\s*=\s*(https?:\/\/[^\s@]+)\s*$/m.exec(
    attempt(() => readFileSync(join(home, ".npmrc"), "utf8")) ?? "",
  )?.[1];
  if (registry && !env.NPM_CONFIG_REGISTRY) env.npm_config_registry ??= registry;

  const outermost = [...paths].filter((path) => ![...paths].some((other) => other !== path && contains(other, path)));
  return { paths: outermost, secrets, searchPath: [...new Set(searchPath)], env };
}

function isProgram(path: string): boolean {
  const stats = attempt(() => statSync(path));
  return stats?.isFile() === true && (stats.mode & 0o111) !== 0;
}
