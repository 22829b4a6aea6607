/** One page of what a search found. */
import { PAGE_CHARS } from "../../../../workspace/file-page.js";

/** The first of `lines` that fit in a result. */
export function fitting(lines: readonly string[]): string[] {
  let room = PAGE_CHARS;
  return lines.filter((line) => {
    room -= JSON.stringify(line).length + 1;
    return room >= 0;
  });
}

/** How a result says that there is more: `found` counts what the walk met. */
export function remainder(
  found: number,
  shownUpTo: number,
  isComplete: boolean,
): { was_truncated: boolean; next?: { offset: number }; note?: string } {
  if (!isComplete) return { was_truncated: true, note: "Too many to page through. Narrow the search." };
  if (shownUpTo >= found) return { was_truncated: false };
  return { was_truncated: true, next: { offset: shownUpTo }, note: `${found} in all.` };
}
