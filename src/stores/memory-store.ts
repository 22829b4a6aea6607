import { sessionClosed } from "../protocol/errors.js";
import { isUnfinished } from "../protocol/history.js";
import { applyPatches, type Patch } from "../protocol/patches.js";
import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions } from "../support/options.js";
import type { SessionHeader, SessionStore, StoredSession } from "./store.js";

/** `patches` are those that have yet to be applied to `history`. */
type Kept = { header: SessionHeader; history: HistoryEntry[]; patches: Patch[]; updatedAt: number; waiting?: boolean };

/** How many ids of forgotten sessions are remembered: about 10 MB. */
const MOST_FORGOTTEN = 100_000;

function ownerOf(kept: Kept | undefined): string | undefined {
  const owner = kept?.header.metadata?.owner;
  return typeof owner === "string" ? owner : undefined;
}

function load(kept: Kept): StoredSession {
  kept.history = applyPatches({ history: kept.history }, kept.patches).history;
  kept.patches = [];
  return { ...kept.header, history: kept.history.slice() };
}

/**
 * Keeps sessions in this process. Past `maxSessions` closed ones, it forgets the oldest of whichever `metadata.owner`
 * has the most, so that one caller of a server cannot push out another's. It never forgets an unfinished turn.
 * Opening a forgotten session is refused, since it would start again empty.
 */
export function memoryStore(options: { maxSessions?: number | undefined } = {}): SessionStore {
  checkOptions("memoryStore()", options, { maxSessions: is.AMOUNT });
  const { maxSessions = 1000 } = options;
  const sessions = new Map<string, Kept>();
  const claimed = new Set<string>();
  /** By owner, the ids of the closed sessions, oldest first. */
  const forgettable = new Map<unknown, Set<string>>();
  let forgettableCount = 0;
  const forgotten = new Set<string>();

  const refuseIfClaimed = (id: string): void => {
    if (claimed.has(id)) throw new VibeError("session_locked", `Session ${id} is already open. Close it there first.`);
  };
  const spare = (id: string): void => {
    const owner = ownerOf(sessions.get(id));
    const owned = forgettable.get(owner);
    if (owned?.delete(id)) forgettableCount--;
    if (owned?.size === 0) forgettable.delete(owner);
  };
  const markClosed = (kept: Kept): void => {
    const owner = ownerOf(kept);
    forgettable.set(owner, (forgettable.get(owner) ?? new Set()).add(kept.header.id));
    if (++forgettableCount > maxSessions) forgetOne();
  };
  const forgetOne = (): void => {
    const [id = ""] = [...forgettable.values()].reduce((most, owned) => (owned.size > most.size ? owned : most));
    const { history } = load(sessions.get(id) as Kept);
    spare(id);
    if (isUnfinished(history)) return;
    sessions.delete(id);
    if (history.length > 0) forgotten.add(id);
    if (forgotten.size > MOST_FORGOTTEN) forgotten.delete(forgotten.values().next().value as string);
  };

  return {
    async open(header) {
      const { id } = header;
      refuseIfClaimed(id);
      if (forgotten.has(id)) {
        const remedy = `Use a store such as fileStore("sessions"), raise maxSessions, or delete it to start again.`;
        throw new VibeError("not_found", `Session ${id} is gone: memory keeps the last ${maxSessions}. ${remedy}`);
      }
      const kept = sessions.get(id) ?? { header, history: [], patches: [], updatedAt: header.created_at };
      sessions.delete(id);
      sessions.set(id, kept);
      claimed.add(id);
      spare(id);
      let open = true;
      return {
        session: load(kept),
        append(patches, waiting = false) {
          if (!open) throw sessionClosed(id, "Open it again to write.");
          for (const patch of patches) kept.patches.push(patch);
          // What a rewind drops must not live on in the patches.
          if (patches.at(-1)?.op === "remove") load(kept);
          kept.updatedAt = Date.now();
          kept.waiting = waiting;
        },
        async close() {
          if (!open) return;
          open = false;
          claimed.delete(id);
          markClosed(kept);
        },
      };
    },
    async read(id) {
      const kept = sessions.get(id);
      return kept && load(kept);
    },
    async list({ waiting } = {}) {
      const summaries = [...sessions.values()]
        .filter((kept) => !waiting || kept.waiting)
        .map((kept) => ({ ...kept.header, updated_at: kept.updatedAt }));
      return summaries.reverse().sort((a, b) => b.updated_at - a.updated_at);
    },
    async delete(id) {
      refuseIfClaimed(id);
      spare(id);
      forgotten.delete(id);
      return sessions.delete(id);
    },
  };
}
