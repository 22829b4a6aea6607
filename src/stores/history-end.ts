/** Makes the end of a history from the end of its log. */

import { opensTurn } from "../protocol/history.js";
import { applyPatchesInPlace, type Patch } from "../protocol/patches.js";
import type { HistoryEntry, MessageAnnotations } from "../protocol/record.js";
import type { HistoryEnd } from "./store.js";

const ANNOTATED = /^\/history\/(\d+)\/annotations$/;

/**
 * The end of the history, from the first turn that is whole in `patches`. It may change the patches' values. Returns
 * undefined if that gives fewer than `turns` turns, or if a rewind reaches further back. Then try again with more
 * patches.
 */
export function historyEndOf(patches: readonly Patch[], turns: number): HistoryEnd | undefined {
  const first = firstEndedTurn(patches);
  if (!first) return undefined;
  const { start } = first;
  // The entries before `start` are holes, which no patch can be applied to.
  const state = { history: new Array<HistoryEntry>(start) };
  try {
    applyPatchesInPlace(state, patches.slice(first.patch));
  } catch {
    return undefined;
  }
  const history = state.history.slice(start);
  return opensTurn(history[0]) && history.filter(opensTurn).length >= turns ? { history, start } : undefined;
}

/**
 * The first turn that both opens and ends in `patches`: the index of its first patch, and its index in the history.
 * Entries are added at "-", so the second shows only in the later patch that writes the turn's outcome.
 */
function firstEndedTurn(patches: readonly Patch[]): { patch: number; start: number } | undefined {
  const openedBy = new Map<string | undefined, number>();
  for (const [place, patch] of patches.entries()) {
    if (patch.op !== "add") continue;
    const entry = patch.value as HistoryEntry;
    if (patch.path === "/history/-" && opensTurn(entry)) openedBy.set(entry.annotations.turn.id, place);
    const index = ANNOTATED.exec(patch.path)?.[1];
    const opening = index === undefined ? undefined : openedBy.get((patch.value as MessageAnnotations).turn?.id);
    if (opening !== undefined) return { patch: opening, start: Number(index) };
  }
  return undefined;
}
