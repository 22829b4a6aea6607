/** Reading a session's row and its patches. */

import { applyPatches, type Patch } from "../../protocol/patches.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { messageOf, VibeError } from "../../support/errors.js";
import type { SessionHeader } from "../store.js";
import type { Database } from "./database.js";

/** What workers are doing with a session. One that no worker runs stays `idle`. */
export type WorkStatus = "idle" | "running" | "parked";

export interface Log {
  /** Unlike the id, it is not used again after a deletion. */
  key: string;
  header: SessionHeader;
  agent: string | null;
  status: WorkStatus;
  failure: string | null;
  /** Those after the first `from`. */
  patches: Patch[];
}

type Row = Omit<Log, "header" | "patches"> & { header: string; up_to: number | null; patches: string | null };

/** Reads a session as of one moment. */
export async function readLog(database: Database, id: string, from = 0): Promise<Log | undefined> {
  const { schema } = database;
  const rows = await database.query<Row>(
    `SELECT key, agent, status, failure, up_to, patches,
       CASE WHEN row_number() OVER (ORDER BY up_to) = 1 THEN header END AS header
     FROM ${schema}.sessions LEFT JOIN ${schema}.patches ON session = key AND up_to > $2
     WHERE id = $1 ORDER BY up_to`,
    [id, from],
  );
  const [first] = rows;
  return first && intact(id, () => ({ ...first, header: JSON.parse(first.header), patches: patchesOf(rows, from) }));
}

export function fold(id: string, history: HistoryEntry[], patches: readonly Patch[]): HistoryEntry[] {
  return intact(id, () => applyPatches({ history }, patches).history);
}

/** A row holds the patches up to number `up_to`. Rows overlap when a write that seemed to fail was offered again. */
function patchesOf(rows: readonly Row[], from: number): Patch[] {
  const all: Patch[] = [];
  for (const { up_to, patches } of rows) {
    if (up_to === null) continue;
    const batch: Patch[] = JSON.parse(patches as string);
    const fresh = up_to - from - all.length;
    if (fresh > batch.length) throw new Error(`patches before number ${up_to} are missing`);
    for (const patch of batch.slice(-fresh)) all.push(patch);
  }
  return all;
}

function intact<T>(id: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    const problem = `Session ${id} is damaged (${messageOf(cause)}). Restore its rows from a backup, or delete it.`;
    throw new VibeError("store_damaged", problem, { cause });
  }
}
