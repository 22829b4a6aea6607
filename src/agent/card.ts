import { APPROVAL } from "../protocol/events.js";
import type { Card } from "../session/backend.js";
import { APPROVAL_DECISION, APPROVAL_REQUEST, PROMPT } from "../session/server-wire.js";
import { object, STRING } from "../support/json-schema.js";
import { type Schema, toJsonSchema } from "../tools/schemas/schema.js";
import type { Agent } from "./agent.js";

type Described = { name: string; description: string; inputSchema: Schema; outputSchema?: Schema | undefined };

const APPROVAL_TASK = {
  name: APPROVAL,
  description: "Allow or deny a tool call.",
  inputSchema: APPROVAL_REQUEST,
  outputSchema: APPROVAL_DECISION,
};

/** The agent as the task protocol describes it, with its client tools and approvals as callbacks. */
export async function cardOf({ name = "agent", description = "", setup }: Agent): Promise<Card> {
  const output = setup.outputSchema && (await toJsonSchema(setup.outputSchema, "input", name));
  const outputSchema = object({ response: STRING, ...(output && { output }) });
  const callbacks = [...setup.tools.filter((tool) => tool.answeredByHost), APPROVAL_TASK];
  return describe({ name, description, inputSchema: PROMPT, outputSchema }, callbacks);
}

async function describe(task: Described, callbacks: readonly Described[] = []): Promise<Card> {
  const { name, description, inputSchema, outputSchema } = task;
  return {
    name,
    description,
    input_schema: await toJsonSchema(inputSchema, "input", name),
    output_schema: outputSchema ? await toJsonSchema(outputSchema, "input", name) : null,
    callbacks: await Promise.all(
      callbacks.map(async (each) => ({ type: "task_callback", card: await describe(each) })),
    ),
  };
}
