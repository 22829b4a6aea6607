import { ModelError } from "vibe-sdk";
import { serve } from "vibe-sdk/server";
import { call } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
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

test("a provider's refusal on a worker reaches the server's log, and not its caller", async () => {
  const { worker, client, close } = deployment(servers);
  onTestFinished(close);
  const context = () => Promise.reject(new ModelError("rate_limited", "Account 42 is over its quota."));
  await worker(agentOf(["Done."]), { context });
  const onError = vi.fn();
  await using server = await serve(client().backend, { authenticate, onError });
  await expect(as(server, "acme/ann").session().send("Go")).rejects.toThrow("The server failed.");
  expect(String(onError.mock.calls)).toContain("Account 42");
});
