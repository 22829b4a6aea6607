/** The task protocol of the Python Vibe SDK: one turn for each connection, with the history in the request. */

import type { TaskEvent } from "../protocol/events.js";
import { lastTurnIndex, openCallbacks, openingAt, resultEvent, withoutDrafts } from "../protocol/history.js";
import type { Patch } from "../protocol/patches.js";
import type { HistoryEntry, Prompt, TaskOutput, TextBlock, ThinkingBlock } from "../protocol/record.js";
import type { Answerer } from "../protocol/session.js";
import { CARD, OUTPUT } from "../session/server-wire.js";
import { VibeError } from "../support/errors.js";
import { fieldsOf, isObject, type Json } from "../support/json.js";
import { ANY, LIST, object, STRING } from "../support/json-schema.js";
import { hashedId } from "./access.js";
import { frameOf, type TextSource } from "./event-stream.js";
import { HttpError } from "./failures.js";
import { type Route, type RouteRequest, route } from "./route.js";
import type { ServedSession } from "./served-session.js";
import { KEY } from "./session-routes.js";

type Given = { id?: string; input?: Json; history?: HistoryEntry[] };
type Message = { type: string; payload?: { id?: string; state?: { output: TaskOutput } } };

const ALREADY_RUN =
  "A run with this Idempotency-Key has started already, and /run keeps no result. Use a new key to run it again, or " +
  "/sessions for a turn that outlasts its connection.";

export const TASK_ROUTES: Route[] = [
  route({
    name: "definition",
    method: "get",
    path: "/definition",
    summary: "Describe the agent",
    reply: CARD,
    async handle({ backend, caller }) {
      // The inputs that `authenticate` sets are not the caller's to give.
      const { session_inputs, ...card } = await backend.card();
      const asked = Object.entries(fieldsOf(session_inputs?.properties)).filter(
        ([name]) => caller.inputs?.[name] === undefined,
      );
      if (caller.approverRoles?.length) card.caller_roles = [...caller.approverRoles];
      if (caller.roles?.length) card.caller_approves_own = true;
      if (asked.length === 0) return card;
      return {
        ...card,
        session_inputs: object(Object.fromEntries(asked.map(([name, schema]) => [name, fieldsOf(schema)]))),
      };
    },
  }),
  route<Given>({
    name: "runTask",
    method: "post",
    path: "/run",
    summary: "Run one turn from a task state. Disconnecting cancels it, and nothing is kept",
    parameters: [KEY],
    body: object({}, { id: STRING, input: ANY, history: LIST }),
    reply: "`history_update` and `callback_call` events, and then `task_result`. `x-session-id` names the run.",
    handle: runTask,
  }),
  route<Message>({
    name: "sendToTask",
    method: "post",
    path: "/send/:id",
    summary: "Send a `callback_result` or `task_cancellation` to a run",
    body: object({ type: STRING }, { payload: object({}, { id: STRING, state: object({ output: OUTPUT }) }) }),
    reply: object({ ok: { const: true } }),
    async handle({ sessions, access, params, caller, body, request }) {
      await sessions.use(access.addressOf(caller, params.id), (session) => {
        if (body.type === "callback_result") {
          access.checkInputs(caller, session.inputs);
          sessions.admitText(session, body);
        }
        return deliver(body, session, access.answererOf(caller), request);
      });
      return { ok: true };
    },
  }),
];

async function runTask(context: RouteRequest<Given>): Promise<Response> {
  const { sessions, requests, access, caller, body, replacer, onError, request, key, runKeys } = context;
  const task = taskOf(body);
  const prompt = promptOf(task);
  const id = crypto.randomUUID();
  const runKey = key && hashedId([caller.id, key]);

  function* framesOf(events: readonly TaskEvent[]): Generator<string> {
    for (const event of events) yield* frameOf(event, replacer);
  }

  async function start(session: ServedSession): Promise<Response> {
    const over = new AbortController();
    const end = (): void => over.abort();
    // A shutdown deletes the session too, and may get there first.
    const failed = (error: unknown): unknown => sessions.draining || onError(error);
    over.signal.addEventListener("abort", () => session.closed || sessions.delete(session).catch(failed));
    request.signal.addEventListener("abort", end);
    try {
      request.signal.throwIfAborted();
      sessions.admitTurn();
      sessions.admitText(session, { prompt });
      if (runKey && runKeys.has(runKey)) throw new HttpError(409, "invalid_input", ALREADY_RUN);
      if (runKey) runKeys.set(runKey, true);
      await session.backend.ask({ do: "send", prompt }, request).catch((error: unknown) => {
        if (runKey) runKeys.delete(runKey);
        throw error;
      });
    } catch (error) {
      end();
      throw error;
    }
    session.feed.flush();
    const nextEvents = taskReader(session, task);
    const source: TextSource = {
      start(wake) {
        const leave = session.follow(wake);
        return () => {
          leave();
          end();
        };
      },
      read() {
        const events = nextEvents();
        return events && framesOf(events);
      },
    };
    // No unread text is counted for the stream, since its session stays open as long and counts towards the same limit.
    return requests.events(caller.id, source, () => 0, { "x-session-id": id });
  }

  const creation = { inputs: access.inputsFor(caller), history: task.earlier };
  return sessions.use(access.addressOf(caller, id, { task: true }), start, creation);
}

