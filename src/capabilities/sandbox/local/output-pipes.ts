/**
 * Node gives a child sockets for its output, and Linux cannot reopen a socket: `echo > /dev/stderr` would fail.
 * Node has no call that makes a true pipe, so these are named pipes, made a batch at a time and unlinked.
 */
import { execFileSync } from "node:child_process";
import { closeSync, constants, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isMainThread, workerData } from "node:worker_threads";

const BATCH = 16;

type Pipe = { readFd: number; writeFd: number };

const spare: Pipe[] = [];
/**
 * By default, a worker thread closes every descriptor that it opened when it ends, even one that a socket has already
 * closed and whose number is in use again. So pipes are safe only with `trackUnmanagedFds: false`. Node does not reveal
 * that option, so the thread of a blocking session repeats it in `workerData`.
 */
const IS_UNTRACKED_WORKER = !isMainThread && workerData?.trackUnmanagedFds === false;
/** Bun and Deno cannot read a pipe that was opened as a file. */
const IS_NODE = !process.versions.bun && !process.versions.deno;
let available = process.platform === "linux" && IS_NODE && (isMainThread || IS_UNTRACKED_WORKER);

/** A pipe for one output of a child. Undefined where pipes cannot be used, and the child then gets a socket. */
export function takePipe(): Pipe | undefined {
  try {
    if (available && spare.length === 0) makePipes();
  } catch {
    available = false;
  }
  return spare.pop();
}

function closeSpares(): void {
  for (const pipe of spare.splice(0)) for (const fd of Object.values(pipe)) closeSync(fd);
}

function makePipes(): void {
  if (IS_UNTRACKED_WORKER && !process.listeners("exit").includes(closeSpares)) process.on("exit", closeSpares);
  const folder = mkdtempSync(join(tmpdir(), "vibe-pipes-"));
  try {
    const paths = Array.from({ length: BATCH }, (_, index) => join(folder, String(index)));
    execFileSync("mkfifo", paths, { stdio: "ignore", env: { PATH: "/usr/bin:/bin" } });
    for (const path of paths) {
      const readFd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
      spare.push({ readFd, writeFd: openSync(path, constants.O_WRONLY) });
    }
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
