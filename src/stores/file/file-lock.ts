/**
 * A lock that its holder's death releases. Each contender puts a claim in the lock's folder and then looks for others.
 * A claim's name says who made it and is never reused, so anyone may remove a dead one without a race.
 */
import { sleep } from "../../support/async.js";

const fs = process.getBuiltinModule("node:fs");
const { join } = process.getBuiltinModule("node:path");

/**
 * A holder on another machine or in another container cannot be looked up, so it touches its claim to show that it is
 * alive.
 */
const HEARTBEAT_MS = 2000;
const SILENCE_MS = 10_000;
/** Two contenders that arrive together see each other and both step back. */
const ATTEMPTS = 4;

export interface FileLock {
  /** False once another process has taken this one for dead, and removed its claim. */
  isHeld(): boolean;
  /** Frees the lock at once, and resolves when its folder has been cleared away. */
  release(): Promise<void>;
}

/** How the names of this process's claims begin. */
let ownName: string | undefined;

/** Resolves with the lock, or with the process id of its holder. */
export async function lock(folder: string): Promise<FileLock | number> {
  ownName ??= [processSpace(), process.pid, startTimeOf(process.pid)].join("-");
  const name = `${ownName}-${Math.random().toString(36).slice(2)}`;
  const claim = join(folder, name);
  const withdraw = (): Promise<void> => {
    ignoring(["ENOENT"], () => fs.unlinkSync(claim));
    return removeIfEmpty(folder);
  };

  for (let attempt = 1; ; attempt++) {
    // Someone who withdraws may remove the folder between these two calls.
    ignoring(["EEXIST"], () => fs.mkdirSync(folder, { mode: 0o700 }));
    ignoring(["ENOENT"], () => fs.writeFileSync(claim, "", { mode: 0o600 }));
    if (!fs.existsSync(claim)) continue;
    const rival = fs.readdirSync(folder).find((other) => other !== name && survives(folder, other));
    if (rival === undefined) break;
    await withdraw();
    if (attempt >= ATTEMPTS) return Number(rival.split("-")[1]);
    await sleep(Math.random() * 10 * attempt);
  }

  const heartbeat = setInterval(() => fs.utimes(claim, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref();
  return {
    isHeld: () => fs.existsSync(claim),
    release() {
      clearInterval(heartbeat);
      return withdraw();
    },
  };
}

let lastRemoval = Promise.resolve();

/**
 * Removing a folder can wait for the disk, so it is done in the background. Removals run one at a time: each locks the
 * parent folder, and the others would spin on that lock in threads that journal writes need.
 */
function removeIfEmpty(folder: string): Promise<void> {
  // This fails if the folder holds another claim. A failure does no harm, since an empty folder locks nothing.
  lastRemoval = lastRemoval.then(() => new Promise((resolve) => fs.rmdir(folder, () => resolve())));
  return lastRemoval;
}

/** Whether the claim's maker is alive. If not, the claim is removed. */
function survives(folder: string, name: string): boolean {
  const [space, pid, startTime] = name.split("-");
  const claim = join(folder, name);
  const alive =
    space === processSpace()
      ? startTimeOf(Number(pid)) === startTime
      : Date.now() - (fs.statSync(claim, { throwIfNoEntry: false })?.mtimeMs ?? 0) < SILENCE_MS;
  if (!alive) fs.rmSync(claim, { force: true });
  return alive;
}

const HAS_PROC = process.platform === "linux";

/** Identifies this machine's boot and process namespace. Process ids can be compared only within one such space. */
function processSpace(): string {
  const place = HAS_PROC
    ? fs.readFileSync("/proc/sys/kernel/random/boot_id", "latin1") + fs.readlinkSync("/proc/self/ns/pid")
    : process.getBuiltinModule("node:os").hostname();
  return process.getBuiltinModule("node:zlib").crc32(place).toString(16);
}

/** Undefined for a dead process. On Linux it also tells a process from a later one with the same id. */
function startTimeOf(pid: number): string | undefined {
  if (!HAS_PROC) return ignoring(["ESRCH", "EPERM"], () => process.kill(pid, 0) && "0") || undefined;
  const stat = ignoring(["ENOENT", "ESRCH"], () => fs.readFileSync(`/proc/${pid}/stat`, "latin1"));
  const fields = stat?.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields?.[0] === "Z" ? undefined : fields?.[19];
}

/** Runs `action`, and returns undefined if it throws an error with one of the `expected` codes. */
function ignoring<T>(expected: readonly string[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (expected.includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}
