import { SESSION_ID } from "../../session/options.js";
import { VibeError } from "../../support/errors.js";
import { RecentReads } from "../recent-reads.js";
import {
  checkFilter,
  type HistoryEnd,
  isListed,
  type ListFilter,
  type Mailbox,
  type SessionHeader,
  type SessionStore,
  type SessionSummary,
  type SessionWriter,
  type StoredSession,
} from "../store.js";
import { type FileLock, lock } from "./file-lock.js";
import {
  type Decoded,
  decodeHeader,
  encodeHeader,
  failure,
  journalWriter,
  readJournal,
  readJournalEnd,
} from "./journal.js";
import { dropListing, loadListing, SAVED_LISTING, saveListing } from "./saved-listing.js";

const fs = process.getBuiltinModule("node:fs");
const { basename, join, sep } = process.getBuiltinModule("node:path");

const SUFFIX = ".jsonl";
/** Holds an empty file for each session that waits for an approver, named as its journal is. */
const WAITING = ".waiting";
/** A listing uses the blocking calls, which cost far less, and lets other work run after this many files. */
const FILES_AT_A_TIME = 500;
const USUAL_HEADER = Buffer.alloc(1024);
const IF_THERE = { throwIfNoEntry: false };

/**
 * The work behind `fileStore`. It uses blocking calls to look up or change file names, since those cost less than a
 * trip to the thread pool.
 */
export class SessionFolder implements SessionStore {
  readonly #directory: string;
  /** From the last listing, so that only the files that have changed since are read. */
  #summaries = new Map<string, SessionSummary>();
  readonly #recent = new RecentReads<{ decoded: Decoded; stamp: string }>();
  /** The folder's flush that is queued but has not started. It waits for `#lastFlush`. */
  #nextFlush: Promise<void> | undefined;
  #lastFlush: Promise<unknown> = Promise.resolve();

  constructor(directory: string) {
    this.#directory = directory;
  }

