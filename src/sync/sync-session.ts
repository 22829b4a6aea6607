/** A session that blocks its caller, and the thread that runs its agent meanwhile. */

import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import {
  isMainThread,
  MessageChannel,
  type MessagePort,
  receiveMessageOnPort,
  Worker,
  workerData,
} from "node:worker_threads";
import { sessionClosed } from "../protocol/errors.js";
import type { ApprovalDecision, ApprovalRequest, Callback, Grant, TaskEvent } from "../protocol/events.js";
import type { HistoryEntry, Prompt, TurnState } from "../protocol/record.js";
import type {
  AnswerOptions,
  CompactOptions,
  ForkOptions,
  PlainRunSettings,
  RunContext,
  RunOptions,
  SessionOptions,
} from "../protocol/session.js";
import { PLAIN_SETTING_RULES, RUN_CONTEXT, RUN_RULES, settingsIn } from "../session/options.js";
import { messageOf, VibeError } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { checkOptions, invalidConfig } from "../support/options.js";
import {
  type Call,
  HANDLERS,
  type HandlerName,
  type HistoryChange,
  mapHistories,
  type Opened,
  type Reply,
  type Request,
  revive,
  type WorkerData,
} from "./messages.js";

/** The options of one run of a `SyncSession`. The handlers run on the calling thread, and must answer at once. */
export interface SyncRunOptions
  extends Pick<RunOptions, "onText" | "onDiscard" | "onPartial" | "idempotencyKey">,
    PlainRunSettings {
  /** It is copied to the agent's thread, so it holds data such as tokens and keys, and no functions or handles. */
  context?: RunContext | undefined;
  onApproval?: ((request: ApprovalRequest & { id: string }) => ApprovalDecision | undefined) | undefined;
  onCallback?: ((callback: Callback) => Json | undefined) | undefined;
}

const { signal: _, ...RULES } = { ...RUN_RULES, ...PLAIN_SETTING_RULES, context: RUN_CONTEXT };

/**
 * Opens a session of the agent that `module` exports, as its default or as `agent`.
 * The agent runs on another thread, which is why it must live in a module: functions cannot cross.
 *
 * Handlers run on the calling thread and answer at once. What tools print appears once that thread is free. It has the
 * methods of a session but `history`, `subscribe`, `configure` and `saved`.
 *
 * @example
 * ```ts
 * import { sessionSync } from "vibe-sdk/sync";
 *
 * using session = sessionSync(new URL("agent.mjs", import.meta.url));
 * session.runToCompletion("Hello", { onText: (text) => process.stdout.write(text) });
 * ```
 */
export function sessionSync(module: URL | string, options: SessionOptions = {}): SyncSession {
  const url = module instanceof URL || module.startsWith("file:") ? String(module) : pathToFileURL(module).href;
  const thread = new AgentThread(url);
  thread.retain();
  try {
    const opened = thread.call({ session: 0, method: "open", args: [options] }, undefined, (value) => value as Opened);
    return new SyncSession(thread, opened);
  } finally {
    thread.release();
  }
}

/** The main methods of `Session`, without the promises. */
export class SyncSession implements Disposable {
  readonly id: string;
  readonly #thread: AgentThread;
  readonly #number: number;
  #history: HistoryEntry[] = [];
  #closed = false;

  /** @internal */
  constructor(thread: AgentThread, { id, session }: Opened) {
    this.id = id;
    this.#thread = thread;
    this.#number = session;
    thread.retain();
  }

  run(prompt: Prompt, options: SyncRunOptions = {}): Iterable<TaskEvent> {
    return this.#events("run", [prompt], options);
  }

  runToCompletion(prompt: Prompt, options: SyncRunOptions = {}): TurnState {
    return this.#call("runToCompletion", [prompt], options);
  }

  resume(options: SyncRunOptions = {}): Iterable<TaskEvent> {
    return this.#events("resume", [], options);
  }

  resumeToCompletion(options: SyncRunOptions = {}): TurnState {
    return this.#call("resumeToCompletion", [], options);
  }

  retry(options: SyncRunOptions = {}): TurnState {
    return this.#call("retry", [], options);
  }

  state(): TurnState {
    return this.#call("state");
  }

  callbacks(): Callback[] {
    return this.#call("callbacks");
  }

  answer(callbackId: string, value: Json, options: AnswerOptions = {}): boolean {
    return this.#call("answer", [callbackId, value, options]);
  }

  reject(callbackId: string, error: string, options: AnswerOptions = {}): boolean {
    return this.#call("reject", [callbackId, error, options]);
  }

  steer(prompt: Prompt, options: Pick<SyncRunOptions, "idempotencyKey" | "context"> = {}): boolean {
    return this.#call("steer", [prompt, { ...options, context: copyOf(options.context) }]);
  }

  grants(): Grant[] {
    return this.#call("grants");
  }

  revokeGrant(grant: Grant): boolean {
    return this.#call("revokeGrant", [grant]);
  }

