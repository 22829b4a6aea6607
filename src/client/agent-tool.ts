/** Makes a tool of an agent that runs elsewhere. */

import { RunError } from "../protocol/errors.js";
import { type ApprovalRequest, type Callback, isApproval, type TaskEvent } from "../protocol/events.js";
import { usageOf } from "../protocol/history.js";
import { applyPatches } from "../protocol/patches.js";
import { createTaskState, type TaskState } from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
import { ToolError, ToolResult } from "../protocol/tool-result.js";
import { type ErrorCode, VibeError } from "../support/errors.js";
import { isObject, type Json } from "../support/json.js";
import { isOnThisMachine } from "../support/matching.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { TASK_SCHEMA } from "../tools/define.js";
import type { Infer, Schema } from "../tools/schema.js";
import type { Tool, ToolContext } from "../tools/tool.js";

/** How a remote agent is offered to the model as a tool. */
export interface AgentToolOptions<Output> {
  name: string;
  description: string;
  /** Checks the agent's typed answer. Without one, the result is its text. */
  outputSchema?: Output;
}

/**
 * A remote agent as a tool of another agent.
 *
 * Its approvals and client tools come to the caller of the first agent, with a tool named like `pricing/bash`, and that
 * turn can park on them. Cancelling the turn cancels the remote agent. Each of its steps counts towards the turn's
 * usage, and it is stopped at the turn's token or cost limit. Under a cost limit, its model needs a known price.
 *
 * A grant holds only at the remote agent, and its patterns say so, as in `edits in this folder (at pricing)`. One for the
 * session lasts for that call of the tool, since each call has its own remote session. One with the scope `always` goes
 * to the remote agent's `savedGrants`.
 *
 * An approval that names roles needs them here too. The answer is passed back in this client's own name, so the remote
 * server must give this client those roles and `approvesOwn`. If the server refuses an answer, such as edited arguments
 * that do not fit, the call fails and the remote agent is cancelled.
 */
export type AgentTool<Output> = Tool<{ task: string }, Output extends Schema ? Infer<Output, Json> : Json>;

const RULES: Rules<AgentToolOptions<unknown>> = { name: is.TEXT, description: is.STRING, outputSchema: is.ANYTHING };

/** How a server refuses an answer: it does not fit, or this client may not give it. */
const REFUSALS: readonly ErrorCode[] = ["invalid_input", "forbidden"];

type Remote = {
  reject(callbackId: string, error: string): Promise<unknown>;
  /** Whether the remote agent keeps the callback open while the calling agent's turn is parked. */
  canPark(callback: Callback): Promise<boolean>;
};
type Delegate = (
  task: string,
  runOptions: (remote: Remote) => RunOptions,
  context: ToolContext,
) => Promise<{ events: AsyncIterable<TaskEvent>; sessionId?: string; cancel?(): Promise<unknown> }>;

/** `resumable` says that `delegate` finds its earlier work when it is called again for the same call. */
export function agentTool<Output extends Schema | undefined>(
  options: AgentToolOptions<Output>,
  { url, resumable }: { url: string; resumable: boolean },
  delegate: Delegate,
): AgentTool<Output> {
  checkOptions("asTool()", options, RULES, {
    required: ["name", "description"],
    elsewhere: { permission: "a rule in the agent's permissions" },
  });
  const { name, description, outputSchema } = options;

  async function execute({ task }: { task: string }, context: ToolContext): Promise<ToolResult> {
    const runOptions = (remote: Remote): RunOptions => ({
      signal: context.signal,
      onCallback: async (callback) =>
        context
          .ask({ ...asLocalCallback(callback, name), key: callback.id, replay: await remote.canPark(callback) })
          .catch(async (error: unknown) => {
            if (!(error instanceof ToolError)) throw error;
            await remote.reject(callback.id, error.message);
            return undefined;
          }),
    });
    const { events, sessionId, cancel } = await delegate(task, runOptions, context);
    const state = await finalState(events, context).catch(async (error: unknown) => {
      // If `context.ask` threw to park the calling turn, the remote run reports that as its cause. Rethrow it.
      const cause = error instanceof RunError ? (error.cause ?? error) : error;
      // A refused answer fails this call. Its question must not stay open there, for someone else to allow.
      if (cause instanceof VibeError && REFUSALS.includes(cause.code)) await cancel?.().catch(() => {});
      throw cause;
    });
    const { output } = state;
    const annotations = { remote: { session_id: sessionId, usage: output.usage } };
    if (output.status === "completed") return new ToolResult({ value: resultOf(output.value), annotations });
    const reason = output.status === "failed" ? output.error : "It was cancelled.";
    throw new ToolError(`The agent gave no answer. ${reason}`, { annotations });
  }
  return {
    name,
    description,
    inputSchema: TASK_SCHEMA,
    outputSchema,
    idempotent: resumable,
    changesFiles: isOnThisMachine(url),
    execute,
  } as AgentTool<Output>;
}

/** Reads the remote run to its end, and reports its usage on the way. Past a limit, that throws and cancels the run. */
async function finalState(events: AsyncIterable<TaskEvent>, context: ToolContext): Promise<TaskState> {
  let state = createTaskState(null);
  for await (const { type, payload } of events) {
    if (type === "history_update") state = applyPatches(state, payload.patches);
    else if (type === "task_result") state = payload.result;
    if (type !== "history_update" || payload.patches.some(({ op }) => op !== "append"))
      context.spent(usageOf(state.history));
  }
  return state;
}

/**
 * A remote callback, as the calling agent puts it to its own host. Grants are kept by the names of tools and
 * patterns, so both get the remote agent's name: allowing something there must never allow it here, or at another agent.
 */
function asLocalCallback(callback: Callback, agent: string): { name: string; input: Json } {
  const { name, input } = callback;
  if (!isApproval(callback)) return { name, input };
  const request: ApprovalRequest = callback.input;
  // A prefix would not do, since `far/make` is also the pattern of a local script.
  const patterns = request.patterns?.map((pattern) => `${pattern} (at ${agent})`);
  return { name, input: { ...request, tool: `${agent}/${request.tool}`, ...(patterns && { patterns }) } as Json };
}

function resultOf(value: Json): Json {
  if (!isObject(value)) return value;
  return "output" in value ? (value.output as Json) : (value.response ?? value);
}
