import { setTimeout as sleep } from "node:timers/promises";
import {
  type Model,
  type ModelReply,
  type ModelRequest,
  type Price,
  pricedUsage,
  type ReplySink,
  type RetryOptions,
} from "../models/model.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { argumentsOf, checkConsumed, deltasOf, type Script, type ScriptedReply, takeStep } from "./script.js";

/**
 * What `scriptedModel` does with one request. A string is a text reply. `error` is thrown after the text has streamed.
 */
export type ModelStep = string | (ScriptedReply & { error?: Error | undefined });
/** What `scriptedModel` replies: a list of steps, or a function of each request. */
export type ModelScript = Script<ModelRequest, ModelStep>;

/** A model that follows a script, and keeps the requests that it got. */
export interface ScriptedModel extends Model {
  /** Every request so far. */
  readonly requests: readonly ModelRequest[];
  /** Throws if a listed step was never used. */
  assertConsumed(): void;
}

interface ScriptedModelOptions {
  id?: string | undefined;
  price?: Price | undefined;
  contextWindow?: number | undefined;
  retry?: RetryOptions | undefined;
}

const RULES: Rules<ScriptedModelOptions> = {
  id: is.STRING,
  price: is.OBJECT,
  contextWindow: is.AMOUNT,
  retry: is.OBJECT,
};

/**
 * A model that takes one step of `script` per request, and fails if it runs out.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { Agent } from "vibe-sdk";
 * import { scriptedModel } from "vibe-sdk/testing";
 *
 * const model = scriptedModel(["Bonjour."]);
 * const { text } = await new Agent({ model }).run("Say hello in French.");
 * assert.equal(text, "Bonjour.");
 * ```
 */
export function scriptedModel(script: ModelScript, options: ScriptedModelOptions = {}): ScriptedModel {
  checkOptions("scriptedModel()", options, RULES);
  const requests: ModelRequest[] = [];

  async function generate(request: ModelRequest, sink: ReplySink): Promise<ModelReply> {
    const index = requests.push({ ...request, messages: request.messages.slice() }) - 1;
    const step = await takeStep(script, request, index, { error: is.ANYTHING });

    const deltas = deltasOf(step.text);
    if (step.thinking) sink.thinking(step.thinking);
    for (const delta of deltas) {
      if (step.delayMs !== undefined) await sleep(step.delayMs, null, { signal: request.signal });
      request.signal.throwIfAborted();
      sink.text(delta);
    }
    if (step.error) throw step.error;

    const toolCalls = (step.calls ?? []).map((call, at) => ({
      id: call.id ?? `call_${index}_${at}`,
      name: call.name,
      arguments: argumentsOf(call),
    }));
    for (const [index, each] of toolCalls.entries()) sink.toolCall?.({ index, ...each });
    const { input = 10, output = 5, cached = 0 } = step.usage ?? {};
    const { price = { input: 0, output: 0 } } = options;
    return {
      text: deltas.join(""),
      thinking: step.thinking ? { type: "thinking", thinking: step.thinking } : undefined,
      toolCalls,
      finishReason: step.finishReason ?? (toolCalls.length > 0 ? "tool_calls" : "stop"),
      usage: pricedUsage({ input, output, cacheRead: cached }, price),
    };
  }

  return {
    retry: { initialDelayMs: 0 },
    ...options,
    id: options.id ?? "scripted",
    provider: "scripted",
    requests,
    generate,
    assertConsumed: () => checkConsumed(script, requests.length),
  };
}
