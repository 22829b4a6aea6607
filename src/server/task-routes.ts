/** The task protocol of the Python Vibe SDK: one turn for each connection, with the history in the request. */

import type { TaskEvent } from "../protocol/events.js";
import type { HistoryEntry, Prompt, TaskOutput } from "../protocol/record.js";
import { CARD, OUTPUT } from "../session/server-wire.js";
import { VibeError } from "../support/errors.js";
import { fieldsOf, isObject, type Json } from "../support/json.js";
import { ANY, LIST, object, STRING } from "../support/json-schema.js";
import { eventResponse, frameOf, type TextSource } from "./event-stream.js";
import { HttpError } from "./failures.js";
import type { OpenSession } from "./open-session.js";
import { type Route, type RouteRequest, route } from "./route.js";
import { type Task, taskReader } from "./task-reader.js";

type Given = { id?: string; input?: Json; history?: HistoryEntry[] };
type Message = { type: string; payload?: { id?: string; state?: { output: TaskOutput } } };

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
    async handle({ sessions, access, params, caller, body }) {
      await sessions.use(access.addressOf(caller, params.id), (session) => {
        if (body.type === "callback_result") access.checkInputs(caller, session.inputs);
        return deliver(body, session);
      });
      return { ok: true };
    },
  }),
];

async function runTask(context: RouteRequest<Given>): Promise<Response> {
  const { sessions, access, caller, body, replacer, onError, request } = context;
  const task = taskOf(body);
  const prompt = promptOf(task);
  const id = crypto.randomUUID();

  function* framesOf(events: readonly TaskEvent[]): Generator<string> {
    for (const event of events) yield* frameOf(event, replacer);
  }

  async function start(session: OpenSession): Promise<Response> {
    const over = new AbortController();
    const end = (): void => over.abort();
    // A shutdown deletes it too, and may get there first.
    const failed = (error: unknown): unknown => sessions.draining || onError(error);
    over.signal.addEventListener("abort", () => session.closed || sessions.delete(session).catch(failed));
    request.signal.addEventListener("abort", end);
    try {
      request.signal.throwIfAborted();
      sessions.admitTurn();
      await session.backend.ask({ do: "send", prompt });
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
    return eventResponse(source, { "x-session-id": id });
  }

  const creation = { inputs: access.inputsFor(caller), history: task.earlier };
  return sessions.use(access.addressOf(caller, id, { task: true }), start, creation);
}

/** The original's sessions put the new message at the end of the history. A bare task has only its input. */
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

async function deliver({ type, payload }: Message, { backend }: OpenSession): Promise<unknown> {
  // Progress of a callback has no place in the record.
  if (type === "callback_state_update") return;
  if (type === "task_cancellation") return backend.ask({ do: "cancel" });
  const output = type === "callback_result" ? payload?.state?.output : undefined;
  if (!payload?.id || !output || output.status === "running")
    throw new HttpError(422, "invalid_input", "Send a task_cancellation, or a callback_result with a final state.");
  if (output.status === "completed")
    return backend.ask({ do: "answer", callbackId: payload.id, value: output.value ?? null });
  const error = (output.status === "failed" && output.error) || "The callback was not answered.";
  return backend.ask({ do: "reject", callbackId: payload.id, error });
}
