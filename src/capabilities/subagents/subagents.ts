/** Offers other agents as tools. Each runs nested in its call's entry. */
import type { Capability } from "../../loop/capability.js";
import type { AnswerValue, TaskOutput } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import type { Json } from "../../support/json.js";
import { TASK_SCHEMA, tool } from "../../tools/define.js";
import type { Schema } from "../../tools/schema.js";
import type { NestableAgent, Tool } from "../../tools/tool.js";

export interface Subagent {
  readonly name: string;
  readonly description: string;
  readonly outputSchema: Schema | undefined;
  readonly agent: NestableAgent;
}

export function subagentsCapability(subagents: readonly Subagent[]): Capability {
  const tools = subagents.map(toolFor);
  return {
    agents: Object.fromEntries(subagents.map(({ name, agent }) => [name, agent])),
    open: () => ({ tools }),
  };
}

function toolFor({ name, description, outputSchema, agent }: Subagent): Tool {
  return tool({
    name,
    description,
    inputSchema: TASK_SCHEMA,
    outputSchema: declarationOnly(outputSchema ?? { type: "string" }),
    // A second run resumes the child from its record.
    idempotent: true,
    changesFiles: false,
    execute: async ({ task }: { task: string }, { nested }) => resultOf(await nested.runAgent(agent, task)),
  });
}

/**
 * The schema without its validation. The subagent has validated and transformed its answer already, and a second pass
 * might refuse the result.
 */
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
  // The parent model reads a `ToolError`. The text of any other failure, such as a provider's, goes only to the record,
  // as for any tool.
  const isAboutTheWork = /_limit$|^(no_progress|output_truncated|empty_reply|refusal|invalid_output)$/.test(
    output.code ?? "",
  );
  throw new (isAboutTheWork ? ToolError : Error)(`The agent gave no answer. ${output.error}`);
}
