/**
 * The files as they were at the last scan. Nobody knows what a command will change until it has run, so every file is
 * copied beforehand, into one scratch file. The scratch file is unlinked as soon as it is opened, so nothing else can
 * open it and a crash cannot leave it behind.
 */
import { randomUUID } from "node:crypto";
import { closeSync, ftruncateSync, openSync, readSync, type Stats, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { isFolder, type Reading, read } from "./versions.js";

const MOST_SCRATCH_BYTES = 512 * 2 ** 20;
/** Contents are written in batches of this size, since a write costs far more than a small file's bytes do. */
const BATCH_BYTES = 2 ** 18;

/** How far a file's times may lag behind `Date.now()`. */
export const KERNEL_TICK_MS = 10;
/** Is recorded as the new state of a file that was moved in. No file matches it, so undoing the move is a conflict. */
const MOVED_IN: Reading = { mode: 0, stamp: "moved in" };

/** The running call that is taken to have made a change. */
export interface Suspect {
  startedAt: number;
  report(before: Reading | undefined, after: Reading | undefined): void;
}

interface Entry extends Omit<Reading, "content"> {
  ino: number;
  /** Where the content is in the scratch file. */
  offset: number;
  length: number;
}

export class Baseline {
  readonly #entries = new Map<string, Entry>();
  /** For each file that has been copied, its time of birth by its inode. The pair identifies the file after a move. */
  readonly #copied = new Map<number, number>();
  readonly #root: string;
  readonly #scratch: number;
  /** The offset at which the next content goes. */
  #end = 0;
  /** The contents from `#written` to `#end`. */
  #unwritten: Buffer[] = [];
  #written = 0;
  /** Bytes of the scratch file that hold contents which have since changed. */
  #stale = 0;

  constructor(folder: string, root: string) {
    const path = join(folder, `scratch-${randomUUID()}`);
    this.#root = root;
    this.#scratch = openSync(path, "wx+", 0o600);
    unlinkSync(path);
  }

  has(path: string): boolean {
    return this.#entries.has(path);
  }

  hasFile(path: string): boolean {
    const entry = this.#entries.get(path);
    return entry !== undefined && !isFolder(entry);
  }

  /** Records the present state of `path`. If that has changed, `call` is told of the old state and the new. */
  update(path: string, stats: Stats | undefined, call: Suspect | undefined): void {
    const known = this.#entries.get(path);
    const before = known && this.#readingOf(known);
    const after = stats && read(path, stats, this.#root);
    const hasSameContent = before?.content && after?.content ? before.content.equals(after.content) : undefined;
    const isSame = before?.mode === after?.mode && (hasSameContent ?? before?.stamp === after?.stamp);
    if (call && !isSame) {
      const wasMovedIn = stats && stats.ino !== known?.ino && this.#wasMovedIn(stats, call);
      call.report(before, wasMovedIn ? MOVED_IN : after);
    }

    if (known && !hasSameContent) this.#stale += known.length;
    if (!stats || !after) {
      this.#entries.delete(path);
      return;
    }
    const { offset, length, problem } = known && hasSameContent ? known : this.#store(after);
    if (!problem) this.#copied.set(stats.ino, stats.birthtimeMs);
    this.#entries.set(path, { mode: after.mode, stamp: after.stamp, ino: stats.ino, offset, length, problem });
  }

  /**
   * If old contents take up much of the scratch file, forgets everything and returns true. Do not call it while a tool
   * is running, whose changes would be lost.
   */
  reclaim(): boolean {
    if (this.#stale < MOST_SCRATCH_BYTES / 4) return false;
    this.#entries.clear();
    this.#copied.clear();
    ftruncateSync(this.#scratch);
    this.#end = this.#stale = this.#written = 0;
    this.#unwritten = [];
    return true;
  }

  close(): void {
    closeSync(this.#scratch);
  }

  /**
   * Whether the file is older than the call and was never copied, as after `mv .env x`. It looks like a new file, but
   * removing it would destroy the only copy.
   */
  #wasMovedIn(stats: Stats, { startedAt }: Suspect): boolean {
    const { ino, birthtimeMs } = stats;
    const isOlder = birthtimeMs > 0 && birthtimeMs < startedAt - KERNEL_TICK_MS;
    return isOlder && !stats.isDirectory() && this.#copied.get(ino) !== birthtimeMs;
  }

  #store({ content, problem }: Reading): Pick<Entry, "offset" | "length" | "problem"> {
    const offset = this.#end;
    if (!content) return { offset, length: 0, problem };
    if (offset + content.length > MOST_SCRATCH_BYTES)
      return { offset, length: 0, problem: "the folder holds over 512 MiB, so it was not copied" };
    if (this.#end - this.#written > BATCH_BYTES) this.#flush();
    this.#unwritten.push(content);
    this.#end += content.length;
    return { offset, length: content.length };
  }

  #flush(): void {
    // `writev` would stop short at a long run of empty files.
    const batch = Buffer.concat(this.#unwritten);
    if (writeSync(this.#scratch, batch, 0, batch.length, this.#written) < batch.length)
      throw new Error("the disk is full");
    this.#written = this.#end;
    this.#unwritten = [];
  }

  #readingOf({ mode, stamp, problem, offset, length }: Entry): Reading {
    if (problem) return { mode, stamp, problem };
    if (offset + length > this.#written) this.#flush();
    const content = Buffer.allocUnsafe(length);
    readSync(this.#scratch, content, 0, length, offset);
    return { mode, stamp, content };
  }
}
