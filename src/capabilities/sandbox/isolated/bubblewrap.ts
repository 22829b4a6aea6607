/** What an isolated sandbox can see and change on Linux, as arguments to bubblewrap. */
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, VibeError } from "../../../support/errors.js";
import { type Container, type Layout, stagingFolder } from "./engine.js";
import { guestGitFiles } from "./git.js";
import guestSource from "./guest.js?source";
import { GuestLink } from "./guest-link.js";
import { findProgram, isSystem, isWithin, SYSTEM, statOf } from "./host-paths.js";
import { type Limits, limitsOf, UsageWatch } from "./limits.js";

/** What programs need from /etc. The rest holds the host's keys and passwords. */
const SETTINGS =
  /^(alternatives|ca-certificates|crypto-policies|fonts|group|hosts|java.*|ld\.so\.(cache|conf.*)|localtime|mime\.types|nsswitch\.conf|os-release|passwd|perl|protocols|python.*|resolv\.conf|services|terminfo)$/;
const CERTIFICATES = ["ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs"];
/** The descriptors after standard input, output and error. */
const FIRST_FREE_FD = 3;
/** The guest's own threads, which the kernel counts too. */
const GUEST_THREADS = 32;
const STAND_IN = "# Hidden by the sandbox, since this file may hold secrets.";
const MOST_STAND_IN_BYTES = 2 ** 20;

const HOME = "/tmp/home";
const OWN = "/run/vibe";
const BIN = `${OWN}/bin`;
const RIPGREP = `${BIN}/rg`;
const PROXY_SOCKET = `${OWN}/proxy`;

/**
 * What bubblewrap says when it may make a user namespace but has no rights inside it, which is how AppArmor restricts
 * it.
 */
const DENIED_BY_APPARMOR = /setting up uid map: Permission denied|RTM_NEW(ADDR|LINK): Operation not permitted/;
const APPARMOR_REMEDY =
  "The usual cause is AppArmor, which on Ubuntu 24.04 and later restricts user namespaces " +
  "(kernel.apparmor_restrict_unprivileged_userns). To allow them for bubblewrap, save " +
  '"abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }" as /etc/apparmor.d/bwrap ' +
  "and run: sudo apparmor_parser -r /etc/apparmor.d/bwrap";

function isolationUnavailable(reason: string): VibeError {
  const remedy = DENIED_BY_APPARMOR.test(reason)
    ? APPARMOR_REMEDY
    : "It needs Linux, user namespaces and the bubblewrap package. memorySandbox runs anywhere.";
  return new VibeError("unavailable", `The isolated sandbox cannot start: ${reason} ${remedy}`);
}

export async function startBubblewrap(layout: Layout): Promise<Container> {
  const { writable, protections, proxy } = layout;
  if (process.platform !== "linux") throw isolationUnavailable(`this is ${process.platform}.`);
  const bwrap = findProgram("bwrap", writable);
  if (!bwrap) throw isolationUnavailable("bwrap is not on the PATH.");
  const limits = limitsOf(layout.options.limits);
  const gitFiles = guestGitFiles(OWN, protections.gitSettings, protections.hiddenFromGit);
  // This folder is removed once the sandbox runs, since a mounted file stays in place without it.
  const staging = stagingFolder(() => gitFiles);
  const descriptors: number[] = [];
  const pass = (fd: number): string => String(FIRST_FREE_FD + descriptors.push(fd) - 1);
  let link: GuestLink | undefined;
  try {
    await proxy?.listen({ path: join(staging, "proxy") });
    const staged = [...Object.keys(gitFiles), ...(proxy ? ["proxy"] : [])];
    const args = [
      ...["--info-fd", pass(fs.openSync(join(staging, "info"), "w"))],
      ...systemArguments(layout, limits),
      ...staged.flatMap((name) => ["--ro-bind", join(staging, name), `${OWN}/${name}`]),
      ...workspaceArguments(layout, pass),
      ...standInArguments(layout, staging),
      ...["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", writable[0] as string],
      ...guestCommand(limits),
    ];
    // Commands can read bubblewrap's own environment, so it gets none.
    link = new GuestLink(
      spawn(bwrap, args, { env: {}, detached: true, stdio: ["pipe", "pipe", "pipe", ...descriptors] }),
    );
    await link.call("ping", []);
    for (const port of proxy?.loopbackPorts ?? []) await link.call("bridge", [PROXY_SOCKET, port]);
    const proxyEnv = proxy?.environment(await link.call("bridge", [PROXY_SOCKET]), proxy.loopbackPorts);
    const pid = JSON.parse(fs.readFileSync(join(staging, "info"), "utf8"))["child-pid"];
    const PATH = `${BIN}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin`;
    return {
      link,
      env: { HOME, LANG: "C.UTF-8", PATH, GIT_CONFIG_SYSTEM: `${OWN}/gitconfig`, ...proxyEnv },
      ripgrep: RIPGREP,
      usage: new UsageWatch(pid, limits, (reason) => void link?.kill(reason)),
    };
  } catch (error) {
    await link?.kill();
    throw isolationUnavailable(messageOf(error));
  } finally {
    for (const fd of descriptors) fs.closeSync(fd);
    fs.rmSync(staging, { recursive: true, force: true });
  }
}

