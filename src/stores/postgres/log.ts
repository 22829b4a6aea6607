/** Reading a session's row and its patches. */

import { applyPatches, type Patch } from "../../protocol/patches.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { messageOf, VibeError } from "../../support/errors.js";
import { historyEndOf } from "../history-end.js";
import type { HistoryEnd, SessionHeader } from "../store.js";
import type { Database } from "./database.js";

/** What workers are doing with a session. A session that is not run by workers is always `idle`. */
export type WorkStatus = "idle" | "running" | "parked";

export interface Log {
  /** The row's key. Unlike the id, it is never used again after a deletion. */
  key: string;
  header: SessionHeader;
  agent: string | null;
  status: WorkStatus;
  failure: string | null;
  /** The patches after number `from`. The early pages of a long log are merged into one patch. */
  patches: Patch[];
  /** The number of the latest patch. */
  length: number;
  /** The size of the text that was read. */
  bytes: number;
}

type Row = Omit<Log, "header" | "patches" | "length" | "bytes"> & {
  header: string;
  up_to: number | null;
  patches: string | null;
  last: number | null;
};

/** Rewinds can make a log far larger than its session, so it is read this much at a time. */
const PAGE_BYTES = 32 * 2 ** 20;
const FEWEST_END_PATCHES = 32;

/** Reads a session as of one moment. */
export async function readLog(database: Database, id: string, from = 0): Promise<Log | undefined> {
  const { schema } = database;
  let earlier: Log | undefined;
  for (;;) {
    const at = earlier?.length ?? from;
    const rows = await database.query<Row>(
      `SELECT key, agent, status, failure, up_to, patches, last, CASE WHEN bytes_before IS NULL THEN header END AS header
       FROM (
         SELECT *, max(up_to) OVER () AS last, sum(octet_length(patches))
           OVER (ORDER BY up_to ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
         FROM ${schema}.sessions LEFT JOIN ${schema}.patches ON session = key AND up_to > $2 WHERE id = $1
       ) AS log WHERE coalesce(bytes_before, 0) < ${PAGE_BYTES} ORDER BY up_to`,
      [id, at],
    );
    const [first] = rows;
    if (!first || (earlier && earlier.key !== first.key)) return undefined;
    const [header, page] = orDamaged(id, () => [JSON.parse(first.header), patchesOf(rows, at)] as const);
    const bytes = rows.reduce((sum, row) => sum + (row.patches?.length ?? 0), earlier?.bytes ?? 0);
    const log = { ...first, header, bytes, patches: earlier?.patches.concat(page) ?? page, length: at + page.length };
    if (log.length >= (first.last ?? 0)) return log;
    if (from === 0) log.patches = [{ op: "replace", path: "/history", value: fold(id, [], log.patches) }];
    earlier = log;
  }
}

/** Reads twice as many of the latest patches each time, until they have `turns` turns or would be over a quarter of all. */
export async function readLogEnd(database: Database, id: string, turns: number): Promise<HistoryEnd | undefined> {
  const { schema } = database;
  const [row] = await database.query<{ last: number | null }>(
    `SELECT max(up_to) AS last FROM ${schema}.patches WHERE session = (SELECT key FROM ${schema}.sessions WHERE id = $1)`,
    [id],
  );
  const last = row?.last ?? 0;
  for (let count = FEWEST_END_PATCHES; count <= last / 4; count *= 2) {
    const end = historyEndOf((await readLog(database, id, last - count))?.patches ?? [], turns);
    if (end) return end;
  }
  return undefined;
}

/** `history` with `patches` applied. Throws `store_damaged` if they do not apply. */
export function fold(id: string, history: HistoryEntry[], patches: readonly Patch[]): HistoryEntry[] {
  return orDamaged(id, () => applyPatches({ history }, patches).history);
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

function orDamaged<T>(id: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    const problem = `Session ${id} is damaged (${messageOf(cause)}). Restore its rows from a backup, or delete it.`;
    throw new VibeError("store_damaged", problem, { cause });
  }
}
