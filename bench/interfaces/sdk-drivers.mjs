// The interfaces of the library. cell.mjs says what a driver is.
import assert from "node:assert/strict";
import { FEATURES } from "./features.mjs";
import { job } from "./job.mjs";
import { ownCpu, startHost } from "./processes.mjs";

const AGENT = new URL("agent.mjs", import.meta.url);
const loadAgent = async () => (await import(AGENT)).default;
const local = (session) => ({ session, cpu: ownCpu, stop() {} });

async function readText(session, prompt, handlers) {
  let text = "";
  responseOf(await session.runToCompletion(prompt, { ...handlers, onText: (delta) => (text += delta) }));
  return text;
}

async function readEvents(session, prompt, handlers) {
  const { applyPatches, createTaskState, textOf } = await import("vibe-sdk/protocol");
  let state = createTaskState(prompt);
  for await (const { type, payload } of session.run(prompt, handlers)) {
    if (type === "history_update") state = applyPatches(state, payload.patches);
  }
  return textOf(state.history.at(-1).payload.content);
}

function responseOf({ output }) {
  assert.equal(output.status, "completed", output.error);
  return output.value.response;
}

const retry = async (session) => ({ text: responseOf(await session.retry()) });

function sessionsOf(agent, read = readText) {
  return (id) => {
    const session = agent.session({ id });
    const ask = async (prompt, handlers) => ({ id: session.id, text: await read(session, prompt, handlers) });
    return { ask, retry: () => retry(session), close: () => session.close() };
  };
}

/** Each blocking session starts a thread, which is start-up. So unless the work is to reopen, one is rewound. */
async function blocking(read) {
  const { sessionSync } = await import("vibe-sdk/sync");
  const agent = { session: (options) => sessionSync(AGENT, options) };
  if (FEATURES[job.feature].before) return { ...local(sessionsOf(agent, read)), startsAfresh: true };
  const session = agent.session();
  const rewound = () => {
    const first = session.state().history.find(({ annotations }) => annotations?.turn);
    if (first) session.rewind(first.annotations.turn.id);
    const ask = async (prompt, handlers) => ({ text: await read(session, prompt, handlers) });
    return { ask, retry: () => retry(session) };
  };
  return { ...local(rewound), stop: () => session.close() };
}

async function hosted(kind, connect) {
  const { address, cpu, stop } = await startHost(kind);
  return { session: sessionsOf(await connect(address)), cpu: async () => (await cpu()) + ownCpu(), stop };
}

export const SDK_DRIVERS = {
  async run() {
    const agent = await loadAgent();
    return local((id = job.needs.includes("turns") ? crypto.randomUUID() : undefined) => ({
      async ask(prompt, handlers) {
        const { sessionId, text } = await agent.run(prompt, { ...handlers, id });
        return { id: sessionId, text };
      },
    }));
  },
  onText: async () => local(sessionsOf(await loadAgent())),
  events: async () => local(sessionsOf(await loadAgent(), readEvents)),
  blocking: () => blocking(readText),
  blockingEvents: () => blocking(readEvents),
  http: () => hosted("http", async (address) => (await import("vibe-sdk/client")).remoteAgent(address)),
  temporal: () =>
    hosted("temporal", async () => {
      const store = (await import("vibe-sdk/postgres")).postgresStore();
      return (await import("vibe-sdk/temporal")).temporalAgent({ name: "agent", store, taskQueue: job.id });
    }),
};
