/** Runs other agents as tools, each nested in its call's entry. */
import type { CallContext } from "../../loop/calls/call-context.js";
import type { Capability, CapabilityContext } from "../../loop/capability.js";
import { Conversation } from "../../loop/conversation.js";
import { runTurn, type TurnEnd } from "../../loop/run-turn.js";
import type { Setup } from "../../loop/setup.js";
import { checkPriced } from "../../loop/setup.js";
import { newId } from "../../loop/task-record.js";
import type { Turn } from "../../loop/turn.js";
import { promptBlocks } from "../../loop/turn-entries.js";
import { lastTurnIndex } from "../../protocol/history.js";
import type { AnswerValue, TaskOutput } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import { messageOf } from "../../support/errors.js";
import type { Json } from "../../support/json.js";
import type { Schema } from "../../tools/schemas/schema.js";
import { TASK_SCHEMA, type Tool, tool } from "../../tools/tool.js";

export interface Subagent {
  readonly name: string;
  readonly description: string;
  readonly setup: Setup;
}

export function subagentsCapability(subagents: readonly Subagent[]): Capability {
  return {
    inputs: subagents.flatMap(({ setup }) => setup.inputs),
    secretEnvVars: subagents.flatMap(({ setup }) => setup.secretEnvVars),
    open(context) {
      const children = new Children(context);
      const toolFor = ({ name, description, setup }: Subagent): Tool =>
        tool({
          name,
          description,
          inputSchema: TASK_SCHEMA,
          outputSchema: declarationOnly(setup.outputSchema ?? { type: "string" }),
          // A second run resumes the child from its record.
          idempotent: true,
          execute: ({ task }: { task: string }, call) => children.run(setup, task, call as CallContext),
        });
      return {
        tools: subagents.map(toolFor),
        refresh: () => children.closeAbandoned(),
        close: () => children.closeAll(),
      };
    },
  };
}

/** One session's children, by call id. A parked one keeps its sandbox and servers until its call goes on or is dropped. */
class Children {
  readonly #context: CapabilityContext;
  readonly #open = new Map<string, { conversation: Conversation; isWanted(): boolean }>();

  constructor(context: CapabilityContext) {
    this.#context = context;
  }

  async run(setup: Setup, task: string, call: CallContext): Promise<Json> {
    const { record, turn, callId, signal, path, place, index } = call;
    const opening = record.history[lastTurnIndex(record.history)];
    if (opening?.annotations?.outcome) return resultOf(opening.annotations.outcome as TaskOutput);
    if (!opening) admit(turn, setup);

    const { conversation: parent, callbacks, host } = turn.options;
    const { sessionId, inputs } = parent;
    const conversation =
      this.#open.get(callId)?.conversation ??
      new Conversation({ id: newId(), sessionId, inputs, setup, history: record.history, parent });
    const entry = place.record.result(index);
    this.#open.set(callId, {
      conversation,
      isWanted: () => place.record.isOpen(index) && place.record.history[index] === entry,
    });

    let end: TurnEnd | undefined;
    try {
      const options = { conversation, record, callbacks, host, signal, parent: { turn, path } };
      end = await runTurn(options, opening ? undefined : { id: callId, content: promptBlocks(task) });
    } finally {
      if (end?.stop === "ended" || signal.aborted) await this.#close(callId);
    }
    if (end.stop === "ended") return resultOf(end.output);
    throw end.stop === "parked" ? end.parked : new Error("Only the root turn can pause.");
  }

  async closeAbandoned(): Promise<void> {
    await Promise.all(Array.from(this.#open, ([callId, { isWanted }]) => isWanted() || this.#close(callId)));
  }

  /** Throws the first failure, but only once every child is closed. */
  async closeAll(): Promise<void> {
    const closings = Array.from(this.#open.values(), ({ conversation }) => conversation.toolbox.close());
    await Promise.allSettled(closings);
    await Promise.all(closings);
  }

  /** A failed clean-up does not undo the child's answer. */
  async #close(callId: string): Promise<void> {
    const child = this.#open.get(callId);
    this.#open.delete(callId);
    await child?.conversation.toolbox.close().catch((error: unknown) => {
      this.#context.note("agent.cleanup_failed", { call_id: callId, error: messageOf(error) });
    });
  }
}

/** Refuses a child that would go past the limits of any agent above it. */
function admit({ lineage }: Turn, child: Setup): void {
  for (const [depth, { setup, subagents }] of lineage.entries()) {
    const { maxSubagentDepth, maxSubagents } = setup.limits;
    if (lineage.length - depth > maxSubagentDepth)
      throw new ToolError(`Subagents may nest ${maxSubagentDepth} deep. Do the task yourself.`);
    if (subagents >= maxSubagents)
      throw new ToolError(`A turn may start ${maxSubagents} subagents. Do the task yourself.`);
    checkPriced(setup.limits, child.models);
  }
  for (const above of lineage) above.subagents++;
}

/** The child has validated and transformed its answer, which a second pass might not accept. */
function declarationOnly(schema: Schema): Schema {
  const standard = schema["~standard"];
  if (!standard) return schema;
  return Object.create(schema, {
    "~standard": { value: Object.create(standard, { validate: { value: (value: unknown) => ({ value }) } }) },
  });
}

function resultOf(output: TaskOutput): Json {
  if (output.status === "completed") {
    const value = output.value as AnswerValue;
    return value.output === undefined ? value.response : value.output;
  }
  if (output.status !== "failed") throw new ToolError("The agent gave no answer.");
  // The text of an exception, a provider's included, is for the record, as any tool's is.
  const isAboutTheWork = /_limit$|^(output_truncated|empty_reply|refusal|invalid_output)$/.test(output.code ?? "");
  throw new (isAboutTheWork ? ToolError : Error)(`The agent gave no answer. ${output.error}`);
}
