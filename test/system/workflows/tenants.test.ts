import { serve } from "vibe-sdk/server";
import { call } from "vibe-sdk/testing";
import { expect, onTestFinished, test } from "vitest";
import { as, authenticate, park } from "../../support/tenants.js";
import { anyTool } from "../../support/tools.js";
import { agentOf, deployment, useServers } from "./cluster.js";

const servers = useServers();

test("a manager approves through a server, and another worker goes on with the customer's context", async () => {
  const { worker, client, close } = deployment(servers);
  onTestFinished(close);
  const refund = anyTool("refund", (_, { context, approved }) => `${context.who} by ${approved.by}`, {
    approver: "manager",
  });
  const agent = agentOf([call("refund"), "Done."], { tools: [refund] });
  const context = ({ tenant, user }) => ({ who: `${tenant}/${user}` });
  const first = await worker(agent, { context });
  const { backend } = client();
  await expect(serve(backend, { context })).rejects.toThrow("startWorker");
  await using server = await serve(backend, { authenticate });
  const chat = as(server, "acme/ann").session();
  await park(chat);
  await first.close();

  await worker(agent, { context });
  expect(await as(server, "zeta/zoe/manager").approvals()).toEqual([]);
  const max = as(server, "acme/max/manager");
  await max.decide((await max.approvals())[0], "allow");
  expect(JSON.stringify(await chat.resumeToCompletion())).toContain("acme/ann by max");
  expect(await max.approvals()).toEqual([]);
});
