import {
  type ModelMessage,
  type ModelReply,
  TOOL_CHOICE,
  type ToolCall,
  type ToolChoice,
  type ToolDeclaration,
} from "../models/model.js";
import type { ModelChoice } from "../models/providers.js";
import type { Prompt, TaskOutput } from "../protocol/record.js";
import { ToolResult } from "../protocol/tool-result.js";
import type { MaybePromise } from "../support/async.js";
import { messageOf, VibeError } from "../support/errors.js";
import { isObject, type Json, type JsonObject, sameJson } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions } from "../support/options.js";
import { SESSION_INPUTS } from "../tools/define.js";
import type { SessionContext, SessionInput } from "../tools/tool.js";

/** Returning nothing carries on. `refuse` gives the reason to stop. */
type Hook<Subject, Change> = (
  subject: Subject,
  context: SessionContext,
  // biome-ignore lint/suspicious/noConfusingVoidType: a hook that only observes has no return statement
) => MaybePromise<(Change & { refuse?: string }) | undefined | void>;

/** A request, as the `beforeModel` hook sees it. */
export type HookedRequest = {
  instructions: string;
  messages: readonly ModelMessage[];
  tools: readonly ToolDeclaration[];
  toolChoice: ToolChoice;
  /** The number of this step in its turn, from 1. */
  step: number;
};
/**
 * A prompt, as the `beforeTurn` hook sees it.
 *
 * By `source`, it can also be:
 * - `"history"`: each message, call and result of an imported history, before it is stored, when there is no
 *   `workspace` yet. After a refusal the session is not created, and each use of it throws `refusal`. With this hook,
 *   the model is told that imported results did not come from this session's tools.
 * - `"denial"`: an approver's reason. After a refusal, the model reads the denial without it.
 * - `"handoff"`: the turn's prompt, when it is about to be handed to this agent. It cannot be changed. A refusal fails
 *   the transfer, and the model reads why.
 */
export type HookedPrompt = {
  prompt: Prompt;
  /** Set for text other than a new message. */
  source?: "history" | "denial" | "handoff" | undefined;
};
/**
 * A reply, as the `afterModel` hook sees it.
 *
 * By `source`, it can also be:
 * - `"thinking"`: the model's thinking, which a refusal drops.
 * - `"subagent"`: a subagent's reply and calls, at any depth. A refusal fails its turn, and `feedback` has no effect.
 * - `"summary"`: a compaction's summary. A refusal fails the compaction.
 * - `"tool"`: the result of a tool that ends the turn.
 */
export type HookedReply = ModelReply & {
  /** Set when `text` is not a reply of this agent, but other text that its caller will see. */
  source?: "thinking" | "subagent" | "summary" | "tool" | undefined;
};
type AnyCall = { name: string; arguments: JsonObject };
/** A tool call, as the `beforeTool` and `afterTool` hooks see it. */
export type HookedCall<Call = AnyCall> = { id: string } & Call;

/**
 * A pattern, or a text to find as it is. `replacement` is put in as it is too. Default: `[redacted]`.
 *
 * Several apply in order, to every match. Only text that could still become a match is held back. With a backreference,
 * that is all from its first possible match on.
 *
 * It covers replies, thinking and summaries, those of subagents and specialists too, before `afterModel` sees them.
 * In a typed answer and in a call's arguments, a pattern sees JSON's escapes as the characters that they stand for.
 *
 * Tools and the model need a call's arguments and result whole, so the record keeps those, with a redacted copy beside
 * them. A server shows that copy to the callers that `authenticate` names. To keep a match out of the record too, use
 * `afterModel` and `afterTool`. What a question shows, a tool's progress and a subagent's prompt are not redacted.
 */
export type Redaction =
  RegExp | string | { pattern: RegExp | string; replacement?: string | ((match: string) => string) | undefined };

/** The error for a hook's `refuse`. A model's own refusal has the same code. */
export class GuardrailRefusal extends VibeError {
  readonly refusedBy = "guardrail";

  constructor(reason: string) {
    super("refusal", reason);
  }
}

