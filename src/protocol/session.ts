/** The session interface, the same for a local agent, an HTTP server and a workflow. */

import type { MaybePromise } from "../support/async.js";
import type { Json, JsonObject } from "../support/json.js";
import type { Keys } from "../support/secrets.js";
import type { ApprovalDecision, ApprovalRequest, Callback, TaskEvent } from "./events.js";
import type { HistoryEntry, Prompt, TurnState } from "./record.js";

/**
 * A message as chat APIs take it, for a history that you import. `toolCalls` and `toolCallId`, as Mistral's client
 * spells them, are read too.
 */
export type PlainMessage =
  | { role: "system" | "user"; content: Prompt }
  | {
      role: "assistant";
      content?: Prompt | null;
      tool_calls?: readonly {
        id: string;
        type?: "function";
        function: { name: string; arguments: string | JsonObject };
      }[];
    }
  | { role: "tool"; tool_call_id: string; name?: string; content: string };
/** Record entries, plain messages, or a mix. */
export type ImportedHistory = readonly (HistoryEntry | PlainMessage)[];

/** Says which session to open, and what a new one starts with. */
export interface SessionOptions {
  /** Reopens the session of this id, or creates it. Up to 128 letters, digits and `_.-`. */
  id?: string | undefined;
  /** Values of session inputs, by name. They must be JSON, and are stored with the session. */
  inputs?: Readonly<Record<string, unknown>> | undefined;
  /** Your own labels, stored when the session is created and given in listings. */
  metadata?: JsonObject | undefined;
  /** What was said before, for a new session. It cannot set instructions, grant approvals or start tools. */
  history?: ImportedHistory | undefined;
}

/** The options of `session.fork`. */
export interface ForkOptions extends Pick<SessionOptions, "id" | "metadata"> {
  /** The id of a turn. The copy has only the turns before it. */
  before?: string | undefined;
}

/**
 * What one run brings for its tools, hooks, permissions and instructions, such as a database handle. It is never
 * stored. To type your own fields, add them to this interface in a `declare module "vibe-sdk"` block.
 */
export interface RunContext {
  /**
   * Used in place of the environment variables of these names, by models and MCP servers, and hidden as those are.
   *
   * - It reaches the model's `apiKeyEnvVar`, web search, connectors, `{{NAME}}` in an MCP server's `scopedHeaders`, and
   *   the `envKeyNames` of a stdio server as it starts. AI SDK models and MCP sign-ins refuse one.
   * - It is hidden in results, errors and the record, as the variable's value is. Each key has its own rate limit.
   * - A session that brings a key for a `shared` MCP server gets a connection of its own.
   * - A name whose key is `undefined` has no key in this run. To use the variable, leave the name out.
   */
  readonly keys?: Keys | undefined;
  readonly [name: string]: unknown;
}

/** Who answers a callback. The record keeps the `id`. */
export type Answerer = { id: string; roles?: readonly string[] | undefined };

/** The options of `session.answer`. */
export interface AnswerOptions {
  /** Needed for an approval that names `roles`. A server with `authenticate` names the caller itself. */
  by?: Answerer | undefined;
}

