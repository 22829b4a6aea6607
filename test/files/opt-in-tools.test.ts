import { Agent, askUserQuestion, memoryStore, todo, todosOf } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { fold, outputsOf, toolTexts } from "../support/events";
import { runCall } from "../support/tool-calls";

const todos = [
  { content: "Read", status: "completed" },
  { content: "Fix", status: "in_progress" },
];

test("the todo list outlasts a restart and a refused update", async () => {
  const store = memoryStore();
  const turn = async (...steps) => {
    const model = scriptedModel([...steps, "Done."]);
    await using session = new Agent({ model, store, tools: [todo()] }).session({ id: "s" });
    return await session.runToCompletion("Go.");
  };
  await turn(call("todo", { todos }), call("todo", { todos: [{ content: "Bad", status: "later" }] }));
  const state = await turn(call("todo"));
  expect(outputsOf(state).at(-1).value).toEqual({ todos, counts: { completed: 1, in_progress: 1 } });
  expect(todosOf(state.history)).toEqual(todos);
  expect(todosOf((await turn(call("todo", { todos: [] }))).history)).toEqual([]);
});

test("sessions that share the todo tool do not share a list", async () => {
  const tools = [todo()];
  await runCall({ tools }, "todo", { todos });
  expect((await runCall({ tools }, "todo", {})).value.todos).toEqual([]);
});

const questions = [{ question: "Which?", options: [{ label: "Tea" }, { label: "Coffee" }] }];
const answered = { answers: [{ question: "Which?", answer: "Tea" }] };

test("a handler answers ask_user_question", async () => {
  const handler = ({ questions: [{ question, options }] }) => ({ answers: [{ question, answer: options[0].label }] });
  const tools = [askUserQuestion({ handler })];
  expect((await runCall({ tools }, "ask_user_question", { questions })).value).toEqual(answered);
  expect((await runCall({ tools }, "ask_user_question", { questions: [] })).error).toMatch(/Invalid arguments/);
});

test("askUserQuestion refuses an option that it would ignore", () => {
  expect(() => askUserQuestion({ onAsk: () => answered } as never)).toThrow(/askUserQuestion\(\).*onAsk/);
});

test("without a handler, the question waits for the host", async () => {
  const model = scriptedModel([call("ask_user_question", { questions }), "Tea it is."]);
  await using session = new Agent({ model, tools: [askUserQuestion()] }).session();
  await fold(session.run("Go."));
  const [callback] = await session.callbacks();
  expect(callback).toMatchObject({ name: "ask_user_question", input: { questions } });
  await session.answer(callback.id, answered);
  await fold(session.resume());
  expect(toolTexts(model.requests[1])).toEqual([JSON.stringify(answered)]);
});
