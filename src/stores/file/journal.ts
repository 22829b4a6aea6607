/** Reads and writes a session's file. The comment of `fileStore` describes the format; change both together. */

import type { FileHandle } from "node:fs/promises";
import { applyPatches, applyPatchesInPlace, type Patch } from "../../protocol/patches.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { historyEndOf } from "../history-end.js";
import type { HistoryEnd, SessionHeader, SessionWriter, StoredSession } from "../store.js";
import type { FileLock } from "./file-lock.js";

// An `import` of node:fs would also load its streams, watchers and promises, which a new session does not need.
const fs = process.getBuiltinModule("node:fs");
const { dirname } = process.getBuiltinModule("node:path");
const { crc32 } = process.getBuiltinModule("node:zlib");

const FORMAT = "vibe-sdk-session";
const VERSION = 1;
const READ_BYTES = 2 ** 20;
/** How many bytes of a journal's end `readJournalEnd` reads at first, and at most. */
const END_BYTES = { least: 2 ** 16, most: 2 ** 25 };
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const COMMA = 0x2c;
const CLOSING_BRACKET = 0x5d;

export function encodeHeader(session: SessionHeader): string {
  return `${JSON.stringify({ format: FORMAT, version: VERSION, session })}\n`;
}

/** Each checksum continues the one before, so that a lost or moved line shows as well as a changed one. */
function encodeCommit(patches: readonly Patch[], previous: number): { line: Buffer; checksum: number } {
  // The line is encoded once, with the longest checksum as a placeholder, which the real one then overwrites.
  const bytes = Buffer.from(`[4294967295,${JSON.stringify(patches)}]\n`);
  const room = bytes.indexOf(COMMA);
  const checksum = crc32(bytes.subarray(room + 1, -2), previous);
  const start = `[${checksum}`;
  bytes.write(start, room - start.length, "latin1");
  return { line: bytes.subarray(room - start.length), checksum };
}

export function decodeHeader(line: string, path: string): SessionHeader {
  let header: { format?: string; version?: number; session?: SessionHeader } | null;
  try {
    header = JSON.parse(line.trim());
  } catch (cause) {
    throw damaged(path, "line 1 is not JSON", cause);
  }
  if (header?.format === FORMAT && Number(header.version) > VERSION) {
    const problem = `${path} has format version ${header.version}, and this release reads up to ${VERSION}.`;
    throw new VibeError("store_too_new", `${problem} Upgrade vibe-sdk.`);
  }
  if (header?.format !== FORMAT || !header.session) throw damaged(path, "line 1 is not a session's header");
  return header.session;
}

export interface Decoded {
  session: StoredSession;
  checksum: number;
  /** The length of the sound part, up to the end of its last line's text. What follows is a newline or a torn write. */
  soundBytes: number;
  fileBytes: number;
}

/**
 * Reads a line at a time, since rewinds can make a journal far larger than its session. Given an `earlier` reading of
 * the same file, it reads only what follows, and does not change `earlier`. Line numbers in errors then count from
 * there.
 */
export async function readJournal(path: string, earlier?: Decoded): Promise<Decoded> {
  const file = await fs.promises.open(path, "r");
  try {
    const { size } = await file.stat();
    let decoded = earlier && { ...earlier, fileBytes: size };
    const added: Patch[][] = [];
    const apply = (patches: Patch[]): unknown =>
      earlier ? added.push(patches) : applyPatchesInPlace((decoded as Decoded).session, patches);
    let number = 0;
    reading: for await (const lines of linesOf(file, earlier ? earlier.soundBytes + 1 : 0, size)) {
      for (const line of lines) {
        number++;
        if (decoded) {
          if (!applyLine(decoded, line, number, path, apply)) break reading;
        } else {
          const session = { ...decodeHeader(line.toString(), path), history: [] };
          decoded = { session, checksum: 0, soundBytes: line.length, fileBytes: size };
        }
      }
    }
    if (!decoded) throw damaged(path, "line 1 is not JSON");
    return { ...decoded, session: applyPatches(decoded.session, added.flat()) };
  } finally {
    await file.close();
  }
}

/** Reads twice as much of the file's end each time, until that has `turns` turns or would be over a quarter of it. */
export async function readJournalEnd(path: string, turns: number): Promise<HistoryEnd | undefined> {
  const { size } = fs.statSync(path);
  for (let bytes = END_BYTES.least; bytes <= Math.min(size / 4, END_BYTES.most); bytes *= 2) {
    const end = historyEndOf(await patchesAfter(path, size - bytes, size), turns);
    if (end) return end;
  }
  return undefined;
}

/**
 * The patches from about byte `from` on. The first line is skipped, since `from` may be in the middle of it. The second
 * only supplies the checksum that the third continues.
 */
async function patchesAfter(path: string, from: number, size: number): Promise<Patch[]> {
  const commits: Patch[][] = [];
  const place = { checksum: 0, soundBytes: from - 1, fileBytes: size };
  let number = 0;
  const file = await fs.promises.open(path, "r");
  try {
    for await (const lines of linesOf(file, from, size)) {
      for (const line of lines) {
        if (++number > 2) {
          if (!applyLine(place, line, number, path, (patches) => commits.push(patches))) return commits.flat();
        } else {
          place.checksum = Number.parseInt(line.toString("latin1", 1, 11), 10);
          place.soundBytes += 1 + line.length;
        }
      }
    }
    return commits.flat();
  } finally {
    await file.close();
  }
}

