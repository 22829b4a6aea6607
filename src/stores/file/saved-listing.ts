/**
 * A copy of a large folder's last listing, which spares the next process the opening of every journal. It is only a
 * cache: an entry counts while its journal's time is unchanged, and a failure to read or write it is no error.
 */

import type { SessionSummary } from "../store.js";

const fs = process.getBuiltinModule("node:fs");
const { crc32 } = process.getBuiltinModule("node:zlib");

export const SAVED_LISTING = ".listing";

/** The checksum on the first line tells a whole file from a torn one, or from a mixture of two processes' writes. */
export async function loadListing(path: string): Promise<Map<string, SessionSummary>> {
  const bytes = await fs.promises.readFile(path).catch(() => Buffer.alloc(0));
  const json = bytes.subarray(bytes.indexOf("\n") + 1);
  const isWhole = json.length > 0 && bytes.toString("latin1", 0, 11).startsWith(`${crc32(json)}\n`);
  const summaries: SessionSummary[] = isWhole ? JSON.parse(json.toString()) : [];
  return new Map(summaries.map((summary) => [summary.id, summary]));
}

export async function saveListing(path: string, summaries: readonly SessionSummary[]): Promise<void> {
  try {
    const json = JSON.stringify(summaries);
    await fs.promises.writeFile(path, `${crc32(json)}\n${json}`, { mode: 0o600 });
  } catch {
    // The folder may be read-only, or the headers too large for one string.
  }
}

/** Call it when a session is gone, so that its inputs and metadata go too. */
export function dropListing(path: string): Promise<void> {
  return fs.promises.rm(path, { force: true }).catch(() => {});
}
