/** A scripted step as Mistral's API would send it. */
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { typicalTokens } from "../models/model.js";
import * as is from "../support/option-rules.js";
import type { Rules } from "../support/options.js";
import { apiError } from "./chat-request.js";
import { argumentsOf, deltasOf, type ScriptedReply } from "./script.js";

export interface ServerReply extends ScriptedReply {
  /** Answers with this HTTP status and the error that the API gives for it, in place of a reply. */
  status?: number | undefined;
  headers?: Readonly<Record<string, string>> | undefined;
  /** The error's text, with `status` or the fault "error". */
  message?: string | undefined;
  /** Sent exactly as it is, in place of a reply or an error. */
  body?: string | undefined;
  /**
   * What happens in place of the last frame: the connection is cut, the stream ends early,
   * an error event is sent, or nothing more comes.
   */
  fault?: "drop" | "eof" | "error" | "stall" | undefined;
  /** Sends each call's arguments in pieces, as hosted GLM and vLLM do. */
  fragmentCalls?: boolean | undefined;
}

export const SERVER_REPLY_RULES: Rules<Omit<ServerReply, keyof ScriptedReply>> = {
  status: is.COUNT,
  headers: is.OBJECT,
  message: is.STRING,
  body: is.STRING,
  fault: is.oneOf("drop", "eof", "error", "stall"),
  fragmentCalls: is.FLAG,
};

interface ReplyContext {
  readonly model: string;
  readonly stream: boolean;
  readonly index: number;
  readonly promptTokens: number;
}

const SSE = { "content-type": "text/event-stream; charset=utf-8" };
const ERRORS: Record<number, [type: string, code: string, message: string]> = {
  403: ["tier_not_allowed", "1910", "This model is not available in your subscription tier"],
  429: ["rate_limited", "1300", "Rate limit exceeded"],
  503: ["internal_server_error", "3800", "Service unavailable."],
};

export function sendJson(response: ServerResponse, status: number, body: object, headers: object = {}): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

export async function sendReply(response: ServerResponse, step: ServerReply, context: ReplyContext): Promise<void> {
  const { status = 200, headers, body, fault } = step;
  if (body !== undefined) return void response.writeHead(status, { ...(status === 200 && SSE), ...headers }).end(body);
  if (status !== 200) return sendJson(response, status, errorBody(status, step.message), headers);

  const { deltas, calls, usage, finish_reason } = render(step, context);
  const envelope = { id: context.index.toString(16).padStart(32, "c"), created: 1_760_000_000, model: context.model };
  if (!context.stream) {
    if (fault === "stall") return;
    if (fault) return void response.destroy();
    const text = deltas.join("");
    const content = step.thinking ? [thinkingChunk(step.thinking), { type: "text", text }] : text;
    const message = { role: "assistant", content, tool_calls: calls.length > 0 ? calls : null };
    const choices = [{ index: 0, message, finish_reason }];
    return sendJson(response, 200, { ...envelope, object: "chat.completion", choices, usage }, headers);
  }

  const event = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
  const frame = (delta: object, finish_reason: string | null = null, rest?: object): string =>
    event({ ...envelope, object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }], ...rest });
  const pieces = [
    ...deltasOf(step.thinking).map((text) => ({ content: [thinkingChunk(text)] })),
    ...deltas.map((content) => ({ content })),
    ...(step.fragmentCalls ? calls.flatMap(fragmentsOf).map((fragment) => ({ tool_calls: [fragment] })) : []),
  ];
  const closed = new AbortController();
  response.on("close", () => closed.abort());
  response.writeHead(200, { ...SSE, ...headers }).write(frame({ role: "assistant", content: "" }));
  for (const piece of pieces) {
    if (step.delayMs !== undefined) await sleep(step.delayMs, null, { signal: closed.signal });
    response.write(frame(piece));
  }

  const last = { content: "", tool_calls: calls.length > 0 && !step.fragmentCalls ? calls : undefined };
  if (fault === "drop") response.write(":\n\n", () => response.destroy());
  else if (fault === "eof") response.end();
  else if (fault === "error") response.end(event(errorBody(503, step.message)));
  else if (fault !== "stall") response.end(`${frame(last, finish_reason, { usage })}data: [DONE]\n\n`);
}

function render(step: ServerReply, { index: stepIndex, promptTokens }: ReplyContext) {
  const deltas = deltasOf(step.text);
  const calls = (step.calls ?? []).map((call, index) => ({
    id: call.id ?? `c${String(stepIndex).padStart(5, "0")}${index.toString(36).padStart(3, "0")}`,
    type: "function",
    function: { name: call.name, arguments: argumentsOf(call) },
    index,
  }));
  const written = [step.thinking, ...deltas, ...calls.map((call) => call.function.arguments)].join("");
  const { input = promptTokens, output = typicalTokens(written.length), cached = 0 } = step.usage ?? {};
  const usage = {
    prompt_tokens: input,
    completion_tokens: output,
    total_tokens: input + output,
    prompt_tokens_details: { cached_tokens: cached },
  };
  const { finishReason = calls.length > 0 ? "tool_calls" : "stop" } = step;
  return { deltas, calls, usage, finish_reason: finishReason === "refusal" ? "content_filter" : finishReason };
}

function fragmentsOf(call: ReturnType<typeof render>["calls"][number]): object[] {
  const { index, function: called } = call;
  const pieces = called.arguments.match(/.{1,5}/gsu) ?? [];
  return [
    { ...call, function: { ...called, arguments: "" } },
    ...pieces.map((piece, at) => ({
      id: at % 2 ? "null" : undefined,
      index,
      function: { name: "", arguments: piece },
    })),
  ];
}

function thinkingChunk(text: string): object {
  return { type: "thinking", thinking: [{ type: "text", text }] };
}

function errorBody(status: number, message: string | undefined): object {
  if (status === 401) return { detail: message ?? "Invalid API Key" };
  const [type, code, usual] = ERRORS[status] ?? ["scripted_error", null, `Scripted status ${status}`];
  return apiError(type, code, message ?? usual, status).body;
}
