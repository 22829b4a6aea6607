import { pathToFileURL } from "node:url";
import { sessionClosed } from "../protocol/errors.js";
import type { ApprovalDecision, ApprovalRequest, Callback, TaskEvent } from "../protocol/events.js";
import type { HistoryEntry, Prompt, TurnState } from "../protocol/record.js";
import type { ForkOptions, SessionOptions } from "../protocol/session.js";
import { RUN_RULES, type RunOptions } from "../protocol/session.js";
import type { Json } from "../support/json.js";
import { checkOptions } from "../support/options.js";
import { AgentThread } from "./agent-thread.js";
import { HANDLERS, type HistoryChange, mapHistories, type Opened } from "./messages.js";

/** The handlers run on the calling thread, and must answer at once. */
export interface SyncRunOptions extends Pick<RunOptions, "onText" | "onDiscard" | "idempotencyKey"> {
  onApproval?: ((request: ApprovalRequest & { id: string }) => ApprovalDecision | undefined) | undefined;
  onCallback?: ((callback: Callback) => Json | undefined) | undefined;
}

const { signal: _, ...RULES } = RUN_RULES;

/**
 * Opens a session of the agent that `module` exports, as its default or as `agent`.
 * The agent runs on another thread, which is why it must live in a module: functions cannot cross.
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

  state(): TurnState {
    return this.#call("state");
  }

  callbacks(): Callback[] {
    return this.#call("callbacks");
  }

  answer(callbackId: string, value: Json): boolean {
    return this.#call("answer", [callbackId, value]);
  }

  reject(callbackId: string, error: string): boolean {
    return this.#call("reject", [callbackId, error]);
  }

  steer(prompt: Prompt, options: { idempotencyKey?: string | undefined } = {}): boolean {
    return this.#call("steer", [prompt, options]);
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

  compact(): boolean {
    return this.#call("compact");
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
      idempotencyKey: options.idempotencyKey,
    };
    const call = { session: this.#number, method, args, run };
    return this.#thread.call(call, options, (value) => mapHistories(value, this.#historyAfter) as Result);
  }

  readonly #historyAfter = ({ kept, added }: HistoryChange): HistoryEntry[] => {
    this.#history = this.#history.slice(0, kept).concat(added);
    return this.#history.slice();
  };
}
