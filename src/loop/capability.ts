/** How anything beyond plain tools joins an agent. The loop knows no capability by name. */

import type { HistoryEntry } from "../protocol/record.js";
import type { RunContext } from "../protocol/session.js";
import type { MaybePromise } from "../support/async.js";
import type { Json } from "../support/json.js";
import type { AssessedPart, NestableAgent, SessionInput, Tool } from "../tools/tool.js";
import type { Workspace } from "../workspace/workspace.js";

/** Gives each session of an agent tools and prompt text, and cleans up when the session closes. */
export interface Capability {
  readonly inputs?: readonly SessionInput[] | undefined;
  /** Variables that hold its keys. Their values are kept out of tool results and commands. */
  readonly secretEnvVars?: readonly string[] | undefined;
  /**
   * The agents that its tools run with `nested.runAgent`, by the name of the tool. Their inputs and keys then count as
   * its own, and a reopened session can check an edited approval of their calls, or tell their tools of a cancellation.
   */
  readonly agents?: Readonly<Record<string, NestableAgent>> | undefined;
  /** Called once per session, before its first step, concurrently with the others. A rejection fails the turn. */
  open(context: CapabilityContext): MaybePromise<Provision>;
}

/** What a capability knows of the session that it is opened for. */
export interface CapabilityContext {
  readonly sessionId: string;
  /** Aborts when the session closes. */
  readonly signal: AbortSignal;
  /** The conversation so far: not empty when a stored session is reopened. */
  readonly history: readonly HistoryEntry[];
  /** Every variable that the agent reads a key from. No child process may inherit one unasked. */
  readonly secretEnvVars: readonly string[];
  /** In a subagent, its parent's open sandbox. */
  readonly inherited: Workspace | undefined;
  /** The `context` of the latest run. A capability outlasts a run, so call this each time. */
  runContext(): RunContext;
  input<Value>(input: SessionInput<Value>): Value;
  /** Tells the host something, in a `state` entry that the model does not see. It is recorded at the next step. */
  note(type: string, content: Json): void;
}

/** What an open capability gives its session. */
export interface Provision {
  /** Read before every step. Give a new array only when the tools change, since that costs the provider's cache. */
  readonly tools?: readonly Tool[] | undefined;
  /** Added to the system prompt. Read before every step. */
  readonly instructions?: string | undefined;
  /** Becomes `context.workspace` for every tool and hook. */
  readonly workspace?: Workspace | undefined;
  /** Called before a turn starts or resumes: the time to reconnect. */
  refresh?(signal: AbortSignal): MaybePromise<void>;
  /** Changes what the model is offered. Called before every step; return the same arrays while nothing changes. */
  arrange?(offer: Offer, history: readonly HistoryEntry[]): MaybePromise<Offer>;
  /**
   * Called when a call has been allowed and is about to run, a subagent's or a program's too. The function that it
   * returns is called once the tool has stopped, however it did. If either throws, the call fails.
   */
  watchCall?(call: WatchedCall): MaybePromise<(() => MaybePromise<void>) | undefined>;
  close?(): MaybePromise<void>;
}

/** An allowed tool call, as a capability's `watchCall` sees it. Every watcher gets the same object. */
export interface WatchedCall {
  readonly tool: Tool;
  readonly arguments: unknown;
  /** Whether the tool's assessment says that this call changes nothing. */
  readonly readsOnly: boolean;
  /** The parts of that assessment. A file tool's part has the `path` that the call leads to. */
  readonly parts: readonly AssessedPart[];
  /** The sandbox of the agent that makes the call. A subagent may have its own. */
  readonly workspace: Workspace | undefined;
}

/** The tools and instructions of one step, which a capability's `arrange` can change. */
export interface Offer {
  /** Every tool that the model may call, shown or not. */
  readonly callable: readonly Tool[];
  /** The tools declared to the model. */
  readonly shown: readonly Tool[];
  /** The tools by where they come from: the agent's own, then each capability's. */
  readonly sources?: readonly (readonly Tool[] | undefined)[] | undefined;
  readonly instructions: string;
}
