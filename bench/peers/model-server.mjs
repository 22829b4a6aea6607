// A scripted mock of Mistral's POST /v1/chat/completions, on 127.0.0.1.
//   node model-server.mjs [key.pem cert.pem]     prints its base URL
// The first user message is the script (see promptFor); without one the answer is five deltas.
// It keeps no session state: the step is the number of tool results in the request, found by a byte search.
// A message from its parent returns the counters since the last one.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { answerOf, argsAt, deltaAt, RESULT_END, resultAt, TOOL_NAMES } from "./workloads.mjs";

const PAD = "abcdefghijklmnopqrstuvwxyz0123456789"; // Mistral pads chunks with a "p" field of varying length
const THOUGHTS_BEFORE_A_CALL = 5;
const MARK = Buffer.from(RESULT_END);

const envelope = (object, step) => ({
  id: step.toString(16).padStart(32, "c"), // distinct per step: some clients merge messages that share an id
  object,
  created: 1_787_150_000,
  model: "mistral-small-latest",
});
const usage = (n) => ({
  prompt_tokens: 100,
  total_tokens: 100 + n,
  completion_tokens: n,
  prompt_tokens_details: { cached_tokens: 0 },
  service_tier: "standard",
});
const toolCall = (step) => ({
  id: `c${String(step).padStart(8, "0")}`, // nine alphanumerics, as Mistral requires
  type: "function",
  function: { name: TOOL_NAMES[step % TOOL_NAMES.length], arguments: JSON.stringify(argsAt(step)) },
  index: 0,
});

/** One SSE event in an HTTP chunk of its own. */
function frame(data) {
  const event = `data: ${data}\n\n`;
  return Buffer.from(`${Buffer.byteLength(event).toString(16)}\r\n${event}\r\n`);
}

/**
 * A reply's deltas, in the shapes that mistral-small-latest sent in August 2026. Thinking comes as lists of chunks,
 * marked `closed` from the second on, and its last frame also holds the first piece of the answer.
 */
function deltasOf(thoughts, pieces, calls) {
  const thinking = Array.from({ length: thoughts }, (_, i) => [
    { type: "thinking", thinking: [{ type: "text", text: deltaAt(i) }], ...(i > 0 && { closed: true }) },
  ]);
  const texts = Array.from({ length: pieces }, (_, i) => deltaAt(i));
  if (thoughts > 0 && pieces > 0) thinking.at(-1).push({ type: "text", text: texts.shift() });
  const contents = thoughts > 0 ? ["", ...thinking, ...texts] : texts;
  return [...contents.map((content) => ({ content })), ...(calls ? [{ tool_calls: calls }] : [])];
}

/** The reply at `step`: a tool call, whole in one frame, if `deltas` is null; otherwise the answer. */
function render(step, thoughts, deltas) {
  const chunk = (delta, finish_reason = null, rest) =>
    frame(
      JSON.stringify({
        ...envelope("chat.completion.chunk", step),
        choices: [{ index: 0, delta, finish_reason }],
        ...rest,
      }),
    );
  const calls = deltas === null ? [toolCall(step)] : null;
  const finish_reason = calls ? "tool_calls" : "stop";
  const used = usage(thoughts + (deltas ?? 20));
  const frames = [
    chunk({ role: "assistant", content: "" }),
    ...deltasOf(thoughts, deltas ?? 0, calls).map((delta, i, all) => {
      const p = PAD.slice(0, 1 + ((i * 7) % PAD.length));
      return i < all.length - 1 ? chunk(delta, null, { p }) : chunk(delta, finish_reason, { usage: used, p });
    }),
    frame("[DONE]"),
  ];
  const message = { role: "assistant", tool_calls: calls, content: calls ? "" : answerOf(deltas) };
  const json = JSON.stringify({
    ...envelope("chat.completion", step),
    usage: used,
    choices: [{ index: 0, finish_reason, message }],
  });
  return { frames, burst: Buffer.concat(frames), json };
}

const replies = new Map();
function replyFor(step, thoughts, deltas) {
  const key = `${step}/${thoughts}/${deltas}`;
  if (!replies.has(key)) replies.set(key, render(step, thoughts, deltas));
  return replies.get(key);
}

