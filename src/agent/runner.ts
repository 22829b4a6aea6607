import { newId } from "../loop/task-record.js";
import { promptBlocks } from "../loop/turn-entries.js";
import { sessionBusy } from "../protocol/errors.js";
import { findTurn, isUnfinished, lastTurnIndex, resultEvent, turnState, updateEvent } from "../protocol/history.js";
import type { ContentBlock, MessageEntry, Prompt } from "../protocol/record.js";
import { RUN_RULES } from "../protocol/session.js";
import type { Reader } from "../session/event-stream.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { checkOptions, type Rules } from "../support/options.js";
import type { LiveSession, LocalRunOptions, RunResult } from "./live-session.js";

const RULES: Rules<LocalRunOptions> = { ...RUN_RULES, pause: RUN_RULES.signal };

type Job = { key: string | undefined; cancel: AbortController; done: Promise<unknown> };

/** Lets one thing at a time change a session, and makes a repeated send join the first. */
export class Runner {
  readonly #open: () => Promise<LiveSession>;
  #job: Job | undefined;

  constructor(open: () => Promise<LiveSession>) {
    this.#open = open;
  }

  get busy(): boolean {
    return this.#job !== undefined;
  }

  /** Without a prompt, resumes. */
  async run(prompt: Prompt | undefined, options: LocalRunOptions, reader?: Reader): Promise<RunResult> {
    const content = prompt === undefined ? undefined : promptBlocks(prompt);
    checkOptions("A run", options, RULES, { elsewhere: { sessionId: "id, in agent.run or agent.session" } });
    const key = options.idempotencyKey;
    while (key !== undefined && this.#job?.key === key) await this.#job.done.catch(() => {});
    return this.exclusively(
      (live, signal) => runOn(live, content, options, signal, reader),
      [options.signal, reader?.left.signal],
      key,
    );
  }

  /** `work` gets a signal that aborts with any of `signals`, or on `stop`. */
  exclusively<T>(
    work: (live: LiveSession, signal: AbortSignal) => Promise<T>,
    signals: (AbortSignal | undefined)[] = [],
    key?: string,
  ): Promise<T> {
    if (this.#job) {
      return Promise.reject(sessionBusy());
    }
    const cancel = new AbortController();
    const listening = signals.map((signal) => onAbort(signal, () => cancel.abort(signal?.reason)));
    const done = this.#open()
      .then((live) => work(live, cancel.signal))
      .finally(() => {
        this.#job = undefined;
        for (const stopListening of listening) stopListening();
      });
    this.#job = { key, cancel, done };
    return done;
  }

  async stop(): Promise<void> {
    this.#job?.cancel.abort();
    await this.#job?.done.catch(() => {});
  }

  /** Resolves once a run that has just been asked for has put its turn in the record, or has ended. */
  async opened(live: LiveSession): Promise<void> {
    while (this.#job && !isUnfinished(live.record.history)) {
      let stopListening: (() => void) | undefined;
      const changed = new Promise((resolve) => {
        stopListening = live.onEvent(resolve);
      });
      await Promise.race([changed, this.#job.done.catch(() => {})]);
      stopListening?.();
    }
  }
}

async function runOn(
  live: LiveSession,
  content: ContentBlock[] | undefined,
  options: LocalRunOptions,
  signal: AbortSignal,
  reader?: Reader,
): Promise<RunResult> {
  const { history } = live.record;
  const { idempotencyKey } = options;
  const start = content ? findEarlierSend(live, content, idempotencyKey) : lastTurnIndex(history);
  if (!content && start < 0)
    throw new VibeError("not_found", "This session has no turn to resume. Start one with run().");

  if (history[start]?.annotations?.outcome) {
    // The store may have refused the ending when it happened.
    await live.record.journal.commit();
    const state = turnState(history, start);
    reader?.queue.push(updateEvent(state.id, { op: "replace", path: "/history", value: state.history }));
    reader?.queue.push(resultEvent(state));
    return { state };
  }

  const opening = content && start < 0 ? { id: newId(), content, idempotencyKey } : undefined;
  if (!reader) return live.run(opening, options, signal);
  const stopListening = live.listen((event) => reader.queue.push(event), opening?.id);
  return live.run(opening, options, signal, () => reader.queue.caughtUp()).finally(stopListening);
}

function findEarlierSend(
  { record, conversation }: LiveSession,
  content: ContentBlock[],
  key: string | undefined,
): number {
  if (key === undefined) return -1;
  const index = findTurn(record.history, "idempotency_key", key);
  const earlier = (record.history[index] as MessageEntry | undefined)?.payload.content;
  const mayBeRewritten = conversation.setup.hooks.some((hooks) => hooks.beforeTurn);
  if (earlier && !mayBeRewritten && !process.getBuiltinModule("node:util").isDeepStrictEqual(earlier, content)) {
    throw new VibeError(
      "invalid_input",
      `The idempotencyKey ${JSON.stringify(key)} was used for another prompt. Use a new key.`,
    );
  }
  return index;
}
