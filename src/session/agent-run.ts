/** `agent.run`, for every kind of agent: one turn in a session that is opened for it and closed after it. */

import { answerOf, type RemoteAnswer, turnError } from "../protocol/errors.js";
import { findTurn, lastTurnIndex } from "../protocol/history.js";
import type { HistoryEntry, Prompt } from "../protocol/record.js";
import type { RunOptions, SessionOptions } from "../protocol/session.js";
import type { MaybePromise } from "../support/async.js";
import { messageOf } from "../support/errors.js";
import type { BaseSession } from "./base-session.js";

export interface SessionSource {
  /** The id of the session that an idempotency key stands for. Stored sessions are found by it, so it never changes. */
  idFor(key: string): MaybePromise<string>;
  open(options: SessionOptions, key: string | undefined): Pick<BaseSession, "id" | "execute" | "close">;
  /** A stored session, to tell a repeated import from a second one. Not needed if `open` tells them apart by `key`. */
  read?(id: string): Promise<{ history: HistoryEntry[] } | undefined>;
}

export type AgentRun = (prompt: Prompt, options: RunOptions & SessionOptions) => Promise<RemoteAnswer>;

export function agentRun(source: SessionSource): AgentRun {
  const keyed = new Map<string, Promise<unknown>>();
  return async (prompt, options) => {
    if (options.idempotencyKey === undefined) return runOnce(source, prompt, options);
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

/** An earlier attempt may also have stopped between creating the session and sending its prompt. */
function wasCreatedBy(key: string, stored: { history: HistoryEntry[] } | undefined): boolean {
  if (!stored) return false;
  return findTurn(stored.history, "idempotency_key", key) >= 0 || lastTurnIndex(stored.history) < 0;
}
