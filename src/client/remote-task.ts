import type { Callback, TaskEvent } from "../protocol/events.js";
import { replacementEvent, resultEvent } from "../protocol/history.js";
import { applyPatches } from "../protocol/patches.js";
import {
  type ContentBlock,
  createTaskState,
  type HistoryEntry,
  type TaskOutput,
  type TaskState,
  userEntry,
} from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
import { eventStream, type Reader } from "../session/event-stream.js";
import { consult, RUN_RULES } from "../session/options.js";
import { messageOf, VibeError } from "../support/errors.js";
import { asText, type Json } from "../support/json.js";
import { LIST } from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import type { Schema } from "../tools/schema.js";
import { type AgentTool, type AgentToolOptions, agentTool } from "./agent-tool.js";
import { Endpoint, type RemoteAgentOptions, withTools } from "./endpoint.js";
import { randomId } from "./ids.js";
import type { Incoming } from "./transport.js";

/** The options of one run of a `RemoteTask`. */
export interface TaskRunOptions extends Pick<RunOptions, "signal" | "onApproval" | "onCallback"> {
  /** An earlier result's history. The input is added to it as a user message. */
  history?: readonly HistoryEntry[] | undefined;
}

const RULES: Rules<TaskRunOptions> = {
  signal: RUN_RULES.signal,
  onApproval: RUN_RULES.onApproval,
  onCallback: RUN_RULES.onCallback,
  history: LIST,
};

/**
 * A task behind the original task protocol, such as the Python SDK serves. A run lasts as long as its connection,
 * so it can neither park nor reconnect, and a callback that no handler answers fails.
 *
 * `timeoutMs` bounds the wait for a run to start, but not a silence within it, since Python's server sends no
 * keep-alives.
 */
export class RemoteTask extends Endpoint {
  /** Leaving the loop early cancels the task. */
  run(input: Json, options: TaskRunOptions = {}): AsyncIterable<TaskEvent> {
    return eventStream(async (reader) => void (await this.#execute(input, options, reader)));
  }

  /** Resolves with the final state, whatever its status. */
  runToCompletion(input: Json, options: TaskRunOptions = {}): Promise<TaskState> {
    return this.#execute(input, options);
  }

  /** The task as a subagent. */
  asTool<Output extends Schema | undefined = undefined>(options: AgentToolOptions<Output>): AgentTool<Output> {
    return agentTool(options, { url: this.transport.base, resumable: false }, async (task, runOptions) => {
      const remote = { reject: failHandler, canPark: async () => false };
      return { events: this.run(task, runOptions(remote)) };
    });
  }

  async #execute(input: Json, options: TaskRunOptions, reader?: Reader): Promise<TaskState> {
    checkOptions("A task's run", options, RULES);
    const queue = reader?.queue;
    const cancels = [options.signal, reader?.stopped.signal].filter((each) => each !== undefined);
    const over = new AbortController();
    const signal = AbortSignal.any([...cancels, over.signal]);
    let state = startingState(input, options.history);
    let result: TaskState | undefined;
    if (state.history.length > 0) queue?.push(replacementEvent(state.id, state.history));
    try {
      const onEvent = ({ data }: { data: string }, reply: Incoming): void => {
        const event: TaskEvent = JSON.parse(data);
        if (event.type === "history_update") state = applyPatches(state, event.payload.patches);
        if (event.type === "task_result") result = event.payload.result;
        if (event.type === "callback_call")
          this.#answer(event.payload, reply.header("x-session-id") ?? "", options, signal).catch((error) =>
            over.abort(error),
          );
        queue?.push(event);
      };
      // The Python SDK sends no keep-alives, so a quiet stream may only mean a slow tool.
      const reading = { signal, onEvent, silenceMs: Number.POSITIVE_INFINITY };
      await this.transport.events({ method: "POST", path: "/run", body: state }, reading);
      if (!result) throw new VibeError("network", "The task's stream ended without a result. See its server's log.");
    } catch (error) {
      if (!result && !cancels.some(({ aborted }) => aborted)) throw over.signal.aborted ? over.signal.reason : error;
    } finally {
      over.abort();
    }
    if (result) return result;
    const canceled: TaskState = { ...state, output: { status: "canceled" } };
    queue?.push(resultEvent(canceled));
    return canceled;
  }

  async #answer(callback: Callback, runId: string, options: RunOptions, signal: AbortSignal): Promise<void> {
    const { id, name, input } = callback;
    let output: TaskOutput;
    try {
      const handlers = withTools(this.tools, options, failHandler);
      const value = await consult(callback, handlers, signal);
      output =
        value === undefined ? { status: "failed", error: `Nobody answered ${name}.` } : { status: "completed", value };
    } catch (error) {
      output = { status: "failed", error: messageOf(error) };
    }
    const payload = { id, name, path: callback.path, state: { id, input, output, history: [] } };
    const body = { type: "callback_result", payload };
    await this.transport.jsonOnce({ method: "POST", path: `/send/${encodeURIComponent(runId)}`, body }, signal);
  }
}

/** Reaches an agent that is served over the task protocol, as the Python Vibe SDK serves one. */
export function remoteTask(options: RemoteAgentOptions): RemoteTask {
  // `fetch` drops an idle connection before Python's server does. So no request is lost on a stale connection, which
  // matters because this protocol cannot repeat one.
  return new RemoteTask(options, (url, init) => fetch(url, init));
}

/** The task protocol has no `reject`. A callback fails when its handler throws, so this throws. */
function failHandler(_callbackId: string, error: string): Promise<never> {
  return Promise.reject(new Error(error));
}

/** The Python SDK reads `input` only when the history is empty. Otherwise the input must be its last message. */
function startingState(input: Json, history: readonly HistoryEntry[] = []): TaskState {
  const state = createTaskState(input, randomId());
  if (history.length === 0) return state;
  const content = Array.isArray(input) ? (input as ContentBlock[]) : [{ type: "text" as const, text: asText(input) }];
  return { ...state, history: [...history, userEntry(content)] };
}
