import { once } from "node:events";
import { createServer } from "node:http";
import { mistral } from "vibe-sdk";
import { onTestFinished } from "vitest";
import { anyTool } from "./tools";

export const PIXEL = { type: "image", image_url: "data:image/png;base64,iVBORw0KGgo=" };

/** A Mistral model at `server` that retries without waiting. */
export const modelAt = (server, options = {}) =>
  mistral({ model: "mistral-large-4", baseUrl: server.url, retry: { initialDelayMs: 0, attempts: 3 }, ...options });

export const echo = (execute = (input) => input) => anyTool("echo", execute, { description: "Echo." });

export const user = (...content) => ({
  role: "user",
  content: content.map((block) => (typeof block === "string" ? { type: "text", text: block } : block)),
});

/** A stream of chat frames with these deltas. `last` is merged into the frame that ends it. */
export function streamOf(deltas, last = {}) {
  const frames = [
    ...deltas.map((delta) => ({ choices: [{ delta }] })),
    { choices: [{ delta: {}, finish_reason: "stop" }], ...last },
  ];
  return `${frames.map((frame) => `data: ${JSON.stringify(frame)}\n\n`).join("")}data: [DONE]\n\n`;
}

/** One attempt, without an agent. `streamed` is what the sink was given. */
export async function generate(model, request = {}) {
  const streamed = { text: "", thinking: "" };
  const sink = { text: (delta) => (streamed.text += delta), thinking: (delta) => (streamed.thinking += delta) };
  const usual = { instructions: "", messages: [user("Hi")], tools: [], conversation: { id: "c" } };
  const reply = await model.generate({ ...usual, signal: new AbortController().signal, ...request }, sink);
  return { ...reply, streamed };
}

/** A `fetch` that answers with `body`, cut at the given byte offsets. */
export function fetchOf(body, cuts = [], { status = 200, contentType = "text/event-stream" } = {}) {
  const bytes = Buffer.from(body);
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const pieces = ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
  return async () => new Response(ReadableStream.from(pieces), { status, headers: { "content-type": contentType } });
}

/** Serves `handler` on loopback until the test ends. */
export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return Object.assign(server, { url: `http://127.0.0.1:${server.address().port}/v1` });
}
