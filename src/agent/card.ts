import { APPROVAL } from "../protocol/events.js";
import type { Card } from "../session/backend.js";
import { APPROVAL_DECISION, APPROVAL_REQUEST, PROMPT } from "../session/server-wire.js";
import type { JsonObject } from "../support/json.js";
import { ANY, object, STRING } from "../support/json-schema.js";
import { type Schema, toJsonSchema } from "../tools/schema.js";
import type { SessionInput, Tool } from "../tools/tool.js";
import type { Agent } from "./agent.js";

type Described = { name: string; description: string; inputSchema: Schema; outputSchema?: Schema | undefined };

const APPROVAL_TASK = {
  name: APPROVAL,
  description: "Allow or deny a tool call.",
  inputSchema: APPROVAL_REQUEST,
  outputSchema: APPROVAL_DECISION,
};

/** The agent as the task protocol describes it, with its client tools and approvals as callbacks. */
export async function cardOf(agent: Agent): Promise<Card> {
  const { name = "agent", description = "", setup } = agent;
  const output = setup.outputSchema && (await toJsonSchema(setup.outputSchema, "input", name));
  const outputSchema = object({ response: STRING, ...(output && { output }) });
  const callbacks = [...new Set(clientToolsOf(agent)), APPROVAL_TASK];
  const card = await describe({ name, description, inputSchema: PROMPT, outputSchema }, callbacks);
  if (setup.inputs.length === 0) return card;
  const inputs = await Promise.all(setup.inputs.map(async (input) => [input.name, await schemaOf(input)] as const));
  return { ...card, session_inputs: object(Object.fromEntries(inputs)) };
}

function clientToolsOf({ setup, options: { handoffs = [] } }: Agent): Tool[] {
  return [...setup.tools.filter((tool) => tool.answeredByHost), ...handoffs.flatMap(clientToolsOf)];
}

/** An input without a schema is typed as a string. One whose schema has no JSON form is still checked when given. */
async function schemaOf({ name, schema }: SessionInput): Promise<JsonObject> {
  return schema ? toJsonSchema(schema, "input", name).catch(() => ANY) : STRING;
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
