/** Lets a reader of a long session take its latest turns, and page back from there. */

import { opensTurn } from "../protocol/history.js";
import type { HistoryEntry } from "../protocol/record.js";
import { VibeError } from "../support/errors.js";

/** Which turns a reader wants, as `TURNS` and `FROM` describe. With neither, it wants the whole history. */
export type Wanted = { turns?: number | undefined; from?: number | undefined };

export const TURNS = {
  name: "turns",
  in: "query",
  description: "Give only so many of the latest turns.",
  schema: { type: "integer", minimum: 1 },
};

export const FROM = {
  name: "from",
  in: "query",
  description: "An earlier `history_start`. While a turn still opens there, it is kept in place of `turns`.",
  schema: { type: "integer", minimum: 0 },
};

export function wantedBy(request: Request): Wanted & { before: string | undefined } {
  const query = new URL(request.url).searchParams;
  const [turns, from] = [TURNS, FROM].map(({ name, schema: { minimum } }) => {
    const text = query.get(name);
    if (text === null) return undefined;
    if (/^\d+$/.test(text) && Number(text) >= minimum) return Number(text);
    throw new VibeError("invalid_input", `${name} must be a whole number, ${minimum} or more.`);
  });
  return { turns, from, before: query.get("before") ?? undefined };
}

/**
 * The wanted end of `history`, and where that starts if anything is left out. Imported entries go with the first turn.
 */
export function latestOf(history: HistoryEntry[], wanted: Wanted): { history: HistoryEntry[]; history_start?: number } {
  const start = startOf(history, wanted);
  return start > 0 ? { history: history.slice(start), history_start: start } : { history };
}

function startOf(history: readonly HistoryEntry[], { turns, from }: Wanted): number {
  if (from !== undefined && (from === 0 || opensTurn(history[from]))) return from;
  if (turns === undefined) return 0;
  let start = 0;
  for (let index = history.length - 1, found = 0; index >= 0; index--) {
    if (!opensTurn(history[index])) continue;
    if (++found > turns) return start;
    start = index;
  }
  return 0;
}
