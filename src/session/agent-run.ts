/** `agent.run`, for every kind of agent, and the answer that it resolves with. */

import { runErrorOf, turnError } from "../protocol/errors.js";
import { findTurn, lastTurnIndex, NO_USAGE } from "../protocol/history.js";
import type { CallItem } from "../protocol/items.js";
import type { AnswerValue, HistoryEntry, Prompt, TaskState, Usage } from "../protocol/record.js";
import type { RunOptions, SessionOptions } from "../protocol/session.js";
import { RecordView, type Step, stepsOf } from "../protocol/view.js";
import { type MaybePromise, queuesByKey } from "../support/async.js";
import { messageOf } from "../support/errors.js";
import { type Json, memoized } from "../support/json.js";
import type { BaseSession } from "./base-session.js";

/** How a turn came to its answer. */
export interface Trail {
  /** Each model call, with the tool calls that it made. */
  readonly steps: readonly Step[];
  /** The calls of all steps, in order. A subagent's own are in its call's `items`. */
  readonly toolCalls: readonly CallItem[];
  /** For an agent with handoffs, the name of the one that answered. */
  readonly agent: string | undefined;
}

/** What `run` resolves with, for an agent that runs elsewhere. */
export interface RemoteAnswer<Output = Json | undefined> extends Trail {
  text: string;
  /** The typed answer, if the agent has an `outputSchema`. */
  output: Output;
  usage: Usage;
  state: TaskState;
  sessionId: string;
}

/** @internal Where `agent.run` gets its sessions. */
interface SessionSource {
  /** The session id for an idempotency key. Stored sessions are found by this id, so the formula must never change. */
  idFor(key: string): MaybePromise<string>;
  open(options: SessionOptions, key: string | undefined): Pick<BaseSession, "id" | "execute" | "close">;
  /**
   * Reads a stored session, so that a repeated run does not import its `history` a second time. It is not needed if
   * `open` recognises the repeat by `key`.
   */
  read?(id: string): Promise<{ history: HistoryEntry[] } | undefined>;
}

type AgentRun = (prompt: Prompt, options: RunOptions & SessionOptions) => Promise<RemoteAnswer>;

/** @internal Makes an `agent.run`: one turn in a session that is opened for it and closed after it. */
export function agentRun(source: SessionSource): AgentRun {
  // A repeated run waits until the first run has let go of the session, and then finds that run's turn in it.
  const inQueue = queuesByKey(1);
  return async (prompt, options) => {
    const run = (): Promise<RemoteAnswer> => runOnce(source, prompt, options);
    return await (options.idempotencyKey === undefined
      ? run()
      : inQueue(`${options.id} ${options.idempotencyKey}`, run));
  };
}

async function runOnce(
  source: SessionSource,
  prompt: Prompt,
  options: RunOptions & SessionOptions,
): Promise<RemoteAnswer> {
  const key = typeof options.idempotencyKey === "string" ? options.idempotencyKey : undefined;
  const { id = key ? await source.idFor(key) : undefined, inputs, metadata, history, ...runOptions } = options;
  const isImported = id && key && history && wasCreatedBy(key, await source.read?.(id));
  const session = source.open({ id, inputs, metadata, history: isImported ? undefined : history }, key);

  const { state, cause } = await session.execute(prompt ?? "", runOptions).catch(async (error: unknown) => {
    await session.close().catch(() => {});
    throw error;
  });
  await session.close().catch((error: unknown) => {
    const problem = `Closing the session failed: ${messageOf(error)}. error.state has the turn.`;
    throw turnError("cleanup_failed", problem, state, session.id, error);
  });
  return answerOf(state, session.id, cause);
}

/**
 * Whether an earlier run with this key made the session. A session with no turn counts, since that run may have died
 * before it recorded its prompt.
 */
function wasCreatedBy(key: string, stored: { history: HistoryEntry[] } | undefined): boolean {
  if (!stored) return false;
  return findTurn(stored.history, "idempotency_key", key) >= 0 || lastTurnIndex(stored.history) < 0;
}

/** Throws a `RunError` unless the turn has an answer. React server functions need the answer to be a plain object. */
function answerOf(state: TaskState, sessionId: string, cause?: unknown): RemoteAnswer {
  if (state.output.status !== "completed") throw runErrorOf(state, sessionId, cause);
  const { response: text, output } = state.output.value as AnswerValue;
  const answer = { text, output, usage: state.output.usage ?? NO_USAGE, state, sessionId };
  return Object.defineProperties(answer as RemoteAnswer, TRAIL);
}

const stepsIn = memoized((state: TaskState) => stepsOf(new RecordView(state.history).items));

/**
 * The fields of `Trail` are computed on first use. They are not enumerable, since `state` holds the same facts. All
 * answers share these getters, because V8 keeps per-object getters, and all they refer to, until a full collection.
 */
const TRAIL: Record<keyof Trail, PropertyDescriptor & ThisType<RemoteAnswer>> = {
  steps: {
    get() {
      return stepsIn(this.state);
    },
  },
  agent: {
    get() {
      return this.steps.at(-1)?.reply.agent;
    },
  },
  toolCalls: {
    get() {
      return this.steps.flatMap(({ calls }) => calls);
    },
  },
};
