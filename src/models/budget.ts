/** A limit on spending that concurrent runs share. Each model call sets aside what it may cost before it is sent. */

import { addUsage, NO_USAGE } from "../protocol/history.js";
import type { Usage } from "../protocol/record.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions, invalidConfig } from "../support/options.js";
import { type Model, ModelError, type ModelReply, pricedUsage, type ReplySink, typicalTokens } from "./model.js";

/** The most that all the runs which share a `Budget` may use together. */
export interface BudgetOptions {
  maxCostUsd?: number | undefined;
  /** Input plus output. */
  maxTokens?: number | undefined;
}

/** A model call that is about to be made. */
export interface PlannedCall {
  readonly model: Model;
  /** An estimate that errs on the high side. */
  readonly inputTokens: number;
  /** A limit that another budget has already put on the reply. */
  readonly maxTokens: number | undefined;
  readonly signal: AbortSignal;
  readonly sink: ReplySink;
}

export type Send = (maxTokens: number | undefined, sink: ReplySink) => Promise<ModelReply>;

/** What is set aside for a call. `maxTokens` is set if the reply must be limited in order to fit in it. */
type Share = { tokens: number; costUsd: number; maxTokens: number | undefined };

/** A reply gets room for twice as many tokens as the longest so far, and for at least this many. */
const LEAST_ROOM = 2048;
/** Replies are not limited while the budget can pay for ten replies of this many tokens. */
const LONGEST_REPLY = 131_072;

let budgetsMade = 0;

/**
 * A limit on cost or tokens that many runs share. Give one to any number of agents or runs, as `limits.budget`. It
 * lives in this process's memory.
 *
 * When less is left than ten replies of 131,072 tokens would cost, each reply is limited to its share: twice the
 * longest so far, and at least 2,048 tokens. A reply that needs more is paid for, and then asked for again with more
 * room. Set the model's `maxTokens` to make the shares smaller, so that more calls run at once.
 *
 * The cap can be passed in two ways only: a provider counts more input than was estimated, at three bytes a token and
 * corrected by earlier replies; or a tool spends, as a web search or a remote agent does, which is counted afterwards.
 *
 * @example
 * ```ts
 * import { Agent, Budget } from "vibe-sdk";
 *
 * const budget = new Budget({ maxCostUsd: 5 });
 * const agent = new Agent({ model: "mistral-large-4", limits: { budget } });
 * await Promise.all(["cat", "dog"].map((word) => agent.run(`Translate into French: ${word}`)));
 * console.log(budget.spent.cost_usd);
 * ```
 */
export class Budget {
  readonly maxCostUsd: number | undefined;
  readonly maxTokens: number | undefined;
  /** @internal A call that draws on several budgets takes them in this order, so that two calls cannot deadlock. */
  readonly order: number = budgetsMade++;
  #spent: Usage = NO_USAGE;
  readonly #setAside = { calls: 0, tokens: 0, costUsd: 0 };
  /**
   * The waiting calls, oldest first. Each function tries to take its call's share, and returns false if it cannot yet.
   */
  readonly #waiting = new Set<() => boolean>();
  /** Statistics of the replies so far. `inputError` is the largest ratio of counted to estimated input tokens. */
  readonly #seen = { replies: 0, output: 0, longest: 0, inputError: 1 };

  constructor(options: BudgetOptions) {
    checkOptions("Budget", options, { maxCostUsd: is.AMOUNT, maxTokens: is.AMOUNT });
    this.maxCostUsd = options.maxCostUsd;
    this.maxTokens = options.maxTokens;
    if ((this.maxCostUsd ?? this.maxTokens) === undefined)
      throw invalidConfig("A Budget needs maxCostUsd or maxTokens.");
  }

  /** What all its runs have used so far. */
  get spent(): Usage {
    return this.#spent;
  }

  /** @internal Counts what has been used. Usage of unknown price adds no cost. */
  charge(usage: Usage): void {
    this.#spent = addUsage(this.#spent, { ...usage, cost_usd: usage.cost_usd ?? 0 });
  }

