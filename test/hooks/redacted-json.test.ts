import fc from "fast-check";
import { Agent } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { propertyRuns } from "../support/property";
import { as, authenticate, served } from "../support/served";
import { anyTool } from "../support/tools";

const CARD = "4111 1111 1111 1111";
const redact = [/\b\d(?:[ -]?\d){12,18}\b/, { pattern: /[\w.+-]+@[\w.-]+/, replacement: "[email]" }];
/** In JSON each line break is `\n`, whose `n` would join the word after it. */
const NOTE = { note: `Card:\n${CARD}\nann@example.com` };
const REDACTED = { note: "Card:\n[redacted]\n[email]" };
const outputSchema = { type: "object" };

test("a match at the start of a line is redacted in a typed answer", async () => {
  const model = scriptedModel([JSON.stringify(NOTE)]);
  expect((await new Agent({ model, outputSchema, hooks: { redact } }).run("Go.")).output).toEqual(REDACTED);
});

test("and in the answer of a tool that ends the turn", async () => {
  const tools = [anyTool("find", () => NOTE, { endsTurn: true })];
  const agent = new Agent({ model: scriptedModel([call("find")]), tools, hooks: { redact } });
  expect((await agent.run("Go.")).output).toEqual(REDACTED);
});

test("and in a call that the model is still writing", async () => {
  const { server } = await served(
    [call("save", NOTE), "Done."],
    { tools: [anyTool("save", () => "Saved.")], hooks: { redact } },
    { authenticate },
  );
  let draft = "";
  for await (const { payload } of as(server, "ann").session().run("Go."))
    for (const { op, path, value } of payload.patches ?? []) if (op === "append" && /drafts/.test(path)) draft += value;
  expect(draft).toBe(JSON.stringify(REDACTED));
});

test("a backslash in a reply that is not JSON is an ordinary character", async () => {
  const agent = new Agent({ model: scriptedModel([String.raw`"C:\Users\nancy"`]), hooks: { redact: "nancy" } });
  expect((await agent.run("Go.")).text).toBe(String.raw`"C:\Users\[redacted]"`);
});

test("however JSON is spelt and split, the result is that of replacing in its strings", async () => {
  const cases = fc.tuple(
    fc.array(fc.constantFrom(/\bab?\b/, /é+/, /a\sb/, /\\n/, /😀a/u, /(?<=\n)b/, /a"/), { minLength: 1, maxLength: 2 }),
    fc.string({ unit: fc.constantFrom("a", "b", "n", "é", "\n", "\t", "\\", '"', "😀"), maxLength: 24, size: "max" }),
    fc.integer({ min: 1, max: 7 }),
    fc.boolean(),
  );
  const property = fc.asyncProperty(cases, async ([patterns, random, size, isAscii]) => {
    const escaped = (char) => (isAscii ? `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}` : char);
    const json = JSON.stringify({ x: `${random}#` }).replace(/[^ -~]/g, escaped);
    const model = scriptedModel([{ text: json.match(new RegExp(`.{1,${size}}`, "gs")) }]);
    const x = patterns.reduce(
      (rest, each) => rest.replace(new RegExp(each, `${each.flags}g`), "[redacted]"),
      `${random}#`,
    );
    expect((await new Agent({ model, outputSchema, hooks: { redact: patterns } }).run("Go.")).output).toEqual({ x });
  });
  await fc.assert(property, propertyRuns(200));
});

test("a pinned result that a compaction carries forward is redacted for a server's users, and whole for the model", async () => {
  const { server, model, raw } = await served(
    [call("find"), "Done.", "Summary.", "Again."],
    { tools: [anyTool("find", () => NOTE, { pinned: true })], hooks: { redact } },
    { authenticate },
  );
  await using session = as(server, "ann").session({ id: "one" });
  await session.runToCompletion("Go.");
  expect(await session.compact()).toBe(true);
  await session.runToCompletion("Go on.");
  expect(JSON.stringify(model.requests.at(-1).messages)).toContain(CARD);
  const seen = await (await raw("GET /sessions/one", undefined, { "x-user": "ann" })).text();
  expect(seen).toContain("The latest result of find");
  expect(seen).not.toContain(CARD);
});
