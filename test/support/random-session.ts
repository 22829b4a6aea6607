/** Random sessions with retries, approvals, subagents, steering and cancellations, for property tests. */
import { setImmediate as tick } from "node:timers/promises";
import fc from "fast-check";
import { Agent, ModelError } from "vibe-sdk";
import { scriptedModel } from "vibe-sdk/testing";
import { anyTool, calls } from "./tools";

export function frozen(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

const TOOLS = ["ok", "fails", "reports", "asks", "child", "unknown"];
const step = fc.oneof(
  fc.record({
    text: fc.array(fc.string({ unit: "grapheme" })),
    thinking: fc.option(fc.string(), { nil: undefined }),
    delayMs: fc.constantFrom(undefined, 0),
  }),
  fc
    .array(fc.constantFrom(...TOOLS), { minLength: 1, maxLength: 4 })
    .map((names) => ({ text: "On it.", calls: names.map((name) => ({ name, arguments: { task: "x" } })) })),
  fc.boolean().map((retryable) => ({
    thinking: "Hm",
    text: "Half of",
    error: new ModelError("network", "Dropped.", { retryable }),
  })),
);
const turn = fc.record({
  abortAt: fc.option(fc.nat(6)),
  steerAt: fc.option(fc.nat(6)),
  answers: fc.boolean(),
  slow: fc.boolean(),
});

export const randomSession = fc.record({
  steps: fc.array(step, { maxLength: 12 }),
  turns: fc.array(turn, { minLength: 1, maxLength: 4 }),
});

/** Calls `readTurn` for each turn. It must read `run`, and await `react` with each event. */
export async function playSession({ steps, turns }, readTurn) {
  const tools = [
    anyTool("ok", () => ({ fine: true })),
    anyTool("fails", () => Promise.reject(new Error("no"))),
    anyTool("asks", () => "allowed", { permission: "ask" }),
    anyTool("reports", async (_, { progress }) => {
      for (const percent of [1, 50, 99]) await tick(progress(percent));
    }),
  ];
  const childModel = scriptedModel(({ messages }) =>
    messages.length === 1 ? calls("reports", "asks") : { text: "Child is done.", delayMs: 0 },
  );
  const child = new Agent({ name: "child", description: "A child.", model: childModel, tools });
  const agent = new Agent({
    model: scriptedModel((_, index) => steps[index] ?? "The end."),
    tools,
    subagents: [child],
  });
  await using session = agent.session();
  for (const { abortAt, steerAt, answers, slow } of turns) {
    const controller = new AbortController();
    let count = 0;
    const react = async (event) => {
      if (count === abortAt) controller.abort();
      if (count++ === steerAt) await session.steer("Also this.");
      if (event.type === "callback_call" && answers) await session.answer(event.payload.id, "allow");
      if (slow) await tick();
    };
    await readTurn({ run: session.run("Go.", { signal: controller.signal }), react, agent, session });
  }
}