/** The options of one run, on any kind of session. */
export interface RunOptions {
  /**
   * Cancels the turn, keeping what has finished. If the signal is aborted already, the prompt is neither sent nor
   * recorded. The turn waits 250 ms for tools and hooks to stop, and then ends without them.
   */
  signal?: AbortSignal | undefined;
  /**
   * Receives the agent's own text as it streams. A retry does not repeat what was already delivered. Without
   * `onDiscard`, a line break parts two replies that would run together, such as those before and after a tool call.
   */
  onText?: ((text: string) => void) | undefined;
  /**
   * Takes back `text`, which `onText` got but which is no part of the answer: a retry has answered differently, or the
   * answer was sent back to the model. Without this handler, `onText` gets a line break and then the new answer.
   */
  onDiscard?: ((text: string) => void) | undefined;
  /**
   * Receives a JSON answer as it grows, not yet validated. Each value replaces the last. Open strings and brackets are
   * closed, and a number appears once it is whole. An answer that is sent back starts again from an empty value.
   * If a small mistake is repaired, the last value is the repaired one.
   */
  onPartial?: ((partial: Json) => void) | undefined;
  /**
   * Returning `undefined` leaves the approval open. `signal` aborts once the answer is no longer needed.
   * It is not asked about an approval that names `roles`, which only someone with those roles may give.
   */
  onApproval?:
    | {
        // TypeScript checks a method's parameters loosely, so this accepts a handler typed for one agent's tools.
        decide(
          request: ApprovalRequest & { id: string },
          signal: AbortSignal,
        ): MaybePromise<ApprovalDecision | undefined>;
      }["decide"]
    | undefined;
  /** Answers the callbacks that `onApproval` does not get. Returning `undefined` leaves one open. */
  onCallback?: ((callback: Callback, signal: AbortSignal) => MaybePromise<Json | undefined>) | undefined;
  /**
   * A repeated send with the same key gives the first one's turn instead of a new one, and retries it if it has just
   * failed. With `agent.run`, the key and the agent's `name` name the session. A key that was used for another prompt is
   * refused, unless a hook rewrote the first.
   */
  idempotencyKey?: string | undefined;
}

/** What one run can set in place of the agent's options, in a form that can be sent to another thread or a worker. */
export interface PlainRunSettings {
  /** Each is the id of one of the agent's own models, or else of a Mistral model. */
  model?: string | readonly string[] | undefined;
  limits?: Readonly<Record<string, number | undefined>> | undefined;
  /** Plain JSON Schema. */
  outputSchema?: JsonObject | undefined;
}

/** The options of `session.compact`. */
export interface CompactOptions {
  /** What this summary must keep or may leave out, in up to 10,000 characters. Guardrails screen it as a prompt. */
  instructions?: string | undefined;
  signal?: AbortSignal | undefined;
}

/** What every session can do, whether its agent runs in this process, behind a server or on a worker. */
export interface AgentSession extends AsyncDisposable {
  readonly id: string;
  /**
   * Runs a turn and streams it. Leaving the loop early cancels the turn.
   * A failed turn does not throw: it ends with a `task_result`, as every run does.
   */
  run(prompt: Prompt, options?: RunOptions): AsyncIterable<TaskEvent>;
  /** Resolves with the final state, whatever its status. Rejects with `callback_pending` if the turn parks. */
  runToCompletion(prompt: Prompt, options?: RunOptions): Promise<TurnState>;
  /** Continues a turn that was parked or cut short by a crash. For one that has ended, gives its result. */
  resume(options?: RunOptions): AsyncIterable<TaskEvent>;
  resumeToCompletion(options?: RunOptions): Promise<TurnState>;
  /** As `resumeToCompletion`, but a failed turn is taken up where it stopped. No finished call runs again. */
  retry(options?: RunOptions): Promise<TurnState>;
  /** The latest turn as it stands, with the whole history. */
  state(): Promise<TurnState>;
  callbacks(): Promise<Callback[]>;
  /** Answers an open callback. Resolves with false if it was already settled: the first answer wins. */
  answer(callbackId: string, value: unknown, options?: AnswerOptions): Promise<boolean>;
  /** Settles an open callback with an error, which the model reads. */
  reject(callbackId: string, error: string, options?: AnswerOptions): Promise<boolean>;
  /** Adds a message to the unfinished turn at its next safe point. Resolves with false if there is no such turn. */
  steer(prompt: Prompt, options?: { idempotencyKey?: string | undefined }): Promise<boolean>;
  /** Ends the unfinished turn, running or parked. */
  cancel(): Promise<void>;
  /** A new session with a copy of this one's history. An unfinished turn is cancelled in the copy. */
  fork(options?: ForkOptions): Promise<AgentSession>;
  /** Drops the turn of this id and all after it, and resolves with its prompt. Files stay as the tools left them. */
  rewind(turnId: string): Promise<Prompt>;
  /** Summarises the conversation for the model, between turns. Resolves with false if there is nothing to summarise. */
  compact(options?: CompactOptions): Promise<boolean>;
  /** Cancels a run of this object that is under way, and lets go of the session. A parked turn stays parked. */
  close(): Promise<void>;
}
