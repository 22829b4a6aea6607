/** What an isolated sandbox can see and change, as arguments to bubblewrap. */
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, constants, existsSync, openSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { VibeError } from "../../../support/errors.js";
import { invalidConfig } from "../../../support/options.js";
import { CONTROLLING_NAMES } from "../../../workspace/controlling-names.js";
import type { Folders } from "../local/host-setup.js";
import type { IsolatedSandboxOptions } from "../sandboxes.js";
import guestSource from "./guest.js?source";
import { checkMountable, contains, findProgram, realPathOf, repositoryOfWorktree } from "./host-paths.js";

const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];
/** What programs need from /etc. The rest holds the host's keys and passwords. */
const SETTINGS =
  /^(alternatives|ca-certificates|crypto-policies|fonts|group|hosts|java.*|ld\.so\.(cache|conf.*)|localtime|mime\.types|nsswitch\.conf|os-release|passwd|perl|protocols|python.*|resolv\.conf|services|terminfo)$/;
const CERTIFICATES = ["ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs"];
/** The descriptors after standard input, output and error. */
const FIRST_FREE_FD = 3;

const HOME = "/tmp/home";
const BIN = "/run/vibe/bin";
export const GUEST_RIPGREP = `${BIN}/rg`;
export const GUEST_ENVIRONMENT = {
  HOME,
  LANG: "C.UTF-8",
  PATH: `${BIN}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin`,
};

/** What bubblewrap says when it may make a user namespace but has no rights inside it, which is AppArmor's way. */
const DENIED_BY_APPARMOR = /setting up uid map: Permission denied|RTM_NEW(ADDR|LINK): Operation not permitted/;
const APPARMOR_REMEDY =
  "The usual cause is AppArmor, which on Ubuntu 24.04 and later restricts user namespaces " +
  "(kernel.apparmor_restrict_unprivileged_userns). To allow them for bubblewrap, save " +
  '"abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }" as /etc/apparmor.d/bwrap ' +
  "and run: sudo apparmor_parser -r /etc/apparmor.d/bwrap";

export function isolationUnavailable(reason: string): VibeError {
  const remedy = DENIED_BY_APPARMOR.test(reason)
    ? APPARMOR_REMEDY
    : "It needs Linux, user namespaces and the bubblewrap package. memorySandbox runs anywhere.";
  return new VibeError("unavailable", `The isolated sandbox cannot start: ${reason} ${remedy}`);
}

export function launchGuest(
  { root, extraRoots }: Folders,
  options: IsolatedSandboxOptions,
  ripgrep: string | undefined,
): ChildProcess {
  const writable = [root, ...extraRoots];
  const tooWide = writable.find((folder) => contains(folder, realPathOf(homedir())));
  if (tooWide) {
    throw invalidConfig(`${tooWide} holds the home folder, so it cannot be isolated. Use a subfolder.`);
  }
  if (process.platform !== "linux") throw isolationUnavailable(`this is ${process.platform}.`);
  const bwrap = findProgram("bwrap", writable);
  if (!bwrap) throw isolationUnavailable("bwrap is not on the PATH.");
  const node = realpathSync(process.execPath);
  const shown = (options.readOnly ?? []).map((path) => resolve(path));
  for (const path of [...shown, ...(options.extraRoots ?? [])]) checkMountable(resolve(path), writable);
  const repository = repositoryOfWorktree(root, writable);
  if (repository) shown.push(repository);
  const guarded = openProtected(writable, options);
  // A folder is mounted before those inside it, so that the innermost rule holds.
  const folders = [...writable, ...shown].sort((a, b) => a.length - b.length);
  const args = [
    ...["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"],
    ...(options.network ? ["--share-net"] : []),
    ...["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", HOME],
    ...[...systemPaths(), ...librariesOfNode()].flatMap((path) => ["--ro-bind-try", path, path]),
    ...toolArguments(node, ripgrep ?? findProgram("rg", writable)),
    ...folders.flatMap((path) => [shown.includes(path) ? "--ro-bind" : "--bind", path, path]),
    ...guarded.flatMap(({ path }, index) => ["--ro-bind-fd", String(FIRST_FREE_FD + index), path]),
    ...["--remount-ro", "/", "--chdir", root],
    ...[node, "--input-type=module", "--eval", guestSource],
  ];
  try {
    // Commands can read bubblewrap's own environment, so it gets none.
    return spawn(bwrap, args, {
      env: {},
      detached: true,
      stdio: ["pipe", "pipe", "pipe", ...guarded.map(({ fd }) => fd)],
    });
  } finally {
    for (const { fd } of guarded) closeSync(fd);
  }
}

/** Mounted by descriptor and never through a link, or a link left by a command would bring its target in. */
function openProtected(writable: readonly string[], options: IsolatedSandboxOptions): { path: string; fd: number }[] {
  const names = CONTROLLING_NAMES.filter((name) => !options.unprotect?.includes(name));
  return writable
    .flatMap((folder) => names.map((name) => join(folder, name)))
    .flatMap((path) => {
      try {
        return { path, fd: openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK) };
      } catch (error) {
        if (["ENOENT", "ELOOP"].includes((error as NodeJS.ErrnoException).code ?? "")) return [];
        throw error;
      }
    });
}

function systemPaths(): string[] {
  const settings = [...readdirSync("/etc").filter((name) => SETTINGS.test(name)), ...CERTIFICATES];
  return [...SYSTEM, ...settings.map((name) => `/etc/${name}`)];
}

/** The folders of a Node that is linked against libraries of its own, as conda's and Homebrew's are. */
function librariesOfNode(): string[] {
  const loaded = readFileSync("/proc/self/maps", "utf8").match(/\/.*\/lib(64)?(?=\/[^/\n]+\.so[.\d]*$)/gm) ?? [];
  return [...new Set(loaded)].filter((path) => !isSystem(path));
}

/** Brings in ripgrep, and the running Node with its npm, but nothing else from where they are installed. */
function toolArguments(node: string, ripgrep: string | undefined): string[] {
  const npm = join(dirname(node), "../lib/node_modules/npm");
  const hasNpm = existsSync(npm);
  const links = { node, ...(hasNpm && { npm: `${npm}/bin/npm-cli.js`, npx: `${npm}/bin/npx-cli.js` }) };
  return [
    ...(ripgrep ? ["--ro-bind", ripgrep, GUEST_RIPGREP] : []),
    ...(hasNpm ? [node, npm] : [node]).filter((path) => !isSystem(path)).flatMap((path) => ["--ro-bind", path, path]),
    ...Object.entries(links).flatMap(([name, target]) => ["--symlink", target, `${BIN}/${name}`]),
  ];
}

function isSystem(path: string): boolean {
  return SYSTEM.some((folder) => contains(folder, path));
}
