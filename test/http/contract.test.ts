import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { sessionSync } from "vibe-sdk/sync";
import { hostOf, sequentialContract, sessionContract } from "../support/session-contract.js";

sessionContract("local", async (agent) => hostOf(agent));

sessionContract("HTTP", async (agent) => {
  const server = await serve(agent);
  return hostOf(remoteAgent(server), () => server.close({ graceMs: 0 }));
});

sequentialContract("blocking", () => {
  const module = new URL("../support/contract-agent.mjs", import.meta.url);
  return hostOf({ session: (options) => sessionSync(module, options) });
});
