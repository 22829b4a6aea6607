import { VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import type { ChatMessage, VibeCliOptions } from "./types.js";

const ROLES = ["system", "user", "assistant"];
const isPositive = (value: unknown): boolean => typeof value === "number" && value > 0;

const RULES: Rules<VibeCliOptions> = {
  model: is.TEXT,
  systemPromptMode: is.oneOf("prepend", "ignore"),
  cliTools: is.FLAG,
  trust: is.FLAG,
  maxTurns: is.COUNT,
  maxBudgetUsd: is.rule("a number above 0", (value) => isPositive(value) && Number.isFinite(value)),
  stateful: is.FLAG,
  sessionId: is.STRING,
  binary: is.TEXT,
  verbose: is.FLAG,
  timeout: is.rule("a number of seconds above 0", isPositive),
  stream: is.either(is.FLAG, is.FUNCTION),
  onDiscard: is.FUNCTION,
  dryRun: is.FLAG,
  cwd: is.TEXT,
  env: is.OBJECT,
  signal: is.withMethod("addEventListener", "an AbortSignal"),
};

export function checkChat(messages: readonly ChatMessage[], options: VibeCliOptions): void {
  checkOptions("vibeCliChat", options, RULES);
  const isMessage = (each: ChatMessage): boolean => ROLES.includes(each?.role) && typeof each.content === "string";
  if (!Array.isArray(messages) || !messages.every(isMessage)) {
    const shape = '{ role: "system" | "user" | "assistant", content: string }';
    throw new VibeError("invalid_input", `Give a string, or a list of ${shape}.`);
  }
  const last = messages.findLast(({ role }) => role !== "system");
  if (last?.role !== "user" || !last.content.trim()) {
    throw new VibeError("invalid_input", "The conversation must end with a user message that has text.");
  }
}
