/** A session's one turn, told in the task protocol. */
import type { TaskEvent } from "../protocol/events.js";
import { lastTurnIndex, openCallbacks, resultEvent } from "../protocol/history.js";
import type { Patch } from "../protocol/patches.js";
import type { HistoryEntry, TaskOutput, TextBlock, ThinkingBlock } from "../protocol/record.js";
import type { Json } from "../support/json.js";
import type { OpenSession } from "./open-session.js";

/** The caller's state. Its `earlier` entries stay as it sent them, and `prompt` is the one that the turn's replace. */
export type Task = { id: string; input: Json; earlier: HistoryEntry[]; prompt: HistoryEntry[] };

/**
 * Returns a function that gives the events since its last call, and nothing once the task is over.
 * A parked turn keeps its stream, and each callback is announced once.
 */
export function taskReader(session: OpenSession, { id, input, earlier, prompt }: Task): () => TaskEvent[] | undefined {
  const announced = new Set<string>();
  let sent = prompt;
  let over = false;

  return () => {
    if (over) return undefined;
    const { history, activity } = session.feed;
    const entries = history.slice(lastTurnIndex(history));
    const patches = [...changes("/history", sent, entries, earlier.length)];
    const events: TaskEvent[] =
      patches.length > 0 ? [{ type: "history_update", payload: { task_id: id, patches } }] : [];
    sent = entries;
    for (const payload of openCallbacks(entries)) {
      if (!announced.has(payload.id)) events.push({ type: "callback_call", payload });
      announced.add(payload.id);
    }

    const outcome = entries[0]?.annotations?.outcome as TaskOutput | undefined;
    over = session.closed || (!activity.running && (outcome ?? activity.error) !== undefined);
    if (!over) return events;
    const { message = "The server shut down.", code = "unavailable" } = activity.error ?? {};
    const output = outcome ?? { status: "failed", error: message, code };
    return [...events, resultEvent({ id, input, output, history: [...earlier, ...entries] })];
  };
}

/**
 * The patches from `before` to `after`, which share the entries that did not change. The record's own will not do:
 * the original skips, in silence, a patch that replaces the whole history or adds a field.
 */
function* changes(list: string, before: HistoryEntry[], after: HistoryEntry[], offset = 0): Generator<Patch> {
  for (let index = before.length - 1; index >= after.length; index--)
    yield { op: "remove", path: `${list}/${offset + index}` };
  for (const [index, entry] of after.entries()) {
    const old = before[index];
    if (old === entry) continue;
    const path = `${list}/${offset + index}`;
    if (!old) yield { op: "add", path: `${list}/-`, value: entry };
    else yield* growth(path, old, entry) ?? [{ op: "replace", path, value: entry }];
  }
}

/** The patches for an entry that is still generating, if it has only grown. */
function growth(path: string, old: HistoryEntry, entry: HistoryEntry): Patch[] | undefined {
  if (entry.generation_status === "complete" || old.annotations !== entry.annotations) return undefined;
  if (old.type === "task_result" && entry.type === "task_result" && old.payload.id === entry.payload.id) {
    const [was, { history, output }] = [old.payload.state, entry.payload.state];
    const patches = [...changes(`${path}/payload/state/history`, was.history, history)];
    return was.output === output
      ? patches
      : [...patches, { op: "replace", path: `${path}/payload/state/output`, value: output }];
  }
  if (old.type !== "message" || entry.type !== "message" || old.generation_status === "complete") return undefined;
  const [was, now] = [old, entry].map(({ payload }) => payload.content[0]) as [Streamed, Streamed];
  if (was.type !== now.type || !textIn(now).startsWith(textIn(was))) return undefined;
  return [
    { op: "append", path: `${path}/payload/content/0/${now.type}`, value: textIn(now).slice(textIn(was).length) },
  ];
}

type Streamed = TextBlock | ThinkingBlock;

function textIn(block: Streamed): string {
  return block.type === "text" ? block.text : block.thinking;
}
