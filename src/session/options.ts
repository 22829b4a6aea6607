/** Checks and reads the options that every kind of session takes. Their types are in `protocol/session.ts`. */

import { type ApprovalRequest, type Callback, type Grant, isApproval } from "../protocol/events.js";
import type {
  Answerer,
  AnswerOptions,
  ForkOptions,
  PlainRunSettings,
  RunOptions,
  SessionOptions,
} from "../protocol/session.js";
import { VibeError } from "../support/errors.js";
import { isJson, isObject } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";

export const FORK_RULES: Rules<ForkOptions> = { id: is.ANYTHING, before: is.TEXT, metadata: is.OBJECT };
const SESSION_RULES: Rules<SessionOptions> = {
  id: is.ANYTHING,
  inputs: is.OBJECT,
  metadata: is.OBJECT,
  history: is.LIST,
};

/** Safe as a file name and in a URL. A store may rely on it in `open`. */
export const SESSION_ID = /^\w[\w.-]{0,127}$/;

export function checkSessionId(id: unknown): void {
  if (typeof id === "string" && SESSION_ID.test(id)) return;
  throw new VibeError(
    "invalid_input",
    `${JSON.stringify(id)} is no session id. Use a string of up to 128 letters, digits and _.-`,
  );
}

export function checkSessionOptions(options: SessionOptions, more?: Record<string, is.Rule>): void {
  checkOptions("A session", options, more ? { ...SESSION_RULES, ...more } : SESSION_RULES, {
    elsewhere: { sessionId: "id" },
  });
  if (options.id !== undefined) checkSessionId(options.id);
  const unfit = Object.entries(options.inputs ?? {}).find(([, value]) => value !== undefined && !isJson(value));
  if (!unfit) return;
  const problem = `The session input "${unfit[0]}" must be plain JSON, since it is stored. Pass an id in its place.`;
  throw new VibeError("invalid_input", problem);
}

/** The rule for a `RunContext`. */
export const RUN_CONTEXT: is.Rule = is.rule(
  "an object, whose keys, if it has any, are strings by the names of the variables that they stand in for",
  (context) => {
    const { keys = {} } = isObject(context) ? context : { keys: null };
    return isObject(keys) && Object.values(keys).every((key) => key === undefined || is.TEXT.accepts(key));
  },
);

/** Checks the options of `answer` or `reject`, and returns who answers. */
export function answererOf(method: string, options: AnswerOptions): Answerer | undefined {
  checkOptions(method, options, { by: is.OBJECT });
  if (options.by) checkOptions("by", options.by, { id: is.TEXT, roles: is.STRINGS }, { required: ["id"] });
  return options.by;
}

export const RUN_RULES: Rules<RunOptions> = {
  signal: is.withMethod("addEventListener", "an AbortSignal, such as controller.signal"),
  onText: is.FUNCTION,
  onDiscard: is.FUNCTION,
  onPartial: is.FUNCTION,
  onApproval: is.FUNCTION,
  onCallback: is.FUNCTION,
  idempotencyKey: is.rule(
    "a string of 1 to 256 characters",
    (key) => typeof key === "string" && /^.{1,256}$/s.test(key),
  ),
};

export const PLAIN_SETTING_RULES: Rules<PlainRunSettings> = {
  model: is.rule(
    "a model's id or a list of ids, since the agent runs elsewhere",
    is.either(is.TEXT, is.STRINGS).accepts,
  ),
  limits: is.rule(
    "an object of finite numbers, since the agent runs elsewhere. Give a Budget to the agent itself",
    (limits) =>
      isObject(limits) && Object.values(limits).every((limit) => limit === undefined || Number.isFinite(limit)),
  ),
  outputSchema: is.rule(
    "plain JSON Schema, such as z.toJSONSchema(schema) gives, since the agent runs elsewhere",
    (schema) => isObject(schema) && isJson(schema),
  ),
};

/** The settings among a run's options, or undefined if it has none. */
export function settingsIn<Options extends { model?: unknown; limits?: unknown; outputSchema?: unknown }>(
  options: Options,
): Pick<Options, keyof PlainRunSettings> | undefined {
  const { model, limits, outputSchema } = options;
  return (model ?? limits ?? outputSchema) === undefined ? undefined : { model, limits, outputSchema };
}

export const LONGEST_COMPACT_INSTRUCTIONS = 10_000;
export const COMPACT_INSTRUCTIONS = is.rule(
  "a string of up to 10,000 characters",
  (text) => typeof text === "string" && text.length <= LONGEST_COMPACT_INSTRUCTIONS,
);

/** Calls `onApproval` or `onCallback`, whichever is responsible for the callback. `undefined` leaves it open. */
export function consult(
  callback: Callback,
  options: Pick<RunOptions, "onApproval" | "onCallback">,
  signal: AbortSignal,
): ReturnType<NonNullable<RunOptions["onCallback"]>> {
  if (!isApproval(callback) || !options.onApproval) return options.onCallback?.(callback, signal);
  const request: ApprovalRequest = callback.input;
  if (request.roles) return undefined;
  return options.onApproval({ ...request, id: callback.id }, signal);
}

export function checkedGrant(grant: Grant): Grant {
  const { name, scope } = Object(grant) as Grant;
  if (typeof name === "string" && (scope === "session" || scope === "always")) return { name, scope };
  throw new VibeError("invalid_input", "revokeGrant() takes a { name, scope } that grants() has listed.");
}
