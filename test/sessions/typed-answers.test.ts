import { Agent } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { fold } from "../support/events";
import { anyTool } from "../support/tools";

const outputSchema = z.object({ due: z.string().transform((text) => new Date(text)) });
const GOOD = '{"due":"2030-01-01"}';
const agentFor = (model) => new Agent({ model, outputSchema, tools: [anyTool("lookup", () => "2030")] });

test.each([[GOOD], [`Here it is:\n\`\`\`json\n${GOOD}\n\`\`\``]])(
  "gives a validated output alongside tools: %j",
  async (reply) => {
    const model = scriptedModel([call("lookup"), reply]);
    expect((await agentFor(model).run("When?")).output).toEqual({ due: new Date("2030-01-01") });
    expect(model.requests[0].instructions).toContain('"due"');
  },
);

test("a bad answer is sent back with the reason, in a session too", async () => {
  const model = scriptedModel(["Soon.", '{"due":7}', GOOD]);
  await using session = agentFor(model).session();
  expect((await fold(session.run("When?"))).result.output.value).toEqual({
    response: GOOD,
    output: { due: "2030-01-01T00:00:00.000Z" },
  });
  expect(model.requests[2].messages.at(-1).content[0].text).toMatch(/due: .*string/);
});

test("repair is bounded, and invalid output is never success", async () => {
  const model = scriptedModel(() => `${GOOD} or ${GOOD}`);
  await expect(agentFor(model).run("When?")).rejects.toMatchObject({ code: "invalid_output" });
  expect(model.requests).toHaveLength(3);
});

const ORDER = { type: "object", properties: { n: { type: "number" }, note: { type: "string" } }, required: ["n"] };
const Order = z.object({ n: z.number(), note: z.string().optional() });

test.each(['{"n":"1"}', '{"n":1,"note":null}', '```json\n{"n":"1"}\n```'])(
  "a slip with one meaning costs no model call: %j",
  async (reply) => {
    for (const outputSchema of [ORDER, Order]) {
      const { output, text } = await new Agent({ model: scriptedModel([reply]), outputSchema }).run("How many?");
      expect([output, text]).toEqual([{ n: 1 }, reply]);
    }
  },
);

test.each([
  [Order, '{"n":"one"}'],
  [Order, '{"n":null}'],
  [Order, '{"n":"12345678901234567890"}'],
  [Order, 'Either {"n":1} or {"n":2}.'],
  [Order, 'I could not count them. Otherwise I would answer {"n":1}.'],
  [Order, '{"n":1,"remark":"Urgent."}'],
  [Order, 'They are [{"n":1}, and more'],
  [ORDER, '{"n":"1","more":2}'],
  [z.array(Order), 'The first is {"n":1}.'],
  [Order.partial(), "I cannot fill in {}."],
  [Order.partial(), 'I cannot fit {"type":"object"}.'],
])("any other is sent back: %#", async (outputSchema, reply) => {
  const model = scriptedModel(() => reply);
  await expect(new Agent({ model, outputSchema }).run("How many?")).rejects.toMatchObject({ code: "invalid_output" });
});

test("a repaired answer keeps what JSON cannot hold", async () => {
  expect((await agentFor(scriptedModel([GOOD.replace("due", "Due")])).run("When?")).output).toEqual({
    due: new Date("2030-01-01"),
  });
});

test.each([
  ['{"title":"Pay","due_date":"May"}', { title: "Pay", dueDate: "May" }],
  ['```json\n{"title":"Pay","DueDate":"May"}\n```', { title: "Pay", dueDate: "May" }],
  ['{"title":"Pay","due_date":5}', { title: "Pay", dueDate: "June" }],
  ['{"title":"Pay","deadline":"May"}', { title: "Pay", dueDate: "June" }],
  ['{"title":"Pay","dueDate":"May","reasoning":"Because."}', { title: "Pay", dueDate: "May" }],
])("an optional field is not lost for its spelling: %j", async (reply, output) => {
  const model = scriptedModel([reply, '{"title":"Pay","dueDate":"June"}']);
  const outputSchema = z.object({ title: z.string(), dueDate: z.string().optional() });
  expect((await new Agent({ model, outputSchema }).run("What?")).output).toEqual(output);
});

test.each([
  [
    { type: "object", properties: { dueDate: { type: "string" } } },
    { due_date: "May", notes: "x" },
    { due_date: "May", notes: "x" },
  ],
  [
    z.preprocess(({ deadline }) => ({ due: deadline }), z.object({ due: z.string().optional() })),
    { deadline: "May" },
    { due: "May" },
  ],
])("a field that the schema keeps or maps is no slip: %#", async (outputSchema, reply, output) => {
  const model = scriptedModel([JSON.stringify(reply)]);
  expect((await new Agent({ model, outputSchema }).run("When?")).output).toEqual(output);
});
