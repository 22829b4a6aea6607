import type { Patch, TaskEvent } from "../index.js";

type Listener = (event: TaskEvent) => void;
type Append = Extract<Patch, { op: "append" }>;

/**
 * Wraps a session's listener, so that the deltas of one text that arrive together reach it as one. Reading an event
 * costs far more than a token does. Text is held only until the running code yields, and nothing overtakes it.
 */
export function withJoinedDeltas(listener: Listener): Listener {
  let held: { event: TaskEvent; append: Append } | undefined;
  const release = (): void => {
    const event = held?.event;
    held = undefined;
    if (event) listener(event);
  };
  return (event) => {
    const [patch, another] = event.type === "history_update" ? event.payload.patches : [];
    if (event.type !== "history_update" || patch?.op !== "append" || another) {
      release();
      listener(event);
    } else if (patch.path === held?.append.path) held.append.value += patch.value;
    else {
      release();
      const append = { ...patch };
      held = { event: { ...event, payload: { ...event.payload, patches: [append] } }, append };
      queueMicrotask(release);
    }
  };
}
