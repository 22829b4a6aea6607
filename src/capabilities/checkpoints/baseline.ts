/**
 * The files as they were when last looked at. Nobody knows what a command will change until it has, so all of them are
 * copied beforehand, into one scratch file. That has no name, so nothing else can open it and no crash leaves it behind.
 */
import { randomUUID } from "node:crypto";
import { closeSync, ftruncateSync, openSync, readSync, type Stats, unlinkSync, writevSync } from "node:fs";
import { join } from "node:path";
import { type Reading, read } from "./versions.js";

const MOST_SCRATCH_BYTES = 512 * 2 ** 20;
/** The coarsest file systems keep times to within this, so a file this new can change again without its time showing it. */
const CLOCK_STEP_MS = 2000;

export const KERNEL_TICK_MS = 10;
/** No file ever matches this, so restoring one that it stands for is a conflict. */
const MOVED_IN: Reading = { mode: 0, stamp: "moved in" };

/** The running call that a change is put down to. */
export interface Suspect {
  startedAt: number;
  report(before: Reading | undefined, after: Reading | undefined): void;
}

interface Entry extends Omit<Reading, "content"> {
  /** Of the file, when it was copied. NaN if that was too recent to be relied on. */
  changedAt: number;
  size: number;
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

  paths(): Iterable<string> {
    return this.#entries.keys();
  }

  /** Takes in the present state of `path`. If it differs, `call` is told of both states. */
  update(path: string, stats: Stats | undefined, call: Suspect | undefined): void {
    const known = this.#entries.get(path);
    if (known && stats && known.mode === stats.mode) {
      if (stats.isDirectory() || (known.changedAt === stats.ctimeMs && known.size === stats.size)) return;
    }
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
    const changedAt = Date.now() - stats.ctimeMs > CLOCK_STEP_MS ? stats.ctimeMs : Number.NaN;
    this.#entries.set(path, {
      mode: after.mode,
      stamp: after.stamp,
      size: stats.size,
      ino: stats.ino,
      changedAt,
      offset,
      length,
      problem,
    });
  }

  /** Starts afresh if most of the room is taken by old contents. Call it only while no tool is being watched. */
  reclaim(): void {
    if (this.#stale < MOST_SCRATCH_BYTES / 4) return;
    this.#entries.clear();
    this.#copied.clear();
    ftruncateSync(this.#scratch);
    [this.#end, this.#stale] = [0, 0];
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
    if (writevSync(this.#scratch, [content], offset) < content.length) throw new Error("the disk is full");
    this.#end += content.length;
    return { offset, length: content.length };
  }

  #readingOf({ mode, stamp, problem, offset, length }: Entry): Reading {
    if (problem) return { mode, stamp, problem };
    const content = Buffer.allocUnsafe(length);
    readSync(this.#scratch, content, 0, length, offset);
    return { mode, stamp, content };
  }
}
