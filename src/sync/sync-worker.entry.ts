/** Holds ordinary sessions, and carries out what the blocked thread asks of them. */

import { workerData } from "node:worker_threads";
import type { Agent } from "../agent/agent.js";
import type { Session } from "../agent/session.js";
import type { HistoryEntry } from "../protocol/record.js";
import { invalidConfig } from "../support/options.js";
import {
  type Call,
  flatten,
  type HandlerName,
  type HistoryChange,
  mapHistories,
  type Opened,
  type Reply,
  type Request,
  type WorkerData,
} from "./messages.js";

/** `sent` is the history as it was last sent to the blocked thread. */
type Held = { session: Session; sent: HistoryEntry[]; events?: AsyncIterator<unknown> };

const { module, port, posted } = workerData as WorkerData;
const sessions = new Map<number, Held>();
const questions = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
/** By session, the text that has yet to be posted. Deltas that arrive in the same tick go in one message. */
const deltas = new Map<number, string[]>();
let lastNumber = 0;

function post(reply?: Reply): void {
  for (const [session, values] of deltas) port.postMessage({ session, handler: "onText", values } satisfies Reply);
  deltas.clear();
  if (reply) port.postMessage(reply);
  Atomics.add(posted, 0, 1);
  Atomics.notify(posted, 0);
}

// The blocked thread gets no `error` or `exit` event from the worker. Without these, it would wait for ever.
process.on("uncaughtExceptionMonitor", (error) => post({ error: flatten(error), fatal: true }));
process.on("exit", () =>
  post({ error: { code: "session_closed", message: "The session's thread has ended." }, fatal: true }),
);

async function loadAgent(): Promise<Agent> {
  const exports: { default?: Agent; agent?: Agent } = await import(module);
  const agent = exports.default ?? exports.agent;
  if (typeof agent?.session === "function") return agent;
  throw invalidConfig(`${module} must export an Agent, as its default or as "agent".`);
}

function hold(session: Session): Opened {
  sessions.set(++lastNumber, { session, sent: [] });
  return { session: lastNumber, id: session.id };
}

/** Stands in for a handler of the blocked thread, and passes each call on to it. */
function relay(session: number, handler: HandlerName): (argument: never) => unknown {
  if (handler === "onDiscard" || handler === "onPartial") return (value) => post({ session, handler, values: [value] });
  if (handler === "onText") {
    return (delta: string) => {
      if (deltas.size === 0) queueMicrotask(post);
      if (!deltas.get(session)?.push(delta)) deltas.set(session, [delta]);
    };
  }
  return (argument) =>
    new Promise((resolve, reject) => {
      questions.set(++lastNumber, { resolve, reject });
      post({ session, handler, question: lastNumber, argument });
    });
}

async function perform({ session: number, method, args, run }: Call, held: Held): Promise<unknown> {
  if (method === "next") return (await held.events?.next())?.value;
  if (method === "leave") return held.events?.return?.();
  if (method === "close") sessions.delete(number);
  if (run) {
    const handlers = run.handlers.map((name) => [name, relay(number, name)]);
    args.push({ ...run.options, ...Object.fromEntries(handlers) });
  }
  const result = Reflect.apply(Reflect.get(held.session, method), held.session, args);
  if (method === "fork") return hold((await result) as Session);
  if (method !== "run" && method !== "resume") return result;
  held.events = (result as AsyncIterable<unknown>)[Symbol.asyncIterator]();
  return undefined;
}

async function serve(call: Call): Promise<unknown> {
  if (call.method === "open") return hold((await loadAgent()).session(...(call.args as [])));
  const held = sessions.get(call.session) as Held;
  return mapHistories(await perform(call, held), (history: HistoryEntry[]) => changeTo(history, held));
}

/** A complete entry never changes, so the same object is the same entry. */
function changeTo(history: HistoryEntry[], held: Held): HistoryChange {
  let kept = 0;
  while (kept < held.sent.length && history[kept] === held.sent[kept]) kept++;
  held.sent = history;
  return { kept, added: history.slice(kept) };
}

port.on("message", (request: Request) => {
  if ("method" in request) {
    serve(request).then(
      (value) => post({ value }),
      (error: unknown) => post({ error: flatten(error) }),
    );
    return;
  }
  const { answered, value, error } = request;
  if (error === undefined) questions.get(answered)?.resolve(value);
  else questions.get(answered)?.reject(new Error(error));
  questions.delete(answered);
});