/** Only a session's last request is parsed: it must declare every tool and carry the whole history, intact. */
function audit(body, steps, toolCount, bytes) {
  const { messages, tools = [] } = JSON.parse(body);
  if (toolCount && tools.filter((t) => t.function.parameters.properties.path).length !== toolCount)
    throw new Error("tools missing");
  if (messages.filter((m) => m.tool_calls?.length).length !== steps) throw new Error("tool calls missing");
  const results = messages.filter((m) => m.role === "tool");
  if (results.length !== steps) throw new Error("tool results missing");
  results.forEach(({ content, tool_call_id }, step) => {
    const text = typeof content === "string" ? content : content.map((part) => part.text).join("");
    if (text !== resultAt(step, bytes) || tool_call_id !== toolCall(step).id)
      throw new Error(`tool result ${step} is wrong`);
  });
}

function complete(body, res) {
  const at = body.indexOf("bench steps=");
  const script =
    at < 0
      ? null
      : /steps=(\d+) thoughts=(\d+) deltas=(\d+) gap=(\d+) tools=(\d+) bytes=(\d+)/.exec(
          body.latin1Slice(at, Math.min(at + 100, body.length)),
        );
  const [steps, thoughts, deltas, gapMs, toolCount, bytes] = script ? script.slice(1).map(Number) : [0, 0, 5, 0, 0];
  let step = 0;
  for (let i = body.indexOf(MARK); i >= 0; i = body.indexOf(MARK, i + MARK.length)) step++;
  if (step >= steps) audit(body, steps, toolCount, bytes);
  const reply =
    step < steps ? replyFor(step, Math.min(thoughts, THOUGHTS_BEFORE_A_CALL), null) : replyFor(step, thoughts, deltas);

  if (!body.includes('"stream":true') && !body.includes('"stream": true')) return sendJson(res, 200, reply.json);

  // The frames already carry their chunk headers, so they go straight to the socket; end() adds the closing chunk.
  const { socket } = res;
  socket.cork();
  res
    .writeHead(200, { "content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache" })
    .flushHeaders();
  if (!gapMs) {
    socket.write(reply.burst);
    return res.end();
  }
  socket.uncork();
  let next = 0;
  const timer = setInterval(() => {
    if (next < reply.frames.length - 2) return socket.write(reply.frames[next++]);
    clearInterval(timer);
    socket.cork();
    socket.write(Buffer.concat(reply.frames.slice(next)));
    res.end();
  }, gapMs);
  res.on("close", () => clearInterval(timer));
}

const sendJson = (res, status, json) => res.writeHead(status, { "content-type": "application/json" }).end(json);
const sendError = (res, status, message) =>
  sendJson(res, status, JSON.stringify({ object: "error", message, type: "invalid_request_error" }));

const freshStats = () => ({ requests: 0, sockets: new Set(), bytesIn: 0, cpu: process.cpuUsage() });
let stats = freshStats();

process.on("message", () => {
  const { requests, sockets, bytesIn, cpu } = stats;
  const { user, system } = process.cpuUsage(cpu);
  stats = freshStats();
  process.send({ requests, connections: sockets.size, bytesIn, serverCpuMs: (user + system) / 1000 });
});

const [key, cert] = process.argv.slice(2).map((path) => readFileSync(path));
const server = (key ? https : http).createServer({ keepAliveTimeout: 120_000, key, cert }, (req, res) => {
  if (req.method !== "POST" || req.url !== "/v1/chat/completions") return sendError(res, 404, "no such route");
  const parts = [];
  req.on("data", (part) => parts.push(part));
  req.on("end", () => {
    const body = parts.length === 1 ? parts[0] : Buffer.concat(parts);
    stats.requests++;
    stats.bytesIn += body.length;
    stats.sockets.add(req.socket);
    try {
      complete(body, res);
    } catch (error) {
      sendError(res, 400, error.message);
    }
  });
});
server.listen({ host: "127.0.0.1", port: 0, backlog: 8192 }, () => {
  console.log(`${key ? "https" : "http"}://127.0.0.1:${server.address().port}`);
});
process.on("disconnect", () => process.exit()); // when forked, go with the parent
