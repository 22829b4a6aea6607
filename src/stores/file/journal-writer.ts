import { messageOf, VibeError } from "../../support/errors.js";
import type { SessionWriter, StoredSession } from "../store.js";
import type { FileLock } from "./file-lock.js";
import { encodeCommit } from "./journal-format.js";

const fs = process.getBuiltinModule("node:fs");

type OpenJournal = { path: string; held: FileLock; size: number; checksum: number };

/** Appends to a sound journal of `size` bytes. Each write reaches the disk before it returns. */
export function journalWriter(session: StoredSession, { path, held, size, checksum }: OpenJournal): SessionWriter {
  let descriptor: number | undefined = fs.openSync(path, "as");
  let torn = false;

  const dropTornTail = (): void => {
    fs.truncateSync(path, size);
    torn = false;
  };

  return {
    session,
    async append(patches) {
      if (descriptor === undefined || !held.isHeld() || !fs.existsSync(path)) {
        throw new VibeError("session_locked", `This process no longer holds session ${session.id}. Open it again.`);
      }
      const commit = encodeCommit(patches, checksum);
      try {
        if (torn) dropTornTail();
        for (let done = 0; done < commit.line.length; ) done += await write(descriptor, commit.line, done);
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
    },
    async close() {
      if (descriptor === undefined) return;
      held.release();
      fs.closeSync(descriptor);
      descriptor = undefined;
    },
  };
}

/** The callback form costs far less than a file handle's. */
function write(descriptor: number, bytes: Buffer, from: number): Promise<number> {
  return new Promise((resolve, reject) => {
    fs.write(descriptor, bytes, from, bytes.length - from, null, (error, written) =>
      error ? reject(error) : resolve(written),
    );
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
