/** Records what a real model replies, once, and gives the same replies to later runs of a test. */

import { hash } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { type Model, ModelError, type ModelReply, type ModelRequest, type ReplySink } from "../models/model.js";
import { modelsOf } from "../models/providers.js";
import type { ErrorCode, VibeError } from "../support/errors.js";
import { isObject, type Json, parseJson } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig } from "../support/options.js";
import { Redactor, readSecrets } from "../support/secrets.js";
import { deltasOf } from "./script.js";

/** The options of `recordedModel`. */
export interface RecordedModelOptions {
  /** Whether to ask the real model and write the file anew. Default: only if there is no file, or `VIBE_RECORD` is `1`. */
  record?: boolean | undefined;
  /** Text in requests that differs from run to run, such as dates and temporary paths. It is neither stored nor compared. */
  ignore?: readonly RegExp[] | undefined;
  /** More variables whose values must stay out of the file. The model's own key is always kept out. */
  secretEnvVars?: readonly string[] | undefined;
}

/** A model that replays a file of replies, or records one. */
export interface RecordedModel extends Model {
  readonly isRecording: boolean;
  /** Throws if a recorded reply was never asked for. */
  assertConsumed(): void;
}

/**
 * One line of the file. Its whole request is the first `shared` parts of the request on line `after`, followed by
 * `request`.
 */
interface Line {
  after?: number;
  shared?: number;
  request: Json[];
  reply?: ModelReply;
  error?: { code: ErrorCode; message: string; status: number; contextWindow: number | undefined };
}

/** `parts` is a request as JSON texts: its instructions, its tools, each message, and last its settings. */
type Exchange = Pick<Line, "reply" | "error"> & { parts: string[]; isUsed: boolean };

const RULES = {
  record: is.FLAG,
  ignore: is.listOf(is.rule("a regular expression", (value) => value instanceof RegExp)),
  secretEnvVars: is.VARIABLES,
};

/**
 * A model that replies as `real` did when `file` was recorded. Replies are found by their request, so runs may be
 * concurrent. Sampling options are not compared.
 *
 * The file holds no header and no address. The model's key is replaced by its variable's name, and an attached file by
 * its hash.
 */
export function recordedModel(
  file: string | URL,
  real: string | Model,
  options: RecordedModelOptions = {},
): RecordedModel {
  checkOptions("recordedModel()", options, RULES);
  const path = file instanceof URL ? fileURLToPath(file) : file;
  const model = modelsOf([real])[0] as Model;
  const secretEnvVars = [...(model.secretEnvVars ?? []), ...(options.secretEnvVars ?? [])];
  const ignored = (options.ignore ?? []).map((pattern) => new RegExp(pattern, `${pattern.flags.replace("g", "")}g`));
  const isRecording = options.record ?? (process.env.VIBE_RECORD === "1" || !existsSync(path));
  const exchanges = isRecording ? [] : read(path);
  const secrets = new Redactor();

  async function record(parts: string[], request: ModelRequest, sink: ReplySink): Promise<ModelReply> {
    try {
      const reply = await model.generate(request, sink);
      write({ parts, reply, isUsed: true });
      return reply;
    } catch (error) {
      if (error instanceof ModelError && shapesTheRun(error)) {
        const { code, message, status = 400, contextWindow } = error;
        write({ parts, error: { code, message, status, contextWindow }, isUsed: true });
      }
      throw error;
    }
  }

  function write(exchange: Exchange): void {
    const { parts, reply, error } = exchange;
    // The old file stays until there is a reply to replace it with.
    if (exchanges.length === 0) rmSync(path, { force: true });
    const { index, shared } = nearest(exchanges, parts);
    const request = parts.slice(shared).map((part) => JSON.parse(part));
    mkdirSync(dirname(path), { recursive: true });
    const line = { ...(shared > 0 && { after: index + 1, shared }), request, reply, error };
    appendFileSync(path, `${secrets.hide(JSON.stringify(line))}\n`);
    exchanges.push(exchange);
  }

  function replay(parts: string[], sink: ReplySink): ModelReply {
    const isSame = (exchange: Exchange): boolean => sharedParts(exchange.parts, parts) === parts.length;
    const exchange = exchanges.find((each) => !each.isUsed && isSame(each)) ?? exchanges.findLast(isSame);
    if (!exchange) throw mismatch(path, exchanges, parts);
    exchange.isUsed = true;
    if (exchange.error) throw new ModelError(exchange.error.code, exchange.error.message, exchange.error);
    const reply = exchange.reply as ModelReply;
    if (reply.thinking?.thinking) sink.thinking(reply.thinking.thinking);
    for (const delta of deltasOf(reply.text)) sink.text(delta);
    for (const [index, call] of reply.toolCalls.entries()) sink.toolCall?.({ index, ...call });
    return reply;
  }

  const { id, provider, price, contextWindow, maxTokens, retry } = model;
  return {
    id,
    provider,
    price,
    contextWindow,
    maxTokens,
    retry,
    secretEnvVars,
    isRecording,
    quota: (request) => (isRecording ? model.quota?.(request) : undefined),
    async generate(request, sink) {
      request.signal.throwIfAborted();
      secrets.add(readSecrets(secretEnvVars));
      const parts = partsOf(request, id, (text) =>
        ignored.reduce((rest, pattern) => rest.replace(pattern, "[ignored]"), secrets.hide(text)),
      );
      return isRecording ? record(parts, request, sink) : replay(parts, sink);
    },
    assertConsumed() {
      const used = exchanges.filter(({ isUsed }) => isUsed).length;
      if (used < exchanges.length)
        throw new Error(`The agent used ${used} of the ${exchanges.length} replies in ${path}.`);
    },
  };
}