  fork(options: ForkOptions = {}): SyncSession {
    return new SyncSession(this.#thread, this.#call("fork", [options]));
  }

  rewind(turnId: string): Prompt {
    return this.#call("rewind", [turnId]);
  }

  cancel(): void {
    this.#call("cancel");
  }

  compact(options: Omit<CompactOptions, "signal"> & Pick<SyncRunOptions, "context"> = {}): boolean {
    return this.#call("compact", [{ ...options, context: copyOf(options.context) }]);
  }

  close(): void {
    if (!this.#usable) return;
    this.#thread.assertFree();
    try {
      this.#call("close");
    } finally {
      this.#closed = true;
      this.#thread.release();
    }
  }

  [Symbol.dispose](): void {
    this.close();
  }

  get #usable(): boolean {
    return !this.#closed && this.#thread.alive;
  }

  *#events(method: string, args: unknown[], options: SyncRunOptions): Generator<TaskEvent, void> {
    this.#call(method, args, options);
    try {
      for (let event = this.#call<TaskEvent | undefined>("next"); event; event = this.#call("next")) yield event;
    } finally {
      if (this.#usable) this.#call("leave");
    }
  }

  #call<Result>(method: string, args: unknown[] = [], options?: SyncRunOptions): Result {
    if (this.#closed) throw sessionClosed(this.id, "Reopen it with sessionSync(module, { id }).");
    if (options) checkOptions("A blocking run", options, RULES);
    const run = options && {
      handlers: HANDLERS.filter((name) => options[name]),
      options: { idempotencyKey: options.idempotencyKey, context: copyOf(options.context), ...settingsIn(options) },
    };
    const call = { session: this.#number, method, args, run };
    return this.#thread.call(call, options, (value) => mapHistories(value, this.#historyAfter) as Result);
  }

  readonly #historyAfter = ({ kept, added }: HistoryChange): HistoryEntry[] => {
    this.#history = this.#history.slice(0, kept).concat(added);
    return this.#history.slice();
  };
}

/** Refuses anything but plain data. An instance of a class would reach the other thread without its methods. */
function copyOf(context: RunContext | undefined): RunContext | undefined {
  try {
    const copy = structuredClone(context);
    if (process.getBuiltinModule("node:util").isDeepStrictEqual(copy, context)) return copy;
  } catch {}
  throw invalidConfig("A blocking session's context must be plain data. Make handles in the agent's own module.");
}

type Handler = ((argument: never) => unknown) | undefined;
type Handlers = { readonly [Name in HandlerName]?: Handler };

/** The worker that runs an agent for a blocking session and its forks. */
class AgentThread {
  readonly #port: MessagePort;
  readonly #posted = new Int32Array(new SharedArrayBuffer(4));
  /** The handlers of each session. One session's turn can go on in the background while another is being called. */
  readonly #handlers = new Map<number, Handlers>();
  #users = 0;
  #blocked = false;
  #death: VibeError | undefined;

  constructor(module: string) {
    if (!isMainThread && workerData?.posted) {
      throw invalidConfig("The agent's module cannot call sessionSync itself. Put the agent in a module of its own.");
    }
    const entry = new URL("../sync-worker.entry.js", import.meta.url);
    if (!existsSync(entry))
      throw new VibeError("unavailable", "vibe-sdk/sync cannot be bundled. Mark vibe-sdk as external.");
    const { port1, port2 } = new MessageChannel();
    const data: WorkerData = { module, port: port2, posted: this.#posted };
    this.#port = port1;
    // A worker refuses to start with --input-type, which a script given to `node -e` has.
    const execArgv = process.execArgv.some((flag) => flag.startsWith("--input-type")) ? { execArgv: [] } : {};
    // Lets the host sandbox give commands true pipes: see output-pipes.ts.
    const untracked = { trackUnmanagedFds: false };
    new Worker(entry, { workerData: { ...data, ...untracked }, transferList: [port2], ...untracked, ...execArgv })
      .on("error", () => {})
      .unref();
  }

  get alive(): boolean {
    return this.#death === undefined;
  }

  retain(): void {
    this.#users++;
  }

  /** Closing the port lets the thread end by itself, after it has printed what its tools logged. */
  release(): void {
    if (--this.#users === 0) this.#port.close();
  }

  assertFree(): void {
    if (this.#death) throw this.#death;
    if (this.#blocked)
      throw new VibeError("session_busy", "A handler cannot call its own blocking session. Use run() and its events.");
  }

  /**
   * Blocks until the call ends, and runs handlers meanwhile. If `handlers` are given, they replace the session's.
   * `read` gets the call's value even if a handler threw, so that both threads agree on the history.
   */
  call<Result>(call: Call, handlers: Handlers | undefined, read: (value: unknown) => Result): Result {
    this.assertFree();
    if (handlers) this.#handlers.set(call.session, handlers);
    this.#send(call);

    this.#blocked = true;
    const thrown: unknown[] = [];
    let reply = this.#receive();
    for (; !("value" in reply || "error" in reply); reply = this.#receive()) {
      const handler = this.#handlers.get(reply.session)?.[reply.handler];
      if ("question" in reply) this.#answer(reply, handler);
      else for (const value of reply.values) notify(handler, value, thrown);
    }
    this.#blocked = false;

    if ("error" in reply) {
      if (reply.fatal) this.#death = revive(reply.error);
      throw thrown.length > 0 ? thrown[0] : revive(reply.error);
    }
    const result = read(reply.value);
    if (thrown.length > 0) throw thrown[0];
    return result;
  }

  #answer({ question, handler: name, argument }: Extract<Reply, { question: number }>, handler: Handler): void {
    try {
      const value = handler?.(argument as never);
      if (value instanceof Promise)
        throw new Error(`${name} of a blocking session must answer at once, not with a promise.`);
      this.#send({ answered: question, value });
    } catch (error) {
      this.#send({ answered: question, error: messageOf(error) });
    }
  }

  #send(request: Request): void {
    this.#port.postMessage(request);
  }

  #receive(): Reply {
    for (;;) {
      const seen = Atomics.load(this.#posted, 0);
      const received = receiveMessageOnPort(this.#port);
      if (received) return received.message;
      Atomics.wait(this.#posted, 0, seen);
    }
  }
}

function notify(handler: Handler, value: unknown, thrown: unknown[]): void {
  try {
    handler?.(value as never);
  } catch (error) {
    thrown.push(error);
  }
}
