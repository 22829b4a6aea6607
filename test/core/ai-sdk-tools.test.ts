import { dynamicTool, jsonSchema, modelMessageSchema, tool, zodSchema } from "ai";
import { Agent, fromAiSdkTools } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { z as z3 } from "zod/v3";

const CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const inputSchema = z.object({ city: z.string() });

async function run(tools, steps, options = {}) {
  const model = scriptedModel([...steps, "Done"]);
  const answer = await new Agent({ model, tools: fromAiSdkTools(tools, { context: { user: "ada" } }) }).run(
    "Go",
    options,
  );
  return { answer, model, results: model.requests.at(-1).messages.filter(({ role }) => role === "tool") };
}

test.each([
  ["zod", inputSchema],
  ["zodSchema() of zod 3", zodSchema(z3.object({ city: z3.string() }))],
  ["jsonSchema()", jsonSchema(CITY)],
  ["a promised jsonSchema()", jsonSchema(async () => CITY)],
  ["a lazy schema", () => zodSchema(inputSchema)],
])("a tool with %s is declared, checked and run", async (_, schema) => {
  const weather = tool({ description: "Weather.", inputSchema: schema, execute: ({ city }) => `sunny in ${city}` });
  const { model, results } = await run({ weather }, [call("weather"), call("weather", { city: "Paris" })]);
  expect(model.requests[0].tools).toMatchObject([{ name: "weather", description: "Weather.", parameters: CITY }]);
  expect(results).toMatchObject([{ isError: true, text: expect.stringContaining("city") }, { text: "sunny in Paris" }]);
});

test("execute gets the call's id, a signal, the context and the messages in the AI SDK's form", async () => {
  const seen = [];
  const look = dynamicTool({ inputSchema: z.object({}), execute: (_, options) => seen.push({ ...options }) });
  const { answer } = await run({ look }, [call("look"), call("look")]);
  expect(seen[1]).toMatchObject({ toolCallId: answer.toolCalls[1].id, experimental_context: { user: "ada" } });
  expect(seen[1].abortSignal).toBeInstanceOf(AbortSignal);
  expect(seen[1].messages.map((message) => modelMessageSchema.parse(message).role)).toEqual([
    "user",
    "assistant",
    "tool",
  ]);
});

test("needsApproval asks first, and a tool without execute is the host's to answer", async () => {
  const execute = vi.fn(() => "paid");
  const pay = tool({ inputSchema, needsApproval: async ({ city }) => city === "Oslo", execute });
  const where = tool({ inputSchema: z.object({}), outputSchema: z.string() });
  const steps = [call("pay", { city: "Rome" }), call("pay", { city: "Oslo" }), call("where")];
  const { answer } = await run({ pay, where }, steps, { onApproval: () => "deny", onCallback: () => "Lyon" });
  expect(answer.toolCalls.map(({ state }) => state)).toEqual(["completed", "denied", "completed"]);
  expect([execute.mock.calls.length, answer.toolCalls[2].output.value]).toEqual([1, "Lyon"]);
});

test("a generator's last value is its result, and toModelOutput decides what the model gets", async () => {
  const shoot = tool({
    inputSchema: z.object({}),
    async *execute() {
      yield { png: "" };
      yield { png: "iVBORw0KGgo=" };
    },
    toModelOutput: async ({ output }) => ({
      type: "content",
      value: [
        { type: "text", text: "A screen." },
        { type: "image-data", data: output.png, mediaType: "image/png" },
      ],
    }),
  });
  const { answer, results } = await run({ shoot }, [call("shoot")]);
  expect(results).toMatchObject([{ text: "A screen.", images: [{ image_url: "data:image/png;base64,iVBORw0KGgo=" }] }]);
  expect(answer.toolCalls[0].output.annotations).toEqual({ output: { png: "iVBORw0KGgo=" } });
});

test("what cannot be used is refused with the remedy", () => {
  const weather = tool({ inputSchema, execute: () => "" });
  for (const tools of [{ weather }, [weather]])
    expect(() => new Agent({ model: scriptedModel([]), tools })).toThrow("fromAiSdkTools()");
  expect(() => fromAiSdkTools([weather])).toThrow("by name");
  expect(() => fromAiSdkTools({ search: { ...weather, type: "provider" } })).toThrow("provider");
});