/**
 * Your code at fixed points of a turn, to watch, change or refuse what happens. Hooks run in order, each seeing the
 * changes of those before it. One that throws counts as a refusal. A refusal at a tool fails that call, with the reason
 * shown to the model; any other ends the turn.
 *
 * @example
 * ```ts
 * import type { Hooks } from "vibe-sdk";
 *
 * const hooks: Hooks = {
 *   afterTurn: ({ text }) => (text.length > 500 ? { feedback: "Answer more briefly." } : undefined),
 * };
 * ```
 */
export interface Hooks<Call = AnyCall> {
  inputs?: readonly SessionInput[] | undefined;
  /** Sees each user message, steering too, before it is recorded, and the other text that `HookedPrompt` lists. */
  beforeTurn?: Hook<HookedPrompt, { prompt?: Prompt }>;
  /**
   * Sees each request before it is sent. Changes apply to this request alone. If the hook takes a tool out, neither the
   * model nor a program can call it in this step. To forbid a tool to subagents too, or a tool that the request does
   * not declare, use a permission.
   */
  beforeModel?: Hook<HookedRequest, Partial<Omit<HookedRequest, "step">> & { model?: ModelChoice }>;
  /**
   * The reply is held back from the host until this passes it. With `feedback`, its calls are dropped and the model
   * tries again. A reply that gets `feedback` is withheld from the caller, the record and the model, unless the hook
   * also rewrites its `text`. A tool runs with the arguments that the record shows, so only returning `toolCalls`
   * changes those.
   */
  afterModel?: Hook<HookedReply, { text?: string; toolCalls?: readonly ToolCall[]; feedback?: string }>;
  /** Replaces matches in replies and thinking, a subagent's too, as they stream and before anything else sees them. */
  redact?: Redaction | readonly Redaction[] | undefined;
  /**
   * Streams replies without waiting for `afterModel`, for a hook that only observes. That hook then sees only the
   * replies of its own agent.
   */
  streamUnchecked?: boolean | undefined;
  /** Runs before the permission check, for subagents' calls too. New arguments are validated again. */
  beforeTool?: Hook<HookedCall<Call>, { arguments?: Json }>;
  /**
   * Runs after a tool has run, before its output is recorded. `value` replaces all of the output, images too, and the
   * call counts as completed. With `error` instead, the call counts as failed, and the model reads that text.
   */
  afterTool?: Hook<HookedCall<Call> & { output: TaskOutput }, { value?: Json | ToolResult<Json>; error?: string }>;
  /** Sees the answer. With `feedback`, the turn goes on. `limits.maxSteps` still holds. */
  afterTurn?: Hook<{ text: string; output: Json | undefined }, { feedback?: string }>;
}

/** `false` and `null` are what a condition such as `isLong && "Shorter, please."` gives, and ask for nothing. */
const FEEDBACK = is.rule("a string", (value) => !value || typeof value === "string");

const MESSAGE = is.rule(
  '{ role: "user", content: [{ type: "text", text }] }, or a reply or a result in the form that the hook was given',
  (value) => {
    const { role, content, text, toolCalls, callId } = Object(value);
    if (role === "user") return Array.isArray(content);
    return typeof text === "string" && (role === "tool" ? typeof callId === "string" : Array.isArray(toolCalls));
  },
);

/** What each point may change. Prompts, arguments, values and models are checked where they are used. */
const CHANGES = {
  beforeTurn: { prompt: is.ANYTHING },
  beforeModel: {
    instructions: is.STRING,
    messages: is.listOf(MESSAGE),
    tools: is.LIST,
    toolChoice: TOOL_CHOICE,
    model: is.ANYTHING,
  },
  afterModel: { text: is.STRING, toolCalls: is.LIST, feedback: FEEDBACK },
  beforeTool: { arguments: is.ANYTHING },
  afterTool: { value: is.ANYTHING, error: is.TEXT },
  afterTurn: { feedback: FEEDBACK },
};
const POINTS = Object.keys(CHANGES) as Point[];

type Point = keyof typeof CHANGES;
type SubjectOf<P extends Point> = Parameters<NonNullable<Hooks[P]>>[0];
type ChangeOf<P extends Point> = NonNullable<Hooks[P]> extends Hook<never, infer Change> ? Change : never;