/**
 * The lines from byte `from` up to `size`, without their newlines, as many at a time as one read brings.
 * The next read overwrites them.
 */
async function* linesOf(file: FileHandle, from: number, size: number): AsyncGenerator<Buffer[]> {
  let unfinished: Buffer[] = [];
  const buffer = Buffer.allocUnsafe(Math.max(Math.min(size - from, READ_BYTES), 0));
  for (let position = from; position < size; ) {
    const { bytesRead } = await file.read(buffer, 0, Math.min(size - position, buffer.length), position);
    if (bytesRead === 0) break;
    position += bytesRead;
    const chunk = buffer.subarray(0, bytesRead);
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; start = end + 1, end = chunk.indexOf(NEWLINE, start)) {
      const rest = chunk.subarray(start, end);
      lines.push(unfinished.length > 0 ? Buffer.concat([...unfinished, rest]) : rest);
      unfinished = [];
    }
    if (start < chunk.length) unfinished.push(Buffer.from(chunk.subarray(start)));
    yield lines;
  }
  if (unfinished.length > 0) yield [Buffer.concat(unfinished)];
}

/** Returns false for a last line that was torn, and so never acknowledged. */
function applyLine(
  decoded: Omit<Decoded, "session">,
  line: Buffer,
  number: number,
  path: string,
  apply: (patches: Patch[]) => void,
): boolean {
  const end = decoded.soundBytes + 1 + line.length;
  const text = line.at(-1) === RETURN ? line.subarray(0, -1) : line;
  if (text.length > 0) {
    const comma = text.indexOf(COMMA);
    const json = text.subarray(comma + 1, -1);
    const checksum = crc32(json, decoded.checksum);
    if (text.at(-1) !== CLOSING_BRACKET || text.toString("latin1", 0, comma) !== `[${checksum}`) {
      // A kill leaves a last line without its newline; a power cut can leave one with holes of zeros.
      if (end === decoded.fileBytes || (end === decoded.fileBytes - 1 && line.includes(0))) return false;
      throw damaged(path, `line ${number} does not match its checksum`);
    }
    try {
      apply(JSON.parse(json.toString()));
    } catch (cause) {
      throw damaged(path, `line ${number} does not apply (${messageOf(cause)})`, cause);
    }
    decoded.checksum = checksum;
  }
  decoded.soundBytes = end;
  return true;
}

function damaged(path: string, problem: string, cause?: unknown): VibeError {
  const remedy =
    "The file is unchanged. Restore a backup, or cut a copy off before the damage to keep what precedes it.";
  return new VibeError("store_damaged", `${path} is damaged: ${problem}. ${remedy}`, { cause });
}

type OpenJournal = { path: string; held: FileLock; size: number; checksum: number; mark: string };

/**
 * Appends to a sound journal of `size` bytes. Each write reaches the disk before it returns. An empty file at `mark`
 * says that the session waits for an approver. After a crash, a mark may be there needlessly, but is never missing.
 */
export function journalWriter(
  session: StoredSession,
  { path, held, size, checksum, mark }: OpenJournal,
): SessionWriter {
  let descriptor: number | undefined = fs.openSync(path, "as");
  let torn = false;
  let isMarked = fs.existsSync(mark);

  const dropTornTail = (): void => {
    fs.truncateSync(path, size);
    torn = false;
  };

  return {
    session,
    async append(patches, waiting = false) {
      if (descriptor === undefined || !held.isHeld() || !fs.existsSync(path)) {
        throw new VibeError("session_locked", `This process no longer holds session ${session.id}. Open it again.`);
      }
      const commit = encodeCommit(patches, checksum);
      try {
        if (torn) dropTornTail();
        if (waiting && !isMarked) {
          fs.mkdirSync(dirname(mark), { recursive: true, mode: 0o700 });
          fs.writeFileSync(mark, "", { mode: 0o600, flush: true });
          isMarked = true;
        }
        await write(descriptor, commit.line);
      } catch (error) {
        torn = true;
        try {
          dropTornTail();
        } catch {
          // The next write, or the next opening, tries again.
        }
        throw failure(path, error);
      }
      size += commit.line.length;
      checksum = commit.checksum;
      if (isMarked && !waiting) await fs.promises.rm(mark).catch(() => {});
      isMarked = waiting;
    },
    async close() {
      if (descriptor === undefined) return;
      fs.closeSync(descriptor);
      descriptor = undefined;
      await held.release();
    },
  };
}

/** Writes all of `bytes`. The callback form costs far less than a file handle's. */
function write(descriptor: number, bytes: Buffer): Promise<void> {
  return new Promise((resolve, reject) => {
    fs.write(descriptor, bytes, 0, bytes.length, null, (error, written) => {
      if (error) reject(error);
      else resolve(written < bytes.length ? write(descriptor, bytes.subarray(written)) : undefined);
    });
  });
}

const MAKE_ROOM = "Free some space and resume; what was stored is whole.";
const REMEDIES: Record<string, string> = {
  ENOSPC: MAKE_ROOM,
  EDQUOT: MAKE_ROOM,
  EFBIG: MAKE_ROOM,
  ENAMETOOLONG: "Use a shorter id: each capital letter takes two characters in the file's name.",
};

export function failure(path: string, cause: unknown): VibeError {
  if (cause instanceof VibeError) return cause;
  const remedy = REMEDIES[(cause as NodeJS.ErrnoException).code ?? ""] ?? "Check the folder and its permissions.";
  return new VibeError("store_failed", `Cannot use ${path}: ${messageOf(cause)}. ${remedy}`, { cause });
}
