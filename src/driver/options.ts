import { VibeError } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";

/** One message of a conversation with the `vibe` command. */
export interface ChatMessage {
  role: "system" | "user" | "assistant";
  content: string;
  /** Set on a reply. With `stateful`, its `sessionId` says which session to resume. */
  metadata?: Partial<ReplyMetadata> | undefined;
}

/** What the command reported about a reply. */
export interface ReplyMetadata {
  sessionId: string;
  /** The model that answered. Mistral's original does not report it, so there it is the `model` option, or null. */
  model: string | null;
  /** The tokens of this call alone, not of the whole session. Null with Mistral's original. */
  usage: { inputTokens: number; outputTokens: number; cachedInputTokens: number; totalTokens: number } | null;
  /** The cost of this call. Null with Mistral's original, or if the model's price is unknown. */
  costUsd: number | null;
  /** How many tool calls the model made for this reply, refused ones included. */
  toolCalls: number;
  /** Whether the text reached `stream` piece by piece. */
  streamed: boolean;
}

/** The command's reply. */
export interface VibeCliReply extends ChatMessage {
  role: "assistant";
  metadata: ReplyMetadata;
}

/** What `vibeCliChat` resolves with. */
export interface VibeCliResult {
  /** The given messages, and then the reply. */
  messages: ChatMessage[];
  reply: VibeCliReply;
}

/** The options of `vibeCliChat`. */
export interface VibeCliOptions {
  /** A Mistral model id. Default: the model that Vibe is configured with. A resumed session keeps its own. */
  model?: string | undefined;
  /** Whether system messages go before the conversation in the prompt, or are dropped. Default: `prepend`. */
  systemPromptMode?: "prepend" | "ignore" | undefined;
  /**
   * Lets Vibe use the tools that it is configured with, which may run commands and edit files in `cwd`. By default no
   * tool runs.
   */
  cliTools?: boolean | undefined;
  /** With `cliTools`, uses the folder's configuration, hooks and servers even if Vibe does not list it as trusted. */
  trust?: boolean | undefined;
  /** Stops after this many model calls. */
  maxTurns?: number | undefined;
  /**
   * Stops at this cost. If you give a `model`, it is priced at Mistral's list price. If that price is unknown, this
   * package's command refuses to start, and the original never stops.
   */
  maxBudgetUsd?: number | undefined;
  /** Resumes the session of the latest reply, and sends only what is new. */
  stateful?: boolean | undefined;
  /** Resumes this session. Without `stateful`, the whole conversation is sent to it. */
  sessionId?: string | undefined;
  /**
   * A command or a path. Default: `VIBE_CLI_PATH`, else `vibe` on PATH or where the installers put it. Those places are
   * `~/.local/bin`, `~/bin`, `/opt/homebrew/bin` and `/usr/local/bin`.
   */
  binary?: string | undefined;
  /** Prints the command's warnings, and then the reply's metadata, to standard error. */
  verbose?: boolean | undefined;
  /** Seconds for the whole run. Default: 300. */
  timeout?: number | undefined;
  /** Receives the text as it arrives; `true` prints it. Mistral's original delivers each message whole. */
  stream?: boolean | ((text: string) => void) | undefined;
  /** Called when a retry answers differently: `text` was streamed, and is no part of the reply. */
  onDiscard?: ((text: string) => void) | undefined;
  /** Resolves with the command instead of running it. */
  dryRun?: boolean | undefined;
  /** The folder for `cliTools`. Default: the current one. */
  cwd?: string | undefined;
  /** Added to this process's environment. `undefined` removes a variable. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  signal?: AbortSignal | undefined;
}

/** How the driver starts the command. */
export interface VibeCliCommand {
  binary: string;
  args: string[];
  stdin: string;
  cwd: string;
  /** What the driver adds to the environment. */
  env: Record<string, string>;
}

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
