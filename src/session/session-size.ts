/**
 * Keeps a session small enough to be read back, from any store and over HTTP. A reader holds the record as one JSON
 * string, and JavaScript allows a string 512 MiB. The limit is half of that, so a full session can still end its turn.
 */
import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";

const MIB = 2 ** 20;
const MAX_SESSION_BYTES = 256 * MIB;
/** The limit for one prompt, result, answer or note. */
const MAX_PART_BYTES = 64 * MIB;
/** Several times what any model writes in one reply. */
export const MAX_REPLY_CHARS = 8 * MIB;
/** What it takes to answer an approval or to report a failure. Even a full session has room for that. */
const ALWAYS_FITS_BYTES = 16 * 1024;
/** JSON writes a control character as six bytes. */
const MOST_BYTES_PER_CHAR = 6;

/** Tracks a record's size. It keeps a cheap upper bound, and measures exactly only when that passes the limit. */
export class SessionSize {
  readonly #history: readonly HistoryEntry[];
  /** An upper bound on the record's bytes, not counting `#uncounted` and `#opened`. */
  #atMost = 0;
  /** Values written since the last check. They are measured at the next check, which a plain turn never makes. */
  readonly #uncounted: unknown[] = [];
  /** The entries that the session was opened with, until the first check counts them. */
  readonly #opened: HistoryEntry[];

  constructor(history: readonly HistoryEntry[]) {
    this.#history = history;
    this.#opened = history.slice();
  }

  /** Counts what is being written. */
  count(value: unknown): void {
    this.#uncounted.push(value);
  }

  /** Throws unless there is room for `value`, which `what` names. Use it for what starts new work, such as a prompt. */
  check(what: string, value: unknown): void {
    for (const entry of this.#opened.splice(0)) this.#atMost += boundOf(entry);
    this.#atMost += jsonBytes(this.#uncounted.splice(0), false);
    if (this.#atMost + checkPartSize(what, value) <= MAX_SESSION_BYTES) return;
    this.#atMost = jsonBytes(this.#history, true);
    if (this.#atMost + jsonBytes(value, true) > MAX_SESSION_BYTES) throw sessionFull(what);
  }

  /** As `check`, but a small value always fits. Use it for what ends work, such as a result or an answer. */
  checkUnlessSmall(what: string, value: unknown): void {
    if (jsonBytes(value, false) > ALWAYS_FITS_BYTES) this.check(what, value);
  }
}

/** Throws if `value` is too large for any session. Otherwise returns a bound on its bytes. */
export function checkPartSize(what: string, value: unknown): number {
  const bytes = bytesWithin(MAX_PART_BYTES, value);
  if (bytes <= MAX_PART_BYTES) return bytes;
  const problem = `${what} takes ${Math.ceil(bytes / MIB)} MiB as JSON, and the limit is ${MAX_PART_BYTES / MIB} MiB.`;
  throw new VibeError("invalid_input", `${problem} Give less, or the name of a file that holds it.`);
}

/** Throws unless a new session can start with this header and history. */
export function checkNewSessionSize(header: object, history: readonly HistoryEntry[] | undefined): void {
  checkPartSize("The session's header", header);
  if (history && bytesWithin(MAX_SESSION_BYTES, history) > MAX_SESSION_BYTES) throw sessionFull("This history");
}

function sessionFull(what: string): VibeError {
  const problem = `${what} would take the session past ${MAX_SESSION_BYTES / MIB} MiB, and was not stored.`;
  return new VibeError("session_full", `${problem} Start a new session, or rewind or fork to an earlier turn.`);
}

/** An upper bound on the bytes of `value`. If the cheap bound is over `limit`, this gives the exact size. */
function bytesWithin(limit: number, value: unknown): number {
  const atMost = jsonBytes(value, false);
  return atMost <= limit ? atMost : jsonBytes(value, true);
}

/** About how many characters `history` has as JSON. No text is read. */
export function roughChars(history: readonly HistoryEntry[]): number {
  return history.reduce((sum, entry) => sum + boundOf(entry), 0) / MOST_BYTES_PER_CHAR;
}

/** The exact sizes, and the upper bounds, of complete entries, which never change. */
const measured = new WeakMap<object, number>();
const bounds = new WeakMap<HistoryEntry, number>();

/** Cached, since a session that is reopened for each turn gets the same entry objects from its store each time. */
function boundOf(entry: HistoryEntry): number {
  let bytes = bounds.get(entry);
  if (bytes === undefined) {
    bytes = jsonBytes(entry, false);
    if (entry.generation_status === "complete") bounds.set(entry, bytes);
  }
  return bytes;
}

/** The UTF-8 bytes of `value` as JSON, or a few more. Without `readText`, each character counts as six bytes. */
function jsonBytes(value: unknown, readText: boolean): number {
  if (typeof value === "string") return stringBytes(value, readText);
  if (typeof value !== "object" || value === null) return readText ? String(value).length + 1 : 26;
  let bytes = 3;
  if (Array.isArray(value)) {
    for (const item of value) bytes += jsonBytes(item, readText);
    return bytes;
  }
  const isFinal = readText && (value as HistoryEntry).generation_status === "complete";
  const known = isFinal && measured.get(value);
  if (known) return known;
  for (const key in value) bytes += stringBytes(key, readText) + jsonBytes(value[key as keyof object], readText);
  if (isFinal) measured.set(value, bytes);
  return bytes;
}

function stringBytes(text: string, readText: boolean): number {
  return 3 + (readText ? textBytes(text) : text.length * MOST_BYTES_PER_CHAR);
}

/** Measures a piece at a time, since the whole text, once escaped, may be too long for a string. */
function textBytes(text: string): number {
  let bytes = 0;
  for (let at = 0; at < text.length; at += MIB) {
    const escaped = JSON.stringify(text.slice(at, at + MIB));
    bytes += (/[^ -~]/.test(escaped) ? new TextEncoder().encode(escaped) : escaped).length - 2;
  }
  return bytes;
}
