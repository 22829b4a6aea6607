/** Patches that are not stored, such as streamed text, travel as notifications. */

import type { Patch } from "../../protocol/patches.js";
import type { HistoryEntry } from "../../protocol/record.js";
import { partsOf } from "./channels.js";

/** `offset` is where in its text an `append` begins, by which a reader knows that it has missed none. */
export type Delta = { patch: Patch; offset: number };

/** A notification costs far more than a token. */
const GATHER_MS = 40;
/** Readers go without a larger burst, and get its result once that is stored. */
const MAX_PARTS = 128;
/** A text goes out whole each time it has grown by this factor, so that a late reader catches up at a linear cost. */
const REPEAT_GROWTH = 1.25;
/** Beyond this, a repeat might not fit in a burst. */
const MAX_REPEAT_CHARS = 100_000;

/** Gathers a writer's deltas, and sends them after the entries that they extend are stored. */
export class DeltaSender {
  readonly #notify: (parts: string[]) => Promise<unknown>;
  /** By path, like `#texts`. */
  readonly #waiting = new Map<string, Delta>();
  readonly #texts = new Map<string, { text: string; repeatAt: number }>();
  #due = false;

  constructor(notify: (parts: string[]) => Promise<unknown>) {
    this.#notify = notify;
  }

  add(patch: Patch, commit: () => Promise<void>): void {
    this.#waiting.set(patch.path, patch.op === "append" ? this.#gather(patch) : { patch, offset: 0 });
    this.#schedule(commit);
  }

  /** Forgets the deltas that these stored patches supersede. */
  supersede(patches: readonly Patch[]): void {
    for (const byPath of [this.#waiting, this.#texts]) {
      for (const path of byPath.keys()) {
        if (patches.some((patch) => `${path}/`.startsWith(`${patch.path}/`))) byPath.delete(path);
      }
    }
  }

  #gather(patch: Patch & { op: "append" }): Delta {
    const { text: before, repeatAt } = this.#texts.get(patch.path) ?? { text: "", repeatAt: 0 };
    const text = before + patch.value;
    const repeat = text.length >= repeatAt && text.length <= MAX_REPEAT_CHARS;
    this.#texts.set(patch.path, { text, repeatAt: repeat ? text.length * REPEAT_GROWTH : repeatAt });
    if (repeat) return { patch: { ...patch, value: text }, offset: 0 };
    const earlier = this.#waiting.get(patch.path);
    if (earlier?.patch.op !== "append") return { patch, offset: before.length };
    return { patch: { ...patch, value: earlier.patch.value + patch.value }, offset: earlier.offset };
  }

  #schedule(commit: () => Promise<void>): void {
    if (this.#due || this.#waiting.size === 0) return;
    this.#due = true;
    setTimeout(async () => {
      // A failure is the next commit's to report.
      await this.#send(commit).catch(() => {});
      this.#due = false;
      this.#schedule(commit);
    }, GATHER_MS).unref();
  }

  async #send(commit: () => Promise<void>): Promise<void> {
    if (this.#waiting.size === 0) return;
    const parts = partsOf([...this.#waiting.values()]);
    this.#waiting.clear();
    if (parts.length > MAX_PARTS) return;
    await commit();
    await this.#notify(parts);
  }
}

/** What a delta adds to `history`: nothing unless its entry is still generating, with all the text that came before. */
export function newsIn(history: readonly HistoryEntry[], { patch, offset }: Delta): Patch[] {
  const at = (path: string): unknown =>
    path
      .split("/")
      .slice(2)
      .reduce<unknown>((value, key) => (value as Record<string, unknown> | undefined)?.[key], history);
  const entry = at(patch.path.slice(0, patch.path.lastIndexOf("/payload/"))) as HistoryEntry | undefined;
  const target = at(patch.path);
  if (entry?.generation_status !== "generating" || (target === undefined && patch.op !== "add")) return [];
  if (patch.op !== "append") return [patch];
  const known = (target as string).length - offset;
  return known >= 0 && known < patch.value.length ? [{ ...patch, value: patch.value.slice(known) }] : [];
}
