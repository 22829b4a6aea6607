import { existsSync } from "node:fs";
import { Agent, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { editOf, folder } from "../files/folder";
import { toolTexts } from "../support/events";

const lines = (name, count = 150) => Array.from({ length: count }, (_, n) => `${name} has "line" ${n};\n`).join("");
const idIn = (text) => Number(/read_output id (\d+)/.exec(text)[1]);
const filler = tool({
  name: "filler",
  description: "Fills.",
  inputSchema: { type: "object" },
  expires: true,
  execute: ({ step }) => lines(`step ${step}`),
});
const fill = (count, from = 0) => Array.from({ length: count }, (_, n) => call("filler", { step: from + n }));
const firstReply = ({ messages }) => messages.find(({ role }) => role === "assistant");

async function work(place, steps) {
  const model = scriptedModel([...steps, "Done."]);
  await new Agent({ model, ...place.options, tools: [filler], permissions: () => "allow" }).run("Go.");
  return model.requests.at(-1);
}

test.each([
  ["write_file", { path: "new", content: lines("new") }, { path: "new", content: expect.any(String) }],
  [
    "search_replace",
    editOf("f", "old", lines("new")),
    { file_path: "f", content: [{ old_str: expect.any(String), new_str: expect.any(String) }] },
  ],
  [
    "bash",
    { command: `cat > new <<'END'\n${lines("new")}END` },
    { command: expect.stringMatching(/^cat > new <<'END' /) },
  ],
])("the arguments of an old %s keep their shape, and can be read back", async (name, args, shape) => {
  const sent = (request) => firstReply(request).toolCalls[0].arguments;
  const last = await work(folder({ f: "old" }), [
    call(name, args),
    ...fill(30),
    (request) => call("read_output", { id: idIn(sent(request)) }),
  ]);
  expect(JSON.parse(sent(last))).toEqual(shape);
  expect(sent(last).length).toBeLessThan(150);
  expect(toolTexts(last).at(-1)).toContain(lines("new").trim());
});

test("a call that copies a shortened one is refused", async () => {
  const place = folder();
  const last = await work(place, [
    call("write_file", { path: "a", content: lines("a") }),
    ...fill(30),
    (request) => call("write_file", { ...JSON.parse(firstReply(request).toolCalls[0].arguments), path: "b" }),
  ]);
  expect(toolTexts(last).at(-1)).toContain("Send the real text");
  expect(existsSync(place.at("b"))).toBe(false);
});

test("old thinking is shortened, and can be read back", async () => {
  const thinking = lines("thought");
  const last = await work(folder(), [
    { thinking, calls: [{ name: "filler", arguments: {} }] },
    ...fill(30),
    (request) => call("read_output", { id: idIn(firstReply(request).thinking.thinking) }),
  ]);
  expect(firstReply(last).thinking.thinking.length).toBeLessThan(100);
  expect(toolTexts(last).at(-1)).toBe(thinking.trim());
});

test("a result that a later one has replaced goes with the next batch, however recent it is", async () => {
  const read = call("read_file", { path: "f" });
  const edit = call("search_replace", editOf("f", '" 0;', '" 0!'));
  const texts = toolTexts(await work(folder({ f: lines("f", 1000) }), [...fill(16), read, edit, read, ...fill(5, 16)]));
  expect(texts.slice(15, 19)).toEqual([
    lines("step 15"),
    expect.stringContaining("Old result"),
    "Edited f:1",
    expect.stringContaining("0!"),
  ]);
});

test("a result that has not changed points to the earlier one, which then stays", async () => {
  const read = call("read_file", { path: "f" });
  const rounds = [0, 1, 2, 3, 4].flatMap((n) => [...fill(7, 7 * n), read]);
  const texts = toolTexts(
    await work(folder({ f: lines("f") }), [
      read,
      ...rounds,
      (request) => call("read_output", { id: idIn(toolTexts(request).at(-1)) }),
      call("search_replace", editOf("f", '" 0;', '" 0!')),
      read,
    ]),
  );
  expect(texts[0]).toBe(lines("f"));
  expect(texts[1]).toContain("Old result");
  expect(texts.filter((text) => text.startsWith("[Unchanged"))).toHaveLength(5);
  expect(texts.at(-3)).toBe(lines("f").trim());
  expect(texts.at(-1)).toBe(lines("f").replace(";", "!"));
});

test("a result is sent whole again once the earlier one has gone", async () => {
  const read = call("read_file", { path: "f" });
  const texts = toolTexts(await work(folder({ f: lines("f") }), [read, ...fill(30), read]));
  expect([texts[0], texts.at(-1)]).toEqual([expect.stringContaining("Old result"), lines("f")]);
});
