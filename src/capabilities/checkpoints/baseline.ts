/**
 * The files as they were when last looked at. Nobody knows what a command will change until it has, so all of them are
 * copied beforehand, into one scratch file. That has no name, so nothing else can open it and no crash leaves it behind.
 */
import { randomUUID } from "node:crypto";
import { closeSync, ftruncateSync, openSync, readSync, type Stats, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { type Reading, read } from "./versions.js";

const MOST_SCRATCH_BYTES = 512 * 2 ** 20;
/** Contents are written in batches of this size, since a write costs far more than a small file's bytes do. */
const BATCH_BYTES = 2 ** 18;

export const KERNEL_TICK_MS = 10;
/** No file ever matches this, so restoring one that it stands for is a conflict. */
const MOVED_IN: Reading = { mode: 0, stamp: "moved in" };

/** The running call that a change is put down to. */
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
  /** The inode and time of birth of each file that has been copied, by which it is known again after a move. */
  readonly #copied = new Map<number, number>();
  readonly #root: string;
  readonly #scratch: number;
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

  /** Takes in the present state of `path`. If it differs, `call` is told of both states. */
  update(path: string, stats: Stats | undefined, call: Suspect | undefined): void {
    const known = this.#entries.get(path);
    const before = known && this.#readingOf(known);
    const after = stats && read(path, stats, this.#root);
    const hasSameContent = before?.content && after?.content ? before.content.equals(after.content) : undefined;
    const isSame = before?.mode === after?.mode && (hasSameContent ?? before?.stamp === after?.stamp);
    if (call && !isSame)
      call.report(before, stats && stats.ino !== known?.ino && this.#wasMovedIn(stats, call) ? MOVED_IN : after);

    if (known && !hasSameContent) this.#stale += known.length;
    if (!stats || !after) return void this.#entries.delete(path);
    const { offset, length, problem } = known && hasSameContent ? known : this.#store(after);
    if (!problem) this.#copied.set(stats.ino, stats.birthtimeMs);
    this.#entries.set(path, { mode: after.mode, stamp: after.stamp, ino: stats.ino, offset, length, problem });
  }

  /** Starts afresh, and returns true, if much of the room is taken by old contents. Not while a tool is being watched. */
  reclaim(): boolean {
    if (this.#stale < MOST_SCRATCH_BYTES / 4) return false;
    this.#entries.clear();
    this.#copied.clear();
    ftruncateSync(this.#scratch);
    [this.#end, this.#stale, this.#written, this.#unwritten] = [0, 0, 0, []];
    return true;
  }

  close(): void {
    closeSync(this.#scratch);
  }

  /** Whether an older file came from a place that has no copy, as after `mv .env x`. Undoing that would destroy it. */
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
    [this.#written, this.#unwritten] = [this.#end, []];
  }

  #readingOf({ mode, stamp, problem, offset, length }: Entry): Reading {
    if (problem) return { mode, stamp, problem };
    if (offset + length > this.#written) this.#flush();
    const content = Buffer.allocUnsafe(length);
    readSync(this.#scratch, content, 0, length, offset);
    return { mode, stamp, content };
  }
}
