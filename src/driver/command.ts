/** Turns a conversation and options into a command line that both our `vibe` and Mistral's original accept. */

import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, parse, resolve } from "node:path";
import { knownModel } from "../models/catalog.js";
import { VibeCliError } from "./errors.js";
import type { ChatMessage, VibeCliCommand, VibeCliOptions } from "./options.js";

export function commandFor(messages: readonly ChatMessage[], options: VibeCliOptions): VibeCliCommand {
  const { cliTools, stateful, systemPromptMode = "prepend" } = options;
  const inherited = { ...process.env, ...options.env };
  const latestReply = messages.findLast(({ metadata }) => metadata?.sessionId);
  const sessionId = options.sessionId || (stateful ? latestReply?.metadata?.sessionId : undefined);
  const prompt = stateful && sessionId ? promptOf(unsent(messages), "ignore") : promptOf(messages, systemPromptMode);
  // Vibe loads the hooks of a folder that it trusts even with every tool off, so a chat runs outside any project.
  const cwd = cliTools ? resolve(options.cwd ?? ".") : parse(process.cwd()).root;
  return {
    binary: findBinary(options.binary, inherited),
    args: argumentsFor(options, sessionId),
    stdin: `${prompt}\n`,
    cwd,
    env: variablesFor({ ...options, sessionId }, cwd, inherited.VIBE_HOME),
  };
}

/** The messages that a resumed session has not seen: those after its latest reply, or else after any reply. */
function unsent(messages: readonly ChatMessage[]): readonly ChatMessage[] {
  const fromSession = messages.findLastIndex(({ metadata }) => metadata?.sessionId);
  const lastSeen = fromSession < 0 ? messages.findLastIndex(({ role }) => role === "assistant") : fromSession;
  return messages.slice(lastSeen + 1);
}

function argumentsFor({ cliTools, trust, maxTurns, maxBudgetUsd }: VibeCliOptions, sessionId?: string): string[] {
  // Unlike `json`, `streaming` holds this run alone, so an earlier reply cannot be mistaken for its answer.
  const args = ["-p", "--output", "streaming"];
  if (!cliTools) args.push("--agent", "ask", "--disabled-tools", "re:.*");
  else if (trust) args.push("--trust");
  if (maxTurns !== undefined) args.push("--max-turns", `${maxTurns}`);
  if (maxBudgetUsd !== undefined) args.push("--max-price", `${maxBudgetUsd}`);
  if (sessionId) args.push(`--resume=${sessionId}`);
  return args;
}

function variablesFor(options: VibeCliOptions, cwd: string, home: string | undefined): Record<string, string> {
  const { model, cliTools, stream, maxBudgetUsd, sessionId } = options;
  const env: Record<string, string> = { VIBE_CWD: cwd };
  // The command runs in another folder, from which a relative path would lead somewhere else.
  if (home && !home.startsWith("~") && resolve(home) !== home) env.VIBE_HOME = resolve(home);
  if (!cliTools) env.VIBE_ENABLE_MCP = "false";
  // Variables and not flags, since the original would refuse the flags but ignores the variables.
  if (stream) env.VIBE_STREAM_DELTAS = "1";
  if (cliTools && sessionId) env.VIBE_IGNORE_KEPT_AGENT = "1";
  if (model) {
    const prices = maxBudgetUsd ? pricesOf(model) : {};
    env.VIBE_MODELS = JSON.stringify([{ name: model, provider: "mistral", alias: model, ...prices }]);
    env.VIBE_ACTIVE_MODEL = model;
  }
  return env;
}

/** Without these the original counts the model as free, and a budget never stops it. */
function pricesOf(model: string): object | undefined {
  const price = knownModel(model)?.price;
  return price && { input_price: price.input, output_price: price.output, cached_input_price: price.cachedInput };
}

function promptOf(messages: readonly ChatMessage[], systemPromptMode: "prepend" | "ignore"): string {
  const system = systemPromptMode === "prepend" ? messages.filter(({ role }) => role === "system") : [];
  const conversation = messages.filter(({ role }) => role !== "system");
  const labelled = ({ role, content }: ChatMessage): string =>
    conversation.length === 1 ? content : `${role === "user" ? "User" : "Assistant"}: ${content}`;
  return [...system.map(({ content }) => content).filter(Boolean), ...conversation.map(labelled)].join("\n\n");
}

const IS_WINDOWS = process.platform === "win32";

/** A path is used as it is. A name is looked for on PATH, and then where the installers put it. */
function findBinary(given: string | undefined, env: NodeJS.ProcessEnv): string {
  const binary = given === undefined || given === "vibe" ? env.VIBE_CLI_PATH || "vibe" : given;
  const isPath = /[\\/]/.test(binary);
  const names = IS_WINDOWS ? [`${binary}.exe`, `${binary}.cmd`] : [binary];
  const places = (): string[] => folders(env).flatMap((folder) => names.map((name) => join(folder, name)));
  const found = (isPath ? [resolve(binary)] : places()).find(isProgram);
  if (found) return found;
  const problem = isPath ? `${binary} is not a program.` : `Cannot find the command "${binary}".`;
  throw new VibeCliError("not_found", `${problem} Install vibe, or give its path as binary or in VIBE_CLI_PATH.`);
}

/** A relative entry of PATH is skipped, so that the current folder cannot supply the program. */
function folders(env: NodeJS.ProcessEnv): string[] {
  const home = env.HOME || homedir();
  const installed = IS_WINDOWS
    ? [join(env.APPDATA ?? "", "npm"), join(env.LOCALAPPDATA ?? "", "Programs", "vibe")]
    : [join(home, "bin"), "/opt/homebrew/bin", "/usr/local/bin"];
  return [...(env.PATH ?? env.Path ?? "").split(delimiter), join(home, ".local", "bin"), ...installed].filter(
    isAbsolute,
  );
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