/**
 * A request as the texts that are compared. It leaves out what differs between runs, such as call ids, and what follows
 * from earlier replies, such as thinking. An attached file is replaced by its hash.
 */
function partsOf(request: ModelRequest, model: string, clean: (text: string) => string): string[] {
  const { instructions, tools, toolChoice = "auto", outputSchema } = request;
  const messages = request.messages.map((message) => {
    if (message.role === "user") return { user: message.content };
    if (message.role === "tool") return { tool: message.name, result: message.text, images: message.images };
    return { assistant: message.text, calls: message.toolCalls.map(({ id: _, ...call }) => call) };
  });
  const tidy = (key: string, value: unknown): unknown => {
    if (typeof value !== "string") return value;
    const isFile = key.endsWith("_url") && value.startsWith("data:");
    return isFile ? `sha256:${hash("sha256", value)}` : clean(value);
  };
  return [{ instructions }, { tools }, ...messages, { model, toolChoice, outputSchema }].map((part) =>
    JSON.stringify(part, tidy),
  );
}

/**
 * Whether a replay needs this error. A refusal such as an overflow changes the run, but a fault that is retried does
 * not.
 */
function shapesTheRun({ code, retryable }: ModelError): boolean {
  return code === "context_overflow" || (code === "invalid_request" && !retryable);
}

function read(path: string): Exchange[] {
  if (!existsSync(path)) throw invalidConfig(`There is no recording at ${path}. Make it with record: true.`);
  const exchanges: Exchange[] = [];
  for (const text of readFileSync(path, "utf8").split("\n")) {
    if (!text.trim()) continue;
    const line = parseJson(text.trim()) as Line | undefined;
    const earlier = line?.after === undefined ? [] : exchanges[line.after - 1]?.parts.slice(0, line.shared);
    if (!earlier || !Array.isArray(line?.request) || !isObject(line.reply ?? line.error))
      throw invalidConfig(`Entry ${exchanges.length + 1} of ${path} is damaged. ${REMEDY}`);
    exchanges.push({
      ...line,
      parts: [...earlier, ...line.request.map((part) => JSON.stringify(part))],
      isUsed: false,
    });
  }
  return exchanges;
}

const REMEDY = "To record it again, run with VIBE_RECORD=1.";

function sharedParts(a: readonly string[], b: readonly string[]): number {
  const differing = b.findIndex((part, at) => part !== a[at]);
  return differing < 0 ? b.length : differing;
}

/** The first of the exchanges whose request begins most like `parts`. */
function nearest(exchanges: readonly Exchange[], parts: readonly string[]): { index: number; shared: number } {
  let best = { index: 0, shared: 0 };
  for (const [index, exchange] of exchanges.entries()) {
    const shared = sharedParts(exchange.parts, parts);
    if (shared > best.shared) best = { index, shared };
  }
  return best;
}

/** Shows where `parts` first departs from the nearest recorded request, by preference one that is still to be used. */
function mismatch(path: string, exchanges: readonly Exchange[], parts: readonly string[]): VibeError {
  const candidates = exchanges.toSorted((a, b) => Number(a.isUsed) - Number(b.isUsed));
  const { index, shared } = nearest(candidates, parts);
  const [recorded = "", sent = ""] = [candidates[index]?.parts[shared], parts[shared]];
  const place =
    ["its instructions", "its tools"][shared] ?? (shared < parts.length - 1 ? `message ${shared - 1}` : "its end");
  const at = sharedParts(recorded.split(""), sent.split(""));
  const excerpt = (text: string): string =>
    `${at > 60 ? "…" : ""}${text.slice(Math.max(0, at - 60), at + 140)}${text.length > at + 140 ? "…" : ""}`;
  const difference = `\n  recorded: ${excerpt(recorded)}\n  sent:     ${excerpt(sent)}\n`;
  return invalidConfig(
    `This request is not in ${path}. It differs from the nearest in ${place}:${difference}${REMEDY}`,
  );
}