/** The Python SDK's sessions put the new message at the end of the history. A bare task has only its input. */
function taskOf({ id, input = null, history = [] }: Given): Task {
  const last = history.at(-1);
  const endsWithPrompt = last?.type === "message" && last.payload?.role === "user" && !last.annotations?.turn;
  const earlier = endsWithPrompt ? history.slice(0, -1) : history;
  return { id: id || crypto.randomUUID(), input, earlier, prompt: history.slice(earlier.length) };
}

function promptOf({ input, prompt: [message] }: Task): Prompt {
  if (message?.type === "message") return (message.payload.content as Prompt | undefined) ?? "";
  if (input === null) throw new VibeError("invalid_input", 'The task has no input. Send { "input": "your prompt" }.');
  const isBlock = (item: Json): boolean =>
    isObject(item) && ["text", "image", "document"].includes(item.type as string);
  const isPrompt = typeof input === "string" || (Array.isArray(input) && input.every(isBlock));
  return isPrompt ? (input as Prompt) : JSON.stringify(input);
}

async function deliver(
  { type, payload }: Message,
  { backend }: ServedSession,
  by: Answerer | undefined,
  request: Request,
): Promise<unknown> {
  // Progress of a callback has no place in the record.
  if (type === "callback_state_update") return;
  if (type === "task_cancellation") return backend.ask({ do: "cancel" });
  const output = type === "callback_result" ? payload?.state?.output : undefined;
  if (!payload?.id || !output || output.status === "running")
    throw new HttpError(422, "invalid_input", "Send a task_cancellation, or a callback_result with a final state.");
  if (output.status === "completed")
    return backend.ask({ do: "answer", callbackId: payload.id, value: output.value ?? null, by }, request);
  const error = (output.status === "failed" && output.error) || "The callback was not answered.";
  return backend.ask({ do: "reject", callbackId: payload.id, error, by }, request);
}

/**
 * The state that the caller sent. `earlier` is its history before this turn, which is sent back unchanged. `prompt` is
 * its last message, if that opens the turn: the turn's own entries take its place.
 */
type Task = { id: string; input: Json; earlier: HistoryEntry[]; prompt: HistoryEntry[] };

/**
 * Returns a function that gives the events since its last call, and nothing once the task is over.
 * A parked turn keeps its stream, and each callback is announced once.
 */
function taskReader(session: ServedSession, { id, input, earlier, prompt }: Task): () => TaskEvent[] | undefined {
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

    const outcome = openingAt(entries, 0)?.annotations.outcome;
    over = session.closed || (!activity.running && (outcome ?? activity.error) !== undefined);
    if (!over) return events;
    const { message = "The server shut down.", code = "unavailable" } = activity.error ?? {};
    const output = outcome ?? { status: "failed", error: message, code };
    return [...events, resultEvent({ id, input, output, history: [...earlier, ...entries] })];
  };
}

/**
 * The patches from `before` to `after`, which share the entries that did not change. The record's own patches cannot be
 * sent: the Python SDK silently skips a patch that replaces the whole history or adds a field.
 */
function* changes(list: string, before: HistoryEntry[], after: HistoryEntry[], offset = 0): Generator<Patch> {
  for (let index = before.length - 1; index >= after.length; index--)
    yield { op: "remove", path: `${list}/${offset + index}` };
  for (const [index, entry] of after.entries()) {
    const old = before[index];
    if (old === entry) continue;
    const path = `${list}/${offset + index}`;
    if (!old) yield { op: "add", path: `${list}/-`, value: withoutDrafts(entry) };
    else yield* growth(path, old, entry) ?? [{ op: "replace", path, value: withoutDrafts(entry) }];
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
  const value = textIn(now).slice(textIn(was).length);
  return value ? [{ op: "append", path: `${path}/payload/content/0/${now.type}`, value }] : [];
}

type Streamed = TextBlock | ThinkingBlock;

function textIn(block: Streamed): string {
  return block.type === "text" ? block.text : block.thinking;
}
