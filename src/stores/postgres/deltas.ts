/** Patches that are not stored, such as streamed text, travel as notifications. */

import type { Patch } from "../../protocol/patches.js";
import type { HistoryEntry } from "../../protocol/record.js";
import type { Audience, Destination } from "./audience.js";
import { partsOf } from "./channels.js";

/** `offset` is where in the text an `append` begins. It lets a reader tell whether it has missed an earlier one. */
export type Delta = { patch: Patch; offset: number };

/** A burst of more notifications than this is not sent. Readers get its result once that is stored. */
const MAX_PARTS = 128;
/** A text goes out whole each time it has grown by this factor, so that a late reader catches up at a linear cost. */
const REPEAT_GROWTH = 1.25;
/** A longer text is not sent whole again, since it might not fit in a burst. */
const MAX_REPEAT_CHARS = 100_000;

/** Gathers a writer's deltas. While somebody watches, it sends them, after the entries that they extend are stored. */
export class DeltaSender {
  /** Whether somebody watches, as the database last said. */
  isWatched = false;
  readonly #audience: Audience;
  readonly #to: Destination;
  /** By path, like `#texts`. */
  readonly #waiting = new Map<string, Delta>();
  readonly #texts = new Map<string, { text: string; repeatAt: number }>();
  #isSending = false;

  constructor(audience: Audience, to: Destination) {
    this.#audience = audience;
    this.#to = to;
  }

  add(patch: Patch, commit: () => Promise<void>): void {
    this.#waiting.set(patch.path, patch.op === "append" ? this.#gather(patch) : { patch, offset: 0 });
    if (!this.#isSending) void this.#sendAll(commit);
  }

  /** Drops what has not been sent. */
  clear(): void {
    this.#waiting.clear();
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

  /** With nobody watching, the deltas go on gathering, so that the first watcher gets all of the text so far. */
  async #sendAll(commit: () => Promise<void>): Promise<void> {
    this.#isSending = true;
    try {
      while (this.#waiting.size > 0) {
        if (this.isWatched) await this.#audience.gather();
        else if (await this.#audience.isWatched(this.#to.key)) this.isWatched = true;
        if (this.isWatched) await this.#send(commit);
      }
    } catch {
      // The next commit meets the same failure, and reports it.
    }
    this.#isSending = false;
  }

  async #send(commit: () => Promise<void>): Promise<void> {
    if (this.#waiting.size === 0) return;
    const parts = partsOf([...this.#waiting.values()]);
    this.#waiting.clear();
    if (parts.length > MAX_PARTS) return;
    await commit();
    this.isWatched = await this.#audience.send({ ...this.#to, parts });
  }
}

/**
 * The patches that a delta adds to `history`. There are none unless its entry is still generating, and has all the text
 * that comes before the delta.
 */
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
