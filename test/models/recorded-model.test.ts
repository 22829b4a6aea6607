import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent } from "vibe-sdk";
import { call, mistralServer, recordedModel } from "vibe-sdk/testing";
import { afterEach, expect, test, vi } from "vitest";
import { scratch } from "../support/scratch";
import { echo, modelAt, PIXEL } from "../support/wire";

const KEY = "a-key-that-must-stay-out";
afterEach(() => vi.unstubAllEnvs());

/** Records a tool loop for each city at once. `play` runs the same again, with the server gone. */
async function recorded(cities = ["Paris"], options = {}) {
  vi.stubEnv("MISTRAL_API_KEY", KEY);
  const file = join(scratch(), "recordings", "weather.jsonl");
  const server = await mistralServer(({ body: { messages } }, index) => {
    if (index === 0) return { status: 503 };
    const city = /in (\w+)/.exec(JSON.stringify(messages))[1];
    return messages.at(-1).role === "user"
      ? call("echo", { city })
      : { thinking: `It is ${KEY}`, text: `Sunny in ${city}.` };
  });
  async function play({ instructions = "Be brief.", execute, order = cities } = {}) {
    const model = recordedModel(file, modelAt(server), options);
    const agent = new Agent({ model, instructions, tools: [echo(execute)] });
    const prompts = order.map((city) => [
      { type: "text", text: `Weather in ${city}? ${process.env.MISTRAL_API_KEY}` },
      PIXEL,
    ]);
    return { model, answers: await Promise.all(prompts.map((prompt) => agent.run(prompt))) };
  }
  const first = await play();
  await server.close();
  return { file, first, play };
}

test("a refusal that was retried while recording does not fail the replay", async () => {
  const file = join(scratch(), "retried.jsonl");
  await using server = await mistralServer([{ status: 400, message: "tool_use_failed" }, "Hello."]);
  for (const record of [true, false]) {
    const model = recordedModel(file, modelAt(server), { record });
    expect((await new Agent({ model }).run("Hi")).text).toBe("Hello.");
    model.assertConsumed();
  }
});

test("a replay gives the recorded answers, calls and costs in any order, and the file holds no key", async () => {
  const { file, first, play } = await recorded(["Paris", "Oslo", "Rome"]);
  vi.stubEnv("MISTRAL_API_KEY", "another-key-on-another-machine");
  const { model, answers } = await play({ order: ["Rome", "Oslo", "Paris"] });
  const gist = ({ text, usage, toolCalls }) => [text, usage, toolCalls.map(({ name, input }) => [name, input])];
  expect(answers.reverse().map(gist)).toEqual(first.answers.map(gist));
  expect([first.model.isRecording, model.isRecording]).toEqual([true, false]);
  model.assertConsumed();
  const text = readFileSync(file, "utf8");
  expect([text.includes(KEY), text.includes("base64"), text.split("Be brief.").length]).toEqual([false, false, 2]);
  expect((await play({ order: ["Oslo"] })).model.assertConsumed).toThrow("used 2 of the 6");
});

test("a changed request fails with the place and both texts", async () => {
  const { play } = await recorded();
  await expect(play({ instructions: "Be long." })).rejects.toThrow(
    /its instructions:\n.*Be brief.*\n.*Be long.*\n.*VIBE_RECORD=1/,
  );
  await expect(play({ execute: () => "rain" })).rejects.toThrow(
    /message 3:\n {2}recorded: .*Paris.*\n {2}sent: .*rain/,
  );
});

test("ignored text may change", async () => {
  const { play } = await recorded(["Paris"], { ignore: [/Be \w+/] });
  expect((await play({ instructions: "Be long." })).answers[0].text).toBe("Sunny in Paris.");
});

test("a file survives a BOM, CRLF and a failed recording, and damage is named", async () => {
  const { file, play } = await recorded();
  const text = readFileSync(file, "utf8");
  vi.stubEnv("VIBE_RECORD", "1");
  await expect(play()).rejects.toMatchObject({ code: "network" });
  expect(readFileSync(file, "utf8")).toBe(text);
  vi.stubEnv("VIBE_RECORD", "");
  writeFileSync(file, `\ufeff${text.replaceAll("\n", "\r\n\r\n")}`);
  expect((await play()).answers[0].text).toBe("Sunny in Paris.");
  writeFileSync(file, text.slice(0, -20));
  await expect(play()).rejects.toThrow(/Entry 2 of .* is damaged/);
});
