/** `agent.run`, for every kind of agent, and the answer that it resolves with. */

import { runErrorOf, turnError } from "../protocol/errors.js";
import { findTurn, lastTurnIndex, NO_USAGE } from "../protocol/history.js";
import type { CallItem } from "../protocol/items.js";
import type { AnswerValue, HistoryEntry, Prompt, TaskState, Usage } from "../protocol/record.js";
import type { RunOptions, SessionOptions } from "../protocol/session.js";
import { RecordView, type Step, stepsOf } from "../protocol/view.js";
import type { MaybePromise } from "../support/async.js";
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
  /** The id of the session that an idempotency key stands for. Stored sessions are found by it, so it never changes. */
  idFor(key: string): MaybePromise<string>;
  open(options: SessionOptions, key: string | undefined): Pick<BaseSession, "id" | "execute" | "close">;
  /** A stored session, to tell a repeated import from a second one. Not needed if `open` tells them apart by `key`. */
  read?(id: string): Promise<{ history: HistoryEntry[] } | undefined>;
}

type AgentRun = (prompt: Prompt, options: RunOptions & SessionOptions) => Promise<RemoteAnswer>;

/** @internal Makes an `agent.run`: one turn in a session that is opened for it and closed after it. */
export function agentRun(source: SessionSource): AgentRun {
  const keyed = new Map<string, Promise<unknown>>();
  return async (prompt, options) => {
    if (options.idempotencyKey === undefined) return await runOnce(source, prompt, options);
    // A repeat waits for the first, which holds the session, and then finds its turn there.
    const key = `${options.id} ${options.idempotencyKey}`;
    while (keyed.has(key)) await keyed.get(key)?.catch(() => {});
    const running = runOnce(source, prompt, options).finally(() => keyed.delete(key));
    keyed.set(key, running);
    return running;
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

/** Whether an earlier run with this key made the session. One with no turn counts: that run may have died early. */
function wasCreatedBy(key: string, stored: { history: HistoryEntry[] } | undefined): boolean {
  if (!stored) return false;
  return findTurn(stored.history, "idempotency_key", key) >= 0 || lastTurnIndex(stored.history) < 0;
}

/** Throws a `RunError` unless the turn has an answer. It is a plain object, as a React server function must return. */
function answerOf(state: TaskState, sessionId: string, cause?: unknown): RemoteAnswer {
  if (state.output.status !== "completed") throw runErrorOf(state, sessionId, cause);
  const { response: text, output } = state.output.value as AnswerValue;
  const answer = { text, output, usage: state.output.usage ?? NO_USAGE, state, sessionId };
  return Object.defineProperties(answer as RemoteAnswer, TRAIL);
}

const stepsIn = memoized((state: TaskState) => stepsOf(new RecordView(state.history).items));

/**
 * Read off the record when first asked for, and not enumerable, since `state` holds the same. All answers share these
 * getters: V8 keeps an object's own ones, and all that they refer to, until a full collection.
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
