import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { Agent, fileStore, RecordView } from "vibe-sdk";
import { call, mistralServer, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { agUiWith, chatWith, storedMessages } from "../support/chat-clients";
import { fold } from "../support/events";
import { propertyRuns } from "../support/property";
import { scratch } from "../support/scratch";
import { as, authenticate, served } from "../support/served";
import { anyTool, failureOf, modelAt } from "../support/tools";

const CARD = /\b\d{4}(?:[ -]?\d{4}){3}\b/;
const SPLIT = ["Your card ", "is 42", "42 4242 ", "4242 424", "2. Thanks", " a lot."];

async function deltasOf(text, redact) {
  const deltas = [];
  const answer = await new Agent({ model: scriptedModel([{ text }]), hooks: { redact } }).run("Go.", {
    onText: (delta) => deltas.push(delta),
  });
  expect(deltas.join("")).toBe(answer.text);
  return deltas;
}

test("only what may become a match is held back", async () => {
  expect(await deltasOf(SPLIT, CARD)).toEqual(["Your card ", "is ", "[redacted]. Thanks", " a lot."]);
  expect(await deltasOf(["In 20", "24 we", " met 12"], CARD)).toEqual(["In ", "2024 we", " met ", "12"]);
});

test("texts are taken as they are, and redactions apply in order", async () => {
  const redact = [
    "a.b",
    { pattern: /\[\w+\]|\d+/, replacement: (match) => `<${match.length}>` },
    { pattern: "x", replacement: "$&" },
  ];
  expect((await deltasOf(["a", ".b axb 1", "23"], redact)).join("")).toBe("<10> a$&b <3>");
});

test("however a text is split, the result is that of replacing in the whole", async () => {
  const patterns = [
    ...[/a+b/, /\bab?\b/, /^a.*$/m, /^ab/, /b$/, /a(?=b+1)/, /a(?!bb)b?/, /(?<=a+)b/, /(?<!1 )ab/, /(a|b)1\1/, /a*/],
    ...[/(?<x>[ab]){2,3}?1/i, /\p{Emoji_Presentation}+/u, /[^\s\]]{3}/, /a|ab|1b1/, /😀a/, /\x61\u0062/, /a[\s\S]*?1/],
    ...[/(?<=a(?=b1))b/, /[(|]a/, /[[a-z]--[b]]{2}/v],
  ];
  const cases = fc.tuple(
    fc.array(fc.constantFrom(...patterns), { minLength: 1, maxLength: 2 }),
    fc.string({ unit: fc.constantFrom("a", "a", "b", "b", "1", " ", "\n", "😀", "("), maxLength: 24, size: "max" }),
    fc.integer({ min: 1, max: 4 }),
  );
  const property = fc.asyncProperty(cases, async ([redact, random, size]) => {
    const text = `${random}#`.repeat(2) + random;
    const replaced = redact.reduce(
      (rest, { source, flags }) => rest.replace(new RegExp(source, `${flags}g`), (match) => match && "[redacted]"),
      text,
    );
    expect((await deltasOf(text.match(new RegExp(`.{1,${size}}`, "gs")), redact)).join("")).toBe(replaced);
  });
  await fc.assert(property, propertyRuns(400));
});

test("a very long match stays hidden", async () => {
  const text = ["Key: ", "sk-", ...Array(20_000).fill("abcd"), " done"];
  expect((await deltasOf(text, /sk-\w+/)).join("")).toBe("Key: [redacted] done");
});

test("no part of a match in thinking, a subagent, a specialist or a summary reaches an HTTP caller or the store", async () => {
  const reply = { thinking: SPLIT.join(""), text: SPLIT };
  const agent = (name) => new Agent({ name, description: name, model: scriptedModel(() => reply) });
  const folder = scratch();
  const { remote } = await served([call("child", { task: "Go." }), call("transfer_to_billing")], {
    subagents: [agent("child")],
    handoffs: [agent("billing")],
    hooks: { redact: CARD },
    store: fileStore(folder),
  });
  await using session = remote.session();
  const { events } = await fold(session.run("Go."));
  expect(await session.compact()).toBe(true);
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
  const stored = files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8")).join();
  for (const seen of [JSON.stringify(events), stored]) {
    expect(seen).toContain("Your card is [redacted]. Thanks");
    expect(seen).not.toMatch(/is 42|4242 /);
  }
});

test("what is held back is dropped when the turn is cancelled", async () => {
  const stop = new AbortController();
  const agent = new Agent({
    model: scriptedModel([{ text: ["It is 4242", " 4242"], delayMs: 1 }]),
    hooks: { redact: CARD },
  });
  const { state } = await failureOf(agent.run("Go.", { signal: stop.signal, onText: () => stop.abort() }));
  expect(state.history.at(-1).payload.content).toEqual([{ type: "text", text: "It is " }]);
});

test("a retry starts afresh", async () => {
  await using server = await mistralServer([{ text: SPLIT, fault: "drop" }, { text: SPLIT }]);
  let shown = "";
  await new Agent({ model: modelAt(server), hooks: { redact: CARD } }).run("Go.", {
    onText: (text) => (shown += text),
  });
  expect([shown, server.requests.length]).toEqual(["Your card is [redacted]. Thanks a lot.", 2]);
});

test("the answer of a tool that ends the turn is redacted", async () => {
  const tools = [anyTool("card", () => SPLIT.join(""), { endsTurn: true })];
  const { text } = await new Agent({ model: scriptedModel([call("card")]), tools, hooks: { redact: CARD } }).run("Go.");
  expect(text).toBe("Your card is [redacted]. Thanks a lot.");
});

test.each([[""], [() => ""], [{ patern: /a/ }], [[{ pattern: /a/, replacement: 1 }]]])(
  "%j is no redaction",
  (redact) => {
    expect(() => new Agent({ model: scriptedModel([]), hooks: { redact } })).toThrow(/hooks\.redact/);
  },
);

test.each([
  ["guardrail", { beforeTurn: () => ({ refuse: "No." }) }, "Hi."],
  ["guardrail", { afterModel: () => ({ refuse: "No." }) }, "Hi."],
  ["model", { afterModel() {} }, { text: "No.", finishReason: "refusal" }],
])("a caller can tell that the %s refused", async (refusedBy, hooks, reply) => {
  const { agent, remote } = await served(() => reply, { hooks });
  for (const each of [agent, remote])
    expect(await failureOf(each.run("Go."))).toMatchObject({ code: "refusal", refusedBy });
});

test("a server's users see calls redacted in a session in which nothing has failed", async () => {
  const card = "4111111111111111";
  const options = { tools: [anyTool("find", (args) => `Card ${args.card}`)], hooks: { redact: [/\d{16}/] } };
  const script = ({ messages }) => (messages.at(-1).role === "user" ? call("find", { card }) : "Done.");
  const { server, raw } = await served(script, options, { authenticate });
  const textAt = async (route, body?) => (await raw(route, body, { "x-user": "ann" })).text();
  const events = [];
  for await (const event of as(server, "ann").session({ id: "one" }).run("Find it")) events.push(event);
  for (const seen of [
    JSON.stringify(events),
    await textAt("GET /sessions/one"),
    await textAt("GET /sessions/one/history"),
    await textAt("GET /sessions/one/events?until=ended"),
    await textAt("POST /run", { input: "Find it" }),
  ]) {
    expect(seen).toContain("Card [redacted]");
    expect(seen).not.toContain(card);
  }
});

test("a server's users see a call as its approver edited it, and redacted", async () => {
  const card = "4111111111111111";
  const refund = anyTool("refund", ({ amount }) => `Paid ${amount}`, { permission: "ask" });
  const options = { tools: [refund], hooks: { redact: [/\d{16}/] } };
  const { server } = await served([call("refund", { card, amount: 400 }), "Done."], options, { authenticate });
  const chat = chatWith(server, { user: "ann" });
  await chat.sendMessage({ text: "Refund it" });
  const session = as(server, "ann").session({ id: chat.id });
  const { history } = await session.resumeToCompletion({
    onApproval: () => ({ decision: "allow", arguments: { card, amount: 20 } }),
  });

  const input = { card: "[redacted]", amount: 20 };
  expect(new RecordView(history).items.find(({ type }) => type === "call").input).toEqual(input);
  const { parts } = (await storedMessages(server, "ann")).at(-1);
  expect(parts).toContainEqual(expect.objectContaining({ input, output: "Paid 20" }));
});

test("a server's users see a call's arguments and result redacted, while the tool and the model get them whole", async () => {
  const card = "4111111111111111";
  const tools = [
    anyTool("find", (args) => ({ text: `Card ${args.card}`, number: Number(args.card) })),
    anyTool("fail", () => Promise.reject(new Error(`No ${card}`))),
  ];
  const script = [call("find", { card }), call("fail"), "Done."];
  const options = { tools, hooks: { redact: [/\d{16}/] }, toolErrors: "show" };
  const { server, model, raw } = await served([...script, ...script, ...script], options, { authenticate });
  const [user, headers] = ["ann", { "x-user": "ann" }];
  const chat = chatWith(server, { user });
  await chat.sendMessage({ text: "Find it" });
  expect(chat.lastMessage.parts[1]).toMatchObject({
    input: { card: "[redacted]" },
    output: { text: "Card [redacted]", number: "[redacted]" },
  });
  expect(JSON.stringify(model.requests[1].messages.at(-1))).toContain(`Card ${card}`);

  const agUi = agUiWith(server, { user, initialMessages: [{ id: "m", role: "user", content: "Again" }] });
  await agUi.runAgent();
  const events = [];
  for await (const event of as(server, user).session({ id: "one" }).run("Once more")) events.push(event);
  const stored = await (await raw("GET /sessions/one", undefined, headers)).json();
  for (const seen of [chat.messages, agUi.messages, events, stored, await storedMessages(server, user)]) {
    expect(JSON.stringify(seen)).toContain("No [redacted]");
    expect(JSON.stringify(seen)).not.toContain(card);
  }
});
