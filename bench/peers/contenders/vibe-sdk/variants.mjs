import { Agent, applyPatches, createTaskState, fileStore } from "vibe-sdk";
import { zodArgs } from "../../workloads.mjs";
import { agentOptions, runner } from "./agent.mjs";

const pass = () => {};
const POLICIES = {
  hooks: {
    beforeTurn: pass,
    beforeModel: pass,
    afterModel: pass,
    beforeTool: pass,
    afterTool: pass,
    afterTurn: pass,
    streamUnchecked: true,
  },
  permissions: [
    { tool: "lookup_*", arguments: { path: "secrets/**" }, decision: "deny" },
    { tool: "*", decision: "allow" },
  ],
};

/** The answer is read from the folded patches. They merge deltas, so `onText` supplies the count that is checked. */
function foldEvents(agent) {
  return async (prompt, onDelta) => {
    const session = agent.session();
    let state = createTaskState(prompt);
    for await (const event of session.run(prompt, { onText: onDelta })) {
      if (event.type === "history_update") state = applyPatches(state, event.payload.patches);
    }
    await session.close();
    return state.history.at(-1).payload.content[0].text;
  };
}

/** Each but `bare` adds one thing to it: JSON Schema and no store, which is as pi runs. */
export const variants = {
  bare: (given) => runner(agentOptions(given)),
  zod: async (given) => runner(agentOptions(given, zodArgs((await import("zod")).z))),
  events: (given) => foldEvents(new Agent(agentOptions(given))),
  policies: (given) => runner({ ...agentOptions(given), ...POLICIES }),
  "file-store": (given) => runner({ ...agentOptions(given), store: fileStore("sessions") }),
};