/** Returns `subject` with the hooks' changes. Throws `refusal` or `hook_failed`. */
export async function runHooks<P extends Point>(
  all: readonly Hooks[],
  point: P,
  subject: SubjectOf<P>,
  context: SessionContext,
): Promise<SubjectOf<P> & ChangeOf<P>> {
  // Hooks that an agent and its subagent share are listed twice. They run again only on what another has changed.
  const leftBy = new Map<Hooks, unknown>();
  for (const hooks of all) {
    if (!hooks[point] || leftBy.get(hooks) === subject) continue;
    let returned: unknown;
    try {
      returned = await hooks[point](subject as never, context);
    } catch (cause) {
      throw new VibeError("hook_failed", `The ${point} hook threw: ${messageOf(cause)}`, { cause });
    }
    const change = readChange(point, subject, returned);
    if (change) subject = { ...subject, ...change };
    leftBy.set(hooks, subject);
  }
  return subject as SubjectOf<P> & ChangeOf<P>;
}

/**
 * Reads what a hook returned. `false`, a string or a misspelt field was probably meant as a refusal, so it fails the
 * hook. So does a change to a field that the point cannot change. Any other value is ignored, since a hook that only
 * observes may return something by accident, as `(call) => log.push(call)` does.
 */
function readChange(point: Point, subject: object, returned: unknown): object | undefined {
  const rules: Record<string, is.Rule> = CHANGES[point];
  const failure = (problem: string): VibeError => {
    const remedy = `Return nothing, or an object with ${[...Object.keys(rules), "refuse"].join(" or ")}.`;
    return new VibeError("hook_failed", `The ${point} hook ${problem}. ${remedy}`);
  };
  if (returned === false || typeof returned === "string") throw failure(`returned a ${typeof returned}`);
  if (!isObject(returned)) return undefined;
  if (point === "afterTool" && returned instanceof ToolResult) return readChange(point, subject, { value: returned });
  const { refuse, ...fields } = returned;
  if (refuse !== undefined && refuse !== null && refuse !== false) throw new GuardrailRefusal(String(refuse));

  const isPlain = Object.getPrototypeOf(returned) === Object.prototype;
  const change: Record<string, unknown> = {};
  for (const [name, given] of Object.entries(fields)) {
    const rule = Object.hasOwn(rules, name) ? rules[name] : undefined;
    // A hook may spread its subject into what it returns.
    if (!rule && isPlain && !sameJson(given, Reflect.get(subject, name))) throw failure(`cannot change "${name}"`);
    if (!rule || given === undefined) continue;
    if (!rule.accepts(given)) throw failure(`must give ${name} as ${rule.expected}`);
    // A hook that asks for nothing must not erase an earlier hook's feedback.
    if (given || name !== "feedback") change[name] = given;
  }
  const { value, error } = change;
  if (error !== undefined) {
    if (value !== undefined) throw failure("returned both a value and an error");
    const { output } = subject as SubjectOf<"afterTool">;
    return { output: { status: "failed", error, code: output.status === "failed" ? output.code : undefined } };
  }
  if (value === undefined) return change;
  return { output: { status: "completed", ...(value instanceof ToolResult ? value : { value }) } };
}

const PATTERN = is.rule(
  "a RegExp, or a text",
  (value) => is.TEXT.accepts(value) || is.TEXT.accepts(Object(value).source),
);
const REDACTION_RULES = { pattern: PATTERN, replacement: is.either(is.STRING, is.FUNCTION) };

const RULES = {
  ...Object.fromEntries(POINTS.map((point) => [point, is.FUNCTION])),
  inputs: SESSION_INPUTS,
  redact: is.ANYTHING,
  streamUnchecked: is.FLAG,
};

export function checkHooks(hooks: Hooks): void {
  // An instance of a class may have fields of its own.
  const isInstance = isObject(hooks) && Object.getPrototypeOf(hooks) !== Object.prototype;
  checkOptions("hooks", isInstance ? Object.fromEntries(POINTS.map((point) => [point, hooks[point]])) : hooks, RULES);
  for (const redaction of [hooks.redact ?? []].flat()) {
    const isBare = !isObject(redaction) || PATTERN.accepts(redaction);
    checkOptions("hooks.redact", isBare ? { pattern: redaction } : redaction, REDACTION_RULES, {
      required: ["pattern"],
    });
  }
}