function systemArguments({ options, writable, ripgrep }: Layout, { tmpMb }: Limits): string[] {
  const inMemory = (path: string): string[] => ["--size", String(tmpMb * 2 ** 20), "--tmpfs", path];
  return [
    ...["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"],
    ...(options.network === true ? ["--share-net"] : []),
    ...["--proc", "/proc", "--dev", "/dev", ...inMemory("/dev/shm"), ...inMemory("/tmp"), "--dir", HOME],
    ...[...systemPaths(), ...librariesOfNode()].flatMap((path) => ["--ro-bind-try", path, path]),
    ...toolArguments(fs.realpathSync(process.execPath), ripgrep ?? findProgram("rg", writable)),
  ];
}

function workspaceArguments({ writable, shown, toolchains, protections }: Layout, pass: (fd: number) => string) {
  const byPath = (option: string) => (path: string) => ({ path, args: [option, path, path] });
  const byDescriptor = (option: string) => (path: string) => ({ path, args: [option, pass(openExactly(path)), path] });
  const shownInside = shown.filter((path) => isWithin(writable, path));
  const mounts = [
    ...toolchains.paths.map(byPath("--ro-bind")),
    ...[...writable, ...protections.repositories].map(byPath("--bind")),
    ...protections.pinned.filter((path) => !isWithin(shownInside, path)).map(byDescriptor("--bind-fd")),
    ...shown.map(byPath("--ro-bind")),
    ...protections.readOnly.map(byDescriptor("--ro-bind-fd")),
  ];
  // A folder is mounted before those inside it, so that the innermost rule holds.
  return mounts.sort((a, b) => a.path.length - b.path.length).flatMap(({ args }) => args);
}

/** Opens a path without following links. A link that a command left would bring its target into the sandbox. */
function openExactly(path: string): number {
  const fd = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
  if (fs.readlinkSync(`/proc/self/fd/${fd}`) === path) return fd;
  fs.closeSync(fd);
  throw new Error(`${path} was moved meanwhile.`);
}

/**
 * Covers each hidden file with a read-only comment, which a program that loads the file reads as empty settings. This
 * stand-in has the real file's size and mode, or git would conclude that the file has changed.
 */
function standInArguments({ protections, toolchains }: Layout, staging: string): string[] {
  const comments = [...protections.hidden, ...toolchains.secrets].map((path): [string, string] => {
    const size = Math.min(statOf(path)?.size ?? 0, MOST_STAND_IN_BYTES);
    return [path, size === 0 ? "" : `${STAND_IN.padEnd(size - 1).slice(0, size - 1)}\n`];
  });
  return [...comments, ...protections.rewritten].flatMap(([path, text], index) => {
    const standIn = join(staging, `stand-in-${index}`);
    fs.writeFileSync(standIn, text, { mode: 0o400 | ((statOf(path)?.mode ?? 0) & 0o777) });
    return ["--ro-bind", standIn, path];
  });
}

/**
 * The command that starts the guest. Its `ulimit` stops a burst of processes sooner than `UsageWatch` can. Its OOM
 * score makes the kernel end the sandbox's processes first if memory runs out.
 */
function guestCommand({ processes }: Limits): string[] {
  const script = `{ ulimit -u ${processes + GUEST_THREADS}; echo 1000 > /proc/self/oom_score_adj; } 2> /dev/null; exec "$@"`;
  const node = [fs.realpathSync(process.execPath), "--input-type=module", "--eval", guestSource];
  return ["bash", "--norc", "-c", script, "guest", ...node];
}

function systemPaths(): string[] {
  const settings = [...fs.readdirSync("/etc").filter((name) => SETTINGS.test(name)), ...CERTIFICATES];
  return [...SYSTEM, ...settings.map((name) => `/etc/${name}`)];
}

/** The folders of a Node that is linked against libraries of its own, as conda's and Homebrew's are. */
function librariesOfNode(): string[] {
  const loaded = fs.readFileSync("/proc/self/maps", "utf8").match(/\/.*\/lib(64)?(?=\/[^/\n]+\.so[.\d]*$)/gm) ?? [];
  return [...new Set(loaded)].filter((path) => !isSystem(path));
}

/** Brings in ripgrep, and the running Node with its npm, but nothing else from where they are installed. */
function toolArguments(node: string, ripgrep: string | undefined): string[] {
  const npm = join(dirname(node), "../lib/node_modules/npm");
  const hasNpm = fs.existsSync(npm);
  const links = { node, ...(hasNpm && { npm: `${npm}/bin/npm-cli.js`, npx: `${npm}/bin/npx-cli.js` }) };
  return [
    ...(ripgrep ? ["--ro-bind", ripgrep, RIPGREP] : []),
    ...(hasNpm ? [node, npm] : [node]).filter((path) => !isSystem(path)).flatMap((path) => ["--ro-bind", path, path]),
    ...Object.entries(links).flatMap(([name, target]) => ["--symlink", target, `${BIN}/${name}`]),
  ];
}
