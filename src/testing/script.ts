/** How a test says what the model replies. The scripted model and the loopback server read the same steps. */
import type { FinishReason } from "../models/model.js";
import type { MaybePromise } from "../support/async.js";
import { asText, type Json } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";

/** A tool call in a scripted reply. */
export interface ScriptedCall {
  name: string;
  /** A string is sent as it is, so that it can be broken JSON. */
  arguments?: Json | undefined;
  id?: string | undefined;
}

/** One reply of a scripted model or server. */
export interface ScriptedReply {
  /** A list gives the deltas. A string streams word by word. */
  text?: string | readonly string[] | undefined;
  thinking?: string | undefined;
  /** Arguments given as a string are sent as they are, so they can be broken JSON. */
  calls?: readonly ScriptedCall[] | undefined;
  /** `"length"` for a cut-off reply, or `"refusal"`. */
  finishReason?: FinishReason | undefined;
  usage?: { input?: number; output?: number; cached?: number } | undefined;
  /** The pause before each delta. */
  delayMs?: number | undefined;
}

/** One step per request, or a function that gives each. A listed step can be such a function too. */
export type Script<Request, Step> =
  | readonly (Step | ((request: Request, index: number) => MaybePromise<Step>))[]
  | ((request: Request, index: number) => MaybePromise<Step>);

const CALL_RULES: Rules<ScriptedCall> = { name: is.STRING, arguments: is.ANYTHING, id: is.STRING };
const USAGE_RULES: Rules<NonNullable<ScriptedReply["usage"]>> = {
  input: is.AMOUNT,
  output: is.AMOUNT,
  cached: is.AMOUNT,
};
const REPLY_RULES: Rules<ScriptedReply> = {
  text: is.either(is.STRING, is.STRINGS),
  thinking: is.STRING,
  calls: is.LIST,
  finishReason: is.TEXT,
  usage: is.OBJECT,
  delayMs: is.AMOUNT,
};

export async function takeStep<Request, Reply extends ScriptedReply>(
  script: Script<Request, string | Reply>,
  request: Request,
  index: number,
  ownRules: Rules<Omit<Reply, keyof ScriptedReply>>,
): Promise<Reply> {
  const listed = typeof script === "function" ? script : script[index];
  if (listed === undefined) throw new Error(`The script has ${script.length} steps, but the agent asked for another.`);
  const step = typeof listed === "function" ? await listed(request, index) : listed;
  if (step === undefined) throw new Error(`The script's function gave no step for request ${index + 1}.`);
  if (typeof step === "string") return { text: step } as Reply;
  checkOptions(`Step ${index + 1} of the script`, step, { ...REPLY_RULES, ...ownRules });
  for (const each of step.calls ?? []) checkOptions("A scripted call", each, CALL_RULES, { required: ["name"] });
  checkOptions("A scripted reply's usage", step.usage ?? {}, USAGE_RULES);
  return step;
}

export function checkConsumed(script: Script<never, unknown>, used: number): void {
  if (typeof script === "function" || used >= script.length) return;
  throw new Error(`The agent used ${used} of the script's ${script.length} steps.`);
}

/** A step that calls one tool. */
export function call(name: string, args: Json = {}): ScriptedReply {
  return { calls: [{ name, arguments: args }] };
}

export function deltasOf(text: string | readonly string[] = ""): readonly string[] {
  return typeof text === "string" ? (text.match(/\s*\S+|\s+/g) ?? []) : text.filter(Boolean);
}

export function argumentsOf({ arguments: args = {} }: ScriptedCall): string {
  return asText(args);
}
