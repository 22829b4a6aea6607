import { Agent } from "vibe-sdk";
import { serve } from "vibe-sdk/server";
import { call } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { agUiWith, chatWith, outline, pausingModel, storedMessages } from "../../support/chat-clients.js";
import { anyTool } from "../../support/tools.js";
import { deployment, eventually, useServers } from "./cluster.js";

const servers = useServers();

test("Stop on one server holds the worker's tools, until a reader comes to another", async () => {
  const script = [{ text: "Paying", calls: [{ name: "pay" }] }, "Paid."];
  const { model, paused } = pausingModel(script, (sink) => sink.text("Paying"));
  const { worker, client, close, errors } = deployment(servers, { schema: "stopping" });
  const pay = vi.fn(() => 1);
  await worker(new Agent({ model, tools: [anyTool("pay", pay)] }));
  const both = await Promise.all(
    [1, 2].map(() => serve(client().backend, { token: "the-token-of-both-servers", limits: { chatRejoinMs: 60_000 } })),
  );
  onTestFinished(() => Promise.all(both.map((server) => server.close())).then(close));

  const [first, second] = both.map((server) => chatWith(server));
  first.sendMessage({ text: "Pay" });
  await eventually(() => expect(outline(first.messages)[1]).toEqual(["Paying"]));
  await first.stop();
  const stored = client().session({ id: "one" });
  await eventually(async () => expect((await stored.state()).history[0].annotations.unread_since).toBeTruthy());
  paused.release();
  await eventually(async () => expect(outline(await storedMessages(both[1]))[1]).toContain("tool-pay input-available"));
  expect(pay).not.toHaveBeenCalled();
  await second.resumeStream();
  expect(outline(second.messages)).toEqual([["Paying", "tool-pay output-available", "Paid."]]);
  expect(errors).toEqual([]);
});

test("chat clients stream drafts, approve, edit and regenerate through a workflow", async () => {
  const script = [call("pay", { to: "Ada" }), "Paid.", "Edited.", "Again.", "By AG-UI."];
  const { model, paused } = pausingModel(script, (sink) => {
    for (const piece of ['{"to":', '"A']) sink.toolCall({ index: 0, id: "a", name: "pay", arguments: piece });
  });
  const { worker, client, close, errors } = deployment(servers);
  await worker(new Agent({ model, tools: [anyTool("pay", () => 1)], permissions: [{ tool: "pay", decision: "ask" }] }));
  const server = await serve(client().backend);
  onTestFinished(() => server.close().then(close));

  const chat = chatWith(server);
  const sending = chat.sendMessage({ text: "Pay" });
  await eventually(() =>
    expect(chat.lastMessage.parts[1]).toMatchObject({ state: "input-streaming", input: { to: "A" } }),
  );
  paused.release();
  await sending;
  await chat.addToolApprovalResponse({ id: chat.lastMessage.parts[1].approval.id, approved: true });
  await eventually(() =>
    expect([chat.status, outline(chat.messages)[1]]).toEqual(["ready", ["tool-pay output-available", "Paid."]]),
  );
  await chat.sendMessage({ text: "Other", messageId: chat.messages[0].id });
  expect(outline(chat.messages)).toEqual([["Other"], ["Edited."]]);
  await chat.regenerate();
  expect(outline(chat.messages)).toEqual([["Other"], ["Again."]]);

  await agUiWith(server, { initialMessages: [{ id: "m", role: "user", content: "More" }] }).runAgent();
  expect(outline(await storedMessages(server))).toEqual([["Other"], ["Again."], ["More"], ["By AG-UI."]]);
  expect(errors).toEqual([]);
});
