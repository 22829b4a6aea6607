/** The bytes of a session's file. docs/storage.md describes the format; change both together. */
import { crc32 } from "node:zlib";
import { applyPatchesInPlace, type Patch } from "../../protocol/patches.js";
import { messageOf, VibeError } from "../../support/errors.js";
import type { SessionHeader, StoredSession } from "../store.js";

const FORMAT = "vibe-sdk-session";
const VERSION = 1;
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const COMMA = 0x2c;
const CLOSING_BRACKET = 0x5d;

export function encodeHeader(session: SessionHeader): string {
  return `${JSON.stringify({ format: FORMAT, version: VERSION, session })}\n`;
}

/** Each checksum continues the one before, so that a lost or moved line shows as well as a changed one. */
export function encodeCommit(patches: readonly Patch[], previous: number): { line: Buffer; checksum: number } {
  // The text is encoded once, behind room for the longest checksum.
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

interface Decoded {
  session: StoredSession;
  checksum: number;
  /** The length of the sound part, up to the end of its last line's text. What follows is a newline or a torn write. */
  soundBytes: number;
}

export function decodeJournal(bytes: Buffer, path: string): Decoded {
  const endOfLine = (from: number): number => {
    const end = bytes.indexOf(NEWLINE, from);
    return end < 0 ? bytes.length : end;
  };
  let soundBytes = endOfLine(0);
  const session: StoredSession = { ...decodeHeader(bytes.toString("utf8", 0, soundBytes), path), history: [] };
  let checksum = 0;

  for (let number = 2, start = soundBytes + 1; start < bytes.length; number++, start = soundBytes + 1) {
    const end = endOfLine(start);
    const textEnd = bytes[end - 1] === RETURN ? end - 1 : end;
    if (textEnd > start) {
      const comma = bytes.indexOf(COMMA, start);
      const json = bytes.subarray(comma + 1, textEnd - 1);
      const next = crc32(json, checksum);
      if (bytes[textEnd - 1] !== CLOSING_BRACKET || bytes.toString("latin1", start, comma) !== `[${next}`) {
        // A kill leaves a last line without its newline; a power cut can leave one with holes of zeros.
        if (end === bytes.length || (end === bytes.length - 1 && bytes.includes(0, start))) break;
        throw damaged(path, `line ${number} does not match its checksum`);
      }
      try {
        applyPatchesInPlace(session, JSON.parse(json.toString()));
      } catch (cause) {
        throw damaged(path, `line ${number} does not apply (${messageOf(cause)})`, cause);
      }
      checksum = next;
    }
    soundBytes = end;
  }

  return { session, checksum, soundBytes };
}

function damaged(path: string, problem: string, cause?: unknown): VibeError {
  const remedy =
    "The file is unchanged. Restore a backup, or cut a copy off before the damage to keep what precedes it.";
  return new VibeError("store_damaged", `${path} is damaged: ${problem}. ${remedy}`, { cause });
}
