import { applyPatches, createTaskState, RunError } from "vibe-sdk";
import { sessionSync } from "vibe-sdk/sync";
import { expect, test } from "vitest";

const module = new URL("fixtures/sync-agent.mjs", import.meta.url);

test("blocks until the answer, with async tools and handlers on this thread", () => {
  using session = sessionSync(module, { id: "mine" });
  const deltas = [];
  expect(session.runToCompletion("slow", { onText: (delta) => deltas.push(delta) }).output.value.response).toBe(
    "It said later",
  );
  expect([session.id, deltas]).toEqual(["mine", ["It", " said", " later"]]);
  expect(session.runToCompletion("risky", { onApproval: () => "allow" }).output.value.response).toBe("It said ran");
});

test("streams events that fold to the history, and takes answers between them", () => {
  using session = sessionSync(module);
  session.runToCompletion("slow");
  let state = createTaskState("risky");
  for (const { type, payload } of session.run("risky")) {
    if (type === "history_update") state = applyPatches(state, payload.patches);
    if (type === "callback_call") session.answer(payload.id, "allow");
  }
  expect(session.state()).toMatchObject({ output: { status: "completed" }, history: state.history });
});

test("each history is whole, after a rewind and after the caller has emptied an earlier one", () => {
  using session = sessionSync(module);
  const first = session.runToCompletion("slow");
  const entries = first.history.splice(0);
  const second = session.runToCompletion("slow");
  expect(second.history).toHaveLength(2 * entries.length);
  expect(second.history.slice(0, entries.length)).toEqual(entries);
  session.rewind(second.id);
  expect(session.state().history).toEqual(entries);
  const third = [...session.run("slow")].at(-1).payload.result;
  expect(third.history[entries.length].annotations.turn.id).toBe(third.id);
});

test("errors keep their class, a parked turn resumes, and leaving early cancels", () => {
  using session = sessionSync(module);
  expect(() => session.runToCompletion("risky")).toThrow(RunError);
  session.answer(session.callbacks()[0].id, "deny");
  expect(session.resumeToCompletion().output.value.response).toMatch(/denied/);
  for (const _ of session.run("wait")) break;
  expect(session.state().output.status).toBe("canceled");
});

test("a grant is listed, and asks again once it is revoked", () => {
  using session = sessionSync(module);
  session.runToCompletion("risky", { onApproval: () => ({ decision: "allow", scope: "session" }) });
  expect(session.runToCompletion("risky").output.status).toBe("completed");
  expect(session.grants().map((grant) => session.revokeGrant(grant))).toEqual([true]);
  expect(() => session.runToCompletion("risky")).toThrow(/waits for approval of risky/);
});

test("a fork has its own history and handlers, and outlives the original", () => {
  using original = sessionSync(module);
  const first = original.runToCompletion("slow");
  using fork = original.fork({ id: "fork" });
  const heard = { original: "", fork: "" };
  const onText = (name) => (delta) => (heard[name] += delta);
  const events = original.run("slow", { onText: onText("original") })[Symbol.iterator]();
  events.next();
  fork.runToCompletion("risky", { onText: onText("fork"), onApproval: () => "allow" });
  expect([...events].at(-1).payload.result.output.status).toBe("completed");
  expect(heard).toEqual({ original: "It said later", fork: "It said ran" });
  original.close();
  expect(fork.runToCompletion("slow").history.slice(0, first.history.length)).toEqual(first.history);
  expect(() => original.state()).toThrow(/closed/);
});

test("a handler cannot close its own session, which stays usable", () => {
  using session = sessionSync(module);
  expect(() => session.runToCompletion("slow", { onText: () => session.close() })).toThrow(/A handler cannot call/);
  expect(session.state().output.status).toBe("completed");
});

test("a bad module or a crash is an error, not a hang", () => {
  expect(() => sessionSync("no-such-file.mjs")).toThrow(/no-such-file/);
  expect(() => sessionSync("dist/protocol/index.js")).toThrow(/must export an Agent/);
  using session = sessionSync(module);
  expect(() => session.runToCompletion("slow", { signal: AbortSignal.abort() })).toThrow(/no option "signal"/);
  expect(() => session.runToCompletion("crash")).toThrow(/JSON/);
});

test("a command can write to /dev/stderr", () => {
  using session = sessionSync(new URL("fixtures/sync-shell-agent.mjs", import.meta.url));
  const { response } = session.runToCompletion("echo x > /dev/stderr").output.value;
  expect(response).toBe("x\n");
});

test("takes a context of plain data", () => {
  using session = sessionSync(module);
  expect(session.runToCompletion("plan", { context: { plan: "gold" } }).output.value.response).toBe("It said gold");
  for (const db of [() => {}, new (class Database {})()])
    expect(() => session.runToCompletion("plan", { context: { db } })).toThrow("plain data");
});
