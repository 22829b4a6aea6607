// `POST /chat`, `/ag-ui` and `/mcp`. cell.mjs says what a driver is. The cell stands for somebody else's client, so its
// own CPU does not count. It sends the conversation again with each request, as the real ones do. Those copy all their
// messages at each event, which would take minutes here.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { blocksOf } from "./features.mjs";
import { startHost } from "./processes.mjs";

/** `sessionOf` gets a function that posts a body and gives the reply's events, and the session's id if it has one. */
const served = (path, sessionOf) => async () => {
  const { address, ...host } = await startHost("http");
  const headers = {
    authorization: `Bearer ${address.token}`,
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
  };
  async function post(body) {
    const response = await fetch(address.url + path, { method: "POST", headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert(response.ok, text);
    return Array.from(text.matchAll(/^(?:data: )?(\{.*)$/gm), ([, json]) => JSON.parse(json));
  }
  return { ...host, session: (id) => sessionOf(post, id) };
};

function useChat(post, id = randomUUID()) {
  const messages = [];
  async function send(handlers, trigger) {
    for (;;) {
      const events = await post({ id, messages, trigger });
      if (messages.at(-1).role === "user") messages.push({ id: events[0].messageId, role: "assistant", parts: [] });
      const { parts } = messages.at(-1);
      const calls = new Map(parts.map((part) => [part.toolCallId, part]));
      for (const { type, toolCallId, delta, approvalId, errorText, ...fields } of events) {
        assert(!errorText, errorText);
        if (type === "text-start") parts.push({ ...fields, type: "text", text: "" });
        if (type === "text-delta") parts.at(-1).text += delta;
        if (!type.startsWith("tool-")) continue;
        if (!calls.has(toolCallId)) parts.push(calls.set(toolCallId, { type: "tool", toolCallId }).get(toolCallId));
        const part = Object.assign(calls.get(toolCallId), fields, { state: type.slice("tool-".length) });
        if (approvalId) {
          const approval = { id: approvalId, approved: handlers.onApproval() === "allow" };
          Object.assign(part, { state: "approval-responded", approval });
        } else if (fields.providerExecuted === false)
          Object.assign(part, { state: "output-available", output: handlers.onCallback() });
      }
      if (events.at(-1).finishReason === "stop") return { id, text: parts.at(-1).text };
      trigger = undefined;
    }
  }
  return {
    ask(prompt, handlers) {
      const file = ({ document_url: url, document_name: filename }) => ({ type: "file", url, filename });
      const parts = blocksOf(prompt).map((block) => (block.type === "text" ? block : file(block)));
      messages.push({ id: randomUUID(), role: "user", parts });
      return send(handlers);
    },
    retry: (handlers) => messages.pop() && send(handlers, "regenerate-message"),
  };
}

function agUi(post, threadId = randomUUID()) {
  let messages = [];
  async function run(handlers, resume) {
    const events = await post({ threadId, runId: randomUUID(), messages, resume });
    for (const { type, messageId, parentMessageId, toolCallId, delta, content, ...event } of events) {
      assert(type !== "RUN_ERROR", event.message);
      if (type === "MESSAGES_SNAPSHOT") messages = event.messages;
      if (type === "TEXT_MESSAGE_START") messages.push({ id: messageId, role: "assistant", content: "" });
      if (type === "TEXT_MESSAGE_CONTENT") messages.at(-1).content += delta;
      if (type === "TOOL_CALL_RESULT") messages.push({ id: messageId, role: "tool", toolCallId, content });
      if (type === "TOOL_CALL_START")
        messages.push({ id: parentMessageId, role: "assistant", toolCalls: [{ id: toolCallId }] });
    }
    const { outcome } = events.at(-1);
    if (!outcome) return { id: threadId, text: messages.at(-1).content };
    for (const toolCallId of outcome.pendingToolCallIds ?? [])
      messages.push({ id: randomUUID(), role: "tool", toolCallId, content: JSON.stringify(handlers.onCallback()) });
    const approve = ({ id }) => ({
      interruptId: id,
      status: "resolved",
      payload: { approved: !!handlers.onApproval() },
    });
    return run(handlers, outcome.interrupts?.map(approve));
  }
  return {
    ask(prompt, handlers) {
      const file = ({ type, document_url: value }) => ({ type, source: { type: "url", value } });
      const content = blocksOf(prompt).map((block) => (block.type === "text" ? block : file(block)));
      messages.push({ id: randomUUID(), role: "user", content });
      return run(handlers);
    },
    retry(handlers) {
      messages.length = messages.findLastIndex(({ role }) => role === "user") + 1;
      return run(handlers);
    },
  };
}

function mcp(post, session_id) {
  async function call(args, handlers) {
    const params = { name: "agent", arguments: { ...args, session_id } };
    const [{ result }] = await post({ jsonrpc: "2.0", id: 1, method: "tools/call", params });
    const { text, pending, ...facts } = result.structuredContent;
    session_id = facts.session_id;
    if (!pending) return { id: session_id, text };
    return call({ answers: Object.fromEntries(pending.map(({ id }) => [id, handlers.onCallback()])) }, handlers);
  }
  return { ask: (message, handlers) => call({ message }, handlers) };
}

export const PROTOCOL_DRIVERS = {
  chat: served("/chat", useChat),
  agUi: served("/ag-ui", agUi),
  mcp: served("/mcp", mcp),
};