  async open(header: SessionHeader): Promise<SessionWriter> {
    const path = this.#pathOf(header.id);
    const held = await this.#lock(header.id);
    try {
      const decoded = (await this.#reread(header.id, path)) ?? (await this.#create(path, header));
      const { session, checksum, soundBytes, fileBytes } = decoded;
      const size = soundBytes + 1;
      if (fileBytes > size) await fs.promises.truncate(path, size);
      if (fileBytes < size) await fs.promises.appendFile(path, "\n");
      // The file's name decides the id, so that a copy under another name is a session of its own.
      const opened = { ...session, id: header.id, history: session.history.slice() };
      const keeping = session.history.length > 0 ? this.#keepingOnRelease(held, header.id, decoded) : held;
      return journalWriter(opened, { path, held: keeping, size, checksum, mark: this.#markOf(path) });
    } catch (error) {
      await held.release();
      throw failure(path, error);
    }
  }

  async read(id: string): Promise<StoredSession | undefined> {
    if (!SESSION_ID.test(id)) return undefined;
    const path = this.#pathOf(id);
    const decoded = await readIfThere(path);
    return decoded && { ...decoded.session, id };
  }

  async readHeader(id: string): Promise<SessionHeader | undefined> {
    if (!SESSION_ID.test(id)) return undefined;
    const path = this.#pathOf(id);
    try {
      return fs.statSync(path, IF_THERE) && { ...decodeHeader(firstLine(path), path), id };
    } catch (error) {
      return ifMissing(path)(error as NodeJS.ErrnoException);
    }
  }

  async readEnd(id: string, turns: number): Promise<HistoryEnd | undefined> {
    if (!SESSION_ID.test(id)) return undefined;
    const path = this.#pathOf(id);
    // If anything is wrong with the file, the caller goes on to read it all, which reports the fault.
    return readJournalEnd(path, turns).catch(() => undefined);
  }

  /** The order comes from the files' times, so a file is opened only if the list gets as far as it. */
  async list(only: ListFilter = {}): Promise<SessionSummary[]> {
    checkFilter(only);
    const files = await this.#latestFirst(only.waiting ? WAITING : "");
    const isWhole = !only.waiting && only.limit === undefined;
    const saved = join(this.#directory, SAVED_LISTING);
    const known = isWhole && this.#summaries.size === 0 ? await loadListing(saved) : this.#summaries;
    if (isWhole) this.#summaries = new Map();
    const listed: SessionSummary[] = [];
    let [count, opened, stillThere] = [0, 0, 0];
    for (const { id, path, updatedAt } of files) {
      if (listed.length >= (only.limit ?? Number.POSITIVE_INFINITY)) break;
      if (++count % FILES_AT_A_TIME === 0) await nextTask();
      const earlier = known.get(id);
      const summary = earlier?.updated_at === updatedAt ? earlier : summarize(id, path, updatedAt);
      if (earlier) stillThere++;
      if (summary !== earlier) opened++;
      if (summary) this.#summaries.set(id, summary);
      if (summary && isListed(summary, only)) listed.push(summary);
    }
    if (isWhole && opened >= FILES_AT_A_TIME) await saveListing(saved, [...this.#summaries.values()]);
    else if (isWhole && stillThere < known.size) await dropListing(saved);
    return listed;
  }

  /**
   * The journals, most recently written first. With a `subfolder`, only those that have a file of the same name in it.
   */
  async #latestFirst(subfolder: string): Promise<{ id: string; path: string; updatedAt: number }[]> {
    const names = (await fs.promises.readdir(join(this.#directory, subfolder)).catch(ifMissing(this.#directory))) ?? [];
    const files = [];
    for (const name of names) {
      const id = name.slice(0, -SUFFIX.length).replace(/\+([a-z])/g, unescaped);
      if (!name.endsWith(SUFFIX) || !SESSION_ID.test(id)) continue;
      // `join` would cost a third as much as the system call.
      const path = this.#directory + sep + name;
      const stats = fs.statSync(path, IF_THERE);
      if (!stats?.isFile()) continue;
      files.push({ id, path, updatedAt: stats.mtimeMs });
      if (files.length % FILES_AT_A_TIME === 0) await nextTask();
    }
    return files.sort((a, b) => b.updatedAt - a.updatedAt);
  }

  async delete(id: string): Promise<boolean> {
    if (!SESSION_ID.test(id)) return false;
    const path = this.#pathOf(id);
    const held = await this.#lock(id);
    this.#recent.take(id);
    // A new session with this id may get the same file time.
    this.#summaries.delete(id);
    try {
      const wasThere = await fs.promises.rm(path).then(() => true, ifMissing(path));
      await fs.promises.rm(this.#markOf(path), { force: true });
      await dropListing(join(this.#directory, SAVED_LISTING));
      return wasThere ?? false;
    } finally {
      await held.release();
    }
  }

  async connect(address: string, hear: (message: unknown) => void): Promise<Mailbox> {
    const { openMailbox } = await import("./mailbox.js");
    return fs.promises
      .mkdir(this.#directory, { recursive: true, mode: 0o700 })
      .then(() => openMailbox(join(this.#directory, ".replicas"), address, hear))
      .catch((error: unknown) => Promise.reject(failure(this.#directory, error)));
  }

  /** Reads only the lines that this process added, if nothing has touched the file since it closed it. */
  async #reread(id: string, path: string): Promise<Decoded | undefined> {
    const recent = this.#recent.take(id);
    if (recent && recent.stamp === stampOf(path)) {
      const decoded = await readJournal(path, recent.decoded).catch(() => undefined);
      if (decoded && decoded.soundBytes + 1 === decoded.fileBytes) return decoded;
    }
    return readIfThere(path);
  }

  /**
   * Wraps the lock so that releasing it remembers what was read, with the file's stamp at that moment, for `#reread`.
   */
  #keepingOnRelease(held: FileLock, id: string, decoded: Decoded): FileLock {
    const release = (): Promise<void> => {
      const stamp = stampOf(this.#pathOf(id));
      if (stamp) this.#recent.keep(id, { decoded, stamp }, decoded.soundBytes);
      return held.release();
    };
    return { isHeld: held.isHeld, release };
  }

  #markOf(path: string): string {
    return join(this.#directory, WAITING, basename(path));
  }

  /** Capitals are escaped, since many file systems ignore case. */
  #pathOf(id: string): string {
    return join(this.#directory, id.replace(/[A-Z]/g, (letter) => `+${letter.toLowerCase()}`) + SUFFIX);
  }

  async #lock(id: string): Promise<FileLock> {
    let held: FileLock | number;
    try {
      fs.mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      held = await lock(`${this.#pathOf(id)}.lock`);
    } catch (error) {
      throw failure(this.#directory, error);
    }
    if (typeof held !== "number") return held;
    const where = held === process.pid ? "this process" : `process ${held}`;
    throw new VibeError("session_locked", `Session ${id} is already open in ${where}. Close it there first.`);
  }

  /** The file appears whole or not at all. */
  async #create(path: string, header: SessionHeader): Promise<Decoded> {
    const bytes = Buffer.from(encodeHeader(header));
    await flush(`${path}.new`, bytes);
    fs.renameSync(`${path}.new`, path);
    if (process.platform !== "win32") await this.#flushNames();
    const session = { ...decodeHeader(bytes.toString(), path), history: [] };
    return { session, checksum: 0, soundBytes: bytes.length - 1, fileBytes: bytes.length };
  }

  /** Makes the folder's names durable. Sessions that are created while one flush runs share the next. */
  #flushNames(): Promise<void> {
    this.#nextFlush ??= this.#lastFlush.then(async () => {
      this.#nextFlush = undefined;
      await flush(this.#directory);
    });
    this.#lastFlush = this.#nextFlush.catch(() => {});
    return this.#nextFlush;
  }
}

/** Makes a file or a folder durable. With `content`, it first creates the file. */
async function flush(path: string, content?: Buffer): Promise<void> {
  const descriptor = fs.openSync(path, content ? "w" : "r", 0o600);
  try {
    if (content) fs.writeFileSync(descriptor, content);
    await new Promise<void>((resolve, reject) => fs.fsync(descriptor, (error) => (error ? reject(error) : resolve())));
  } finally {
    fs.closeSync(descriptor);
  }
}

function nextTask(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

function unescaped(_: string, letter: string): string {
  return letter.toUpperCase();
}

/** A text that changes whenever the file is written or replaced. Undefined if the file cannot be looked at. */
function stampOf(path: string): string | undefined {
  try {
    const { ino, size, ctimeMs } = fs.statSync(path);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return undefined;
  }
}

function summarize(id: string, path: string, updated_at: number): SessionSummary | undefined {
  try {
    const { created_at, inputs, metadata } = decodeHeader(firstLine(path), path);
    return { id, created_at, inputs, metadata, updated_at };
  } catch (error) {
    if (!(error instanceof VibeError)) return ifMissing(path)(error as NodeJS.ErrnoException);
    // A damaged file is still listed: opening it says what is wrong.
    return { id, created_at: updated_at, inputs: {}, metadata: {}, updated_at };
  }
}

/** A file handle and its line reader would cost ten times as much, for each session that is listed. */
function firstLine(path: string): string {
  const descriptor = fs.openSync(path, "r");
  try {
    for (let buffer = USUAL_HEADER; ; buffer = Buffer.allocUnsafe(8 * buffer.length)) {
      const length = fs.readSync(descriptor, buffer, 0, buffer.length, 0);
      const end = buffer.indexOf(0x0a);
      if (end >= 0 && end < length) return buffer.toString("utf8", 0, end);
      if (length < buffer.length) return buffer.toString("utf8", 0, length);
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

async function readIfThere(path: string): Promise<Decoded | undefined> {
  try {
    // Most sessions that are opened are new, and failing to open their file costs ten times as much as this look.
    return fs.statSync(path, IF_THERE) && (await readJournal(path));
  } catch (error) {
    return ifMissing(path)(error as NodeJS.ErrnoException);
  }
}

/** An error handler that turns a missing file into undefined, and any other error into `store_failed`. */
function ifMissing(path: string): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (error.code !== "ENOENT") throw failure(path, error);
  };
}
