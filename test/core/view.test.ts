import fc from "fast-check";
import {
  Agent,
  applyPatches,
  createTaskState,
  ModelError,
  openCallbacks,
  RecordView,
  stepsOf,
  usageOf,
} from "vibe-sdk";
import { scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { propertyRuns } from "../support/property";
import { frozen, playSession, randomSession } from "../support/random-session";
import { anyTool, calls } from "../support/tools";

const stateOf = ({ items, turn, questions, usage }) => ({ items, turn, questions, usage });
const flatten = (items) => items.flatMap((item) => [item, ...flatten(item.items ?? [])]);

/** Rebuilds from the events alone what a listener would know, and checks their order on the way. */
function listener() {
  const known = new Map();
  const hear = (events) => {
    for (const { type, item, delta } of events) {
      const [subject, phase] = type.split("_");
      if (phase === "start") {
        expect(known.has(item.key)).toBe(false);
        if (item.path.length > 0) expect(known.get(item.key.replace(/\.\d+$/, ""))).toMatchObject({ done: false });
        known.set(item.key, { done: false, text: "" });
      } else if (subject !== "note" && subject !== "user") {
        expect(known.get(item.key)).toMatchObject({ done: false });
        if (phase === "delta") known.get(item.key).text += delta;
        if (phase === "end") known.get(item.key).done = true;
        if (phase === "discard") known.delete(item.key);
      }
    }
  };
  return { known, hear };
}

function expectedKnowledge(view) {
  const items = flatten(view.items).filter(({ type }) => type !== "note" && type !== "user");
  return new Map(
    items.map(({ key, type, done, text, outcome }) => [
      key,
      {
        done: type === "turn" ? outcome !== undefined : done,
        text: type === "reply" || type === "thinking" ? text : "",
      },
    ]),
  );
}

test("a view that follows events or snapshots equals the view of the whole record, and its events tell it all", {
  tags: "slow",
}, async () => {
  await fc.assert(
    fc.asyncProperty(randomSession, fc.integer({ min: 1, max: 5 }), async (script, every) => {
      const [byEvents, bySnapshots] = [new RecordView(), new RecordView()];
      const [first, second] = [listener(), listener()];
      let count = 0;
      await playSession(script, async ({ run, react }) => {
        let state = createTaskState("Go.");
        for await (const event of run) {
          first.hear(byEvents.apply(frozen(event)));
          if (event.type === "history_update") state = applyPatches(state, event.payload.patches);
          const whole = new RecordView(state.history);
          expect(stateOf(byEvents)).toEqual(stateOf(whole));
          expect(first.known).toEqual(expectedKnowledge(whole));
          expect(whole.usage).toEqual(usageOf(state.history));
          expect(whole.questions.map(({ id }) => id)).toEqual(openCallbacks(state.history).map(({ id }) => id));
          if (count++ % every === 0) {
            second.hear(bySnapshots.update(state.history));
            expect(stateOf(bySnapshots)).toEqual(stateOf(whole));
            expect(second.known).toEqual(expectedKnowledge(whole));
          }
          await react(event);
        }
      });
    }),
    propertyRuns(60),
  );
});

async function follow(agent, options) {
  const view = new RecordView();
  const events = [];
  const session = agent.session();
  await session.subscribe((event) => events.push(...view.apply(event)));
  await session.runToCompletion("Go.", options);
  return { view, events, session };
}

test("tells of a call that is approved, in order, and lists the steps", async () => {
  const tools = [anyTool("pay", () => "paid", { permission: "ask" })];
  const agent = new Agent({ model: scriptedModel([calls("pay"), { text: ["Do", "ne."] }]), tools });
  const { view, events } = await follow(agent, { onApproval: () => "allow" });
  expect(events.map(({ type, item, delta }) => [type, item.state ?? item.decision ?? delta].join(" ").trim())).toEqual([
    "turn_start",
    "message_start",
    "call_draft",
    "call_draft",
    "message_end",
    "call_start pending",
    "question_start",
    "call_update waiting",
    "question_end allow",
    "call_update pending",
    "call_update running",
    "call_end completed",
    "message_start",
    "message_delta Do",
    "message_delta ne.",
    "message_end",
    "turn_end",
  ]);
  expect(stepsOf(view.items)).toMatchObject([
    { calls: [{ name: "pay", output: { value: "paid" } }] },
    { reply: { text: "Done." }, calls: [] },
  ]);
});

test("a denied call has a state of its own", async () => {
  const agent = new Agent({
    model: scriptedModel([calls("pay"), "No."]),
    tools: [anyTool("pay", () => "", { permission: "ask" })],
  });
  const { view } = await follow(agent, { onApproval: () => "deny" });
  expect(stepsOf(view.items)[0].calls).toMatchObject([{ state: "denied", items: [{ decision: "deny" }] }]);
});

test("a reply that breaks off is discarded, and a rewind removes a turn", async () => {
  const error = new ModelError("network", "Dropped.", { retryable: true });
  const { view, events, session } = await follow(
    new Agent({ model: scriptedModel([{ text: "Half", error }, "Whole."]) }),
  );
  expect(events.find(({ type }) => type === "message_discard").item.text).toBe("Half");
  expect(view.items.map((item) => item.kind ?? item.text)).toEqual(["Go.", "discarded", "retry", "Whole."]);
  const other = new RecordView(session.history);
  await session.rewind(view.turn.id);
  expect(other.update(session.history)).toMatchObject([{ type: "rewind", item: { type: "turn" } }]);
  for (const each of [view, other]) expect(stateOf(each)).toEqual(stateOf(new RecordView()));
});

test("an event reads no earlier entry", async () => {
  const session = new Agent({ model: scriptedModel(() => "Fine.") }).session();
  for (const prompt of ["One", "Two"]) await session.runToCompletion(prompt);
  let reads = 0;
  const watched = (entry) => new Proxy(entry, { get: (target, key) => ++reads && target[key] });
  const view = new RecordView(session.history.map(watched));
  await session.subscribe(
    (event) => event.payload.patches?.[0].path !== "/history" && event.type !== "task_result" && view.apply(event),
  );
  reads = 0;
  await session.runToCompletion("Three");
  expect([view.items.length, view.turn.outcome.status, reads]).toEqual([6, "completed", 0]);
});