  /** @internal Throws if usage that could not be set aside beforehand, such as a remote agent's, has used it up. */
  check(): void {
    if (this.#spent.total_tokens > (this.maxTokens ?? Number.POSITIVE_INFINITY)) throw this.#limitError("token_limit");
    if ((this.#spent.cost_usd ?? 0) > (this.maxCostUsd ?? Number.POSITIVE_INFINITY))
      throw this.#limitError("cost_limit");
  }

  /** @internal Makes the call once the budget can pay for it. Throws `cost_limit` or `token_limit` if it never will. */
  async pay(call: PlannedCall, send: Send): Promise<ModelReply> {
    const share = await this.#takeShare(call);
    const { sink, streamed } = counting(call.sink);
    try {
      const reply = await send(share.maxTokens ?? call.maxTokens, sink);
      this.#learn(reply.usage, call);
      if (reply.finishReason === "length" && reply.usage.output_tokens >= (share.maxTokens ?? Number.NaN)) {
        const message = `The reply needs more than the ${share.maxTokens} tokens that the budget set aside for it.`;
        throw new ModelError("output_truncated", message, { retryable: true, usage: reply.usage });
      }
      this.charge(reply.usage);
      return reply;
    } catch (error) {
      // A reply that broke off or was cancelled is billed, although the provider reports nothing for it.
      const estimate = { input: call.inputTokens, output: typicalTokens(streamed()) };
      if (error instanceof ModelError && error.usage) this.charge(error.usage);
      else if (streamed() > 0) this.charge(pricedUsage(estimate, call.model.price));
      throw error;
    } finally {
      this.#account(share, -1);
      this.#serveWaiting();
    }
  }

  #takeShare(call: PlannedCall): Promise<Share> {
    return new Promise((resolve, reject) => {
      const attempt = (): boolean => {
        const share = call.signal.aborted ? undefined : this.#shareFor(call);
        if (share) resolve(this.#account(share, 1));
        else if (call.signal.aborted) reject(call.signal.reason);
        else if (this.#setAside.calls === 0) reject(this.#exhausted(call));
        else return false;
        stopListening();
        return true;
      };
      const stopListening = onAbort(call.signal, () => {
        this.#waiting.delete(attempt);
        reject(call.signal.reason);
      });
      this.#waiting.add(attempt);
      this.#serveWaiting();
    });
  }

  #serveWaiting(): void {
    for (const attempt of this.#waiting) {
      if (!attempt()) return;
      this.#waiting.delete(attempt);
    }
  }

  /** Undefined if the call does not fit beside those that are under way. */
  #shareFor(call: PlannedCall): Share | undefined {
    const { model } = call;
    const { replies, output, longest, inputError } = this.#seen;
    const input = Math.ceil(call.inputTokens * inputError);
    const share = (room: number, maxTokens?: number): Share => ({
      tokens: input + room,
      costUsd: costOf(model, input, room),
      maxTokens,
    });
    const ownLimit = Math.min(model.maxTokens ?? LONGEST_REPLY, call.maxTokens ?? LONGEST_REPLY);
    if (this.#affordableOutput(model, 10 * input) >= 10 * ownLimit) return share(ownLimit);

    const isAlone = this.#setAside.calls === 0;
    // Until the first reply has shown how good the estimate of the input is, calls go one at a time.
    if (replies === 0 && !isAlone) return undefined;
    const wanted = Math.min(ownLimit, Math.max(LEAST_ROOM, 2 * longest));
    const room = Math.min(wanted, this.#affordableOutput(model, input));
    // What is left goes to one call at a time, as long as a usual reply fits in it.
    if (room < wanted && !(isAlone && room >= Math.max(1, output / Math.max(1, replies)))) return undefined;
    return share(room, room < ownLimit ? room : undefined);
  }

  /** How many output tokens the budget can still pay for after `input`. Negative if it cannot pay for the input. */
  #affordableOutput(model: Model, input: number): number {
    const { maxCostUsd = Number.POSITIVE_INFINITY, maxTokens = Number.POSITIVE_INFINITY } = this;
    const tokens = maxTokens - this.#spent.total_tokens - this.#setAside.tokens - input;
    const dollars = maxCostUsd - (this.#spent.cost_usd ?? 0) - this.#setAside.costUsd - costOf(model, input, 0);
    if (dollars < 0) return -1;
    const each = costOf(model, 0, 1);
    return Math.floor(each > 0 ? Math.min(tokens, dollars / each) : tokens);
  }

  #account(share: Share, sign: 1 | -1): Share {
    const setAside = this.#setAside;
    setAside.calls += sign;
    setAside.tokens += sign * share.tokens;
    setAside.costUsd = setAside.calls === 0 ? 0 : setAside.costUsd + sign * share.costUsd;
    return share;
  }

  #learn({ input_tokens, output_tokens }: Usage, { inputTokens }: PlannedCall): void {
    const seen = this.#seen;
    seen.replies++;
    seen.output += output_tokens;
    seen.longest = Math.max(seen.longest, output_tokens);
    seen.inputError = Math.max(seen.inputError, input_tokens / Math.max(1, inputTokens));
  }

  /** The error for whichever of the two limits is nearer. */
  #exhausted({ model, inputTokens }: PlannedCall): VibeError {
    const { maxCostUsd, maxTokens = Number.POSITIVE_INFINITY } = this;
    const { cost_usd, total_tokens } = this.#spent;
    const dollarsInTokens = ((maxCostUsd ?? 0) - (cost_usd ?? 0)) / (costOf(model, inputTokens, 1) / (inputTokens + 1));
    const isCost = maxCostUsd !== undefined && dollarsInTokens < maxTokens - total_tokens;
    return this.#limitError(isCost ? "cost_limit" : "token_limit");
  }

  #limitError(code: "cost_limit" | "token_limit"): VibeError {
    const { cost_usd, total_tokens } = this.#spent;
    const spent =
      code === "cost_limit"
        ? `$${cost_usd?.toFixed(4)} of $${this.maxCostUsd}`
        : `${total_tokens} tokens of ${this.maxTokens}`;
    return new VibeError(code, `The budget has spent ${spent}, and cannot pay for more. Use a larger Budget.`);
  }
}

/** The most that these tokens can cost, which is when all of the input is at its highest price. */
function costOf({ price }: Model, input: number, output: number): number {
  return price ? (input * Math.max(price.input, price.cacheWrite ?? 0) + output * price.output) / 1e6 : 0;
}

/** A sink that counts the characters that pass through it. */
function counting(inner: ReplySink): { sink: ReplySink; streamed(): number } {
  let characters = 0;
  const count = (text: string): string => {
    characters += text.length;
    return text;
  };
  const sink: ReplySink = {
    text: (delta) => inner.text(count(delta)),
    thinking: (delta) => inner.thinking(count(delta)),
    toolCall(delta) {
      count(delta.arguments);
      inner.toolCall?.(delta);
    },
  };
  return { sink, streamed: () => characters };
}
