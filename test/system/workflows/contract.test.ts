import { remoteAgent } from "vibe-sdk/client";
import { serve } from "vibe-sdk/server";
import { expect } from "vitest";
import { hostOf, sessionContract } from "../../support/session-contract.js";
import { deployment, useServers } from "./cluster.js";

const servers = useServers();

async function deploy(agent) {
  const { worker, client, close, errors } = deployment(servers);
  await worker(agent);
  return { workflows: client(), close: () => close().then(() => expect(errors).toEqual([])) };
}

sessionContract("a workflow", async (agent) => {
  const { workflows, close } = await deploy(agent);
  return hostOf(workflows, close);
});

sessionContract("a workflow behind HTTP", async (agent) => {
  const { workflows, close } = await deploy(agent);
  const server = await serve(workflows.backend);
  return hostOf(remoteAgent(server), () => server.close().then(close));
});
