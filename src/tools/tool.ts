/** What a tool is, the context that it runs in, and what it tells the permissions about a call. */

import type { ApprovalRequest } from "../protocol/events.js";
import type { Annotations, HistoryEntry, Prompt, TaskOutput, Usage } from "../protocol/record.js";
import type { RunContext } from "../protocol/session.js";
import type { ToolResult } from "../protocol/tool-result.js";
import type { MaybePromise } from "../support/async.js";
import { recogniseAcrossCopies } from "../support/errors.js";
import type { Json, JsonObject } from "../support/json.js";
import type { Secrets } from "../support/secrets.js";
import type { Workspace } from "../workspace/workspace.js";
import type { Schema } from "./schema.js";

/** What tools, hooks and permission checks all know. */
export interface SessionContext {
  readonly sessionId: string;
  /** What this run was given as its `context`, or an empty object. */
  readonly context: RunContext;
  /** Aborts when the turn is cancelled or out of time, and for a tool when its own timeout passes. */
  readonly signal: AbortSignal;
  /** The conversation so far. Read it; do not keep or change it. */
  readonly history: readonly HistoryEntry[];
  /** The session's sandbox, if the agent has one. */
  readonly workspace: Workspace | undefined;
  /** Hides the agent's keys in text. A tool that cuts text must do that first. */
  readonly secrets: Secrets;
  /** Asks the agent's permissions about something that a tool comes across as it runs, such as a redirect. */
  readonly permissions: PermissionChecks;
  /** Reads a session input. List it under `inputs` too, so that a missing one fails at the start. */
  input<Value>(input: SessionInput<Value>): Value;
}

/** What a tool asks of your program with `context.ask`. */
export interface Question {
  name: string;
  input: Json;
  /** Identifies the question when the tool runs again. By default its name and input do. */
  key?: string | undefined;
  /** An answer that does not fit is refused, and the callback stays open. */
  answerSchema?: Schema | undefined;
  /**
   * Whether the tool may run again from its start to collect the answer, which lets the turn park.
   * Defaults to the tool's `idempotent`. Otherwise a question that no handler answers fails with a `ToolError`.
   */
  replay?: boolean | undefined;
}

/** The second argument of a tool's `execute`. */
export interface ToolContext extends SessionContext {
  /**
   * Unique to the call, and the same if the call runs again after a crash, so it makes a good idempotency key. It holds
   * quotes and colons, so hash it for an API that wants a plain key.
   */
  readonly callId: string;
  /** What the approver saw, if this call needed approval. `by` is their id, if they were named. */
  readonly approved: (ApprovalRequest & { by?: string }) | undefined;
  /** Shows the host how the call is going. Each update replaces the last, and none is stored. */
  progress(update: unknown): void;
  /**
   * Reports the total that this call has spent outside the agent, such as on another model, including its earlier
   * attempts. The total counts towards the turn's limits. Throws a `ToolError` once a limit is passed.
   */
  spent(total: Usage): void;
  /** Opens a callback and waits for its answer. If the turn parks, this rejects: let the error pass. */
  ask(question: Question): Promise<Json>;
  /**
   * Gets permission for something more that the running call wants to do. The action has a tool name of its own, and is
   * allowed by a rule, a grant or an approval. Throws a `ToolError` if it is denied. `replay` is as for `ask`.
   */
  permit(action: PermissionRequest, options?: Pick<Question, "replay">): Promise<void>;
  /**
   * Stores facts for the host on the call's result entry. A hook can replace a `ToolResult`'s annotations, but not
   * these.
   */
  annotate(annotations: Annotations): void;
  /** Calls other tools, or runs an agent, inside this call. */
  readonly nested: NestedWork;
}

/**
 * Work that is recorded inside a call, and passes the same hooks, permissions and limits as the model's own calls.
 * The tool must be `idempotent`: after a park or a crash it runs again from its start, and finds its earlier work.
 *
 * If the outer call fails or is cancelled, the model reads which of its calls ran. A capability whose tool runs an
 * agent names it in `agents`, as `{ agents: { toolName: agent }, open }`, so that a reopened session knows that agent's
 * tools.
 *
 * @example
 * ```ts
 * import { tool } from "vibe-sdk";
 * import { z } from "zod";
 *
 * const remindAll = tool({
 *   name: "remind_all",
 *   description: "Reminds each customer.",
 *   inputSchema: z.object({ ids: z.array(z.string()) }),
 *   idempotent: true,
 *   execute: ({ ids }, { nested }) => Promise.all(ids.map((id) => nested.call("remind", { id }).run())),
 * });
 * ```
 */
export interface NestedWork {
  /** The entries that are nested in this call, including those of its earlier attempts. */
  readonly history: readonly HistoryEntry[];
  /** Adds a `state` entry that the model does not see. `usage` counts towards the turn's. Any tool may do this. */
  note(type: string, content: Json, usage?: Usage): void;
  /**
   * Records a nested call, which does not start until its `run`. If the outer tool is running again, this returns the
   * call that was recorded before, so the tool must make the same calls in the same order. `tools` defaults to those
   * that the model may call. With a `refusal`, the call is recorded as failing for that reason.
   */
  call(name: string, args: Json, options?: { tools?: readonly Tool[]; refusal?: string | undefined }): NestedCall;
  /**
   * Runs one turn of `agent`, or continues the turn that an earlier attempt began. A call can nest either one agent or
   * tool calls, but not both.
   */
  runAgent(agent: NestableAgent, prompt: Prompt): Promise<TaskOutput>;
}

/** An `Agent`. */
export type NestableAgent = { readonly options: { readonly model: unknown } };

/** A tool call inside another, as `context.nested.call` gives it. */
export interface NestedCall {
  /**
   * Runs the call, unless it has already ended, and then returns or throws as `result` does. If the call waits for an
   * answer and no other nested call is running, this rejects with `Parked`: let that error pass.
   */
  run(signal?: AbortSignal): Promise<Json>;
  /** The value of a call that has ended. If it failed, throws a `ToolError` with what a model would read. */
  result(): Json;
  readonly output: TaskOutput;
  /** Whether the tool's own code is running, or has run to its end. */
  readonly hasStarted: boolean;
}

/** A value fixed when a session starts. Tools and hooks read it; the model neither sees nor sets it. */
export interface SessionInput<Value = unknown, Name extends string = string, Given = unknown> {
  readonly name: Name;
  readonly schema: Schema | undefined;
  /** Never set. These two only carry the type that tools read, and the type that the host gives. */
  readonly _value?: Value;
  readonly _given?: Given;
}

/** Thrown by a call that waits for a callback's answer. The call stays open in the record, and runs again later. */
export class Parked extends Error {
  override name = "Parked";
  readonly callbackIds: readonly string[];

  constructor(callbackIds: readonly string[]) {
    super("The call waits for an answer. Let this error pass, and the call will run again once there is one.");
    this.callbackIds = callbackIds;
  }

  static {
    recogniseAcrossCopies(Parked, "Parked");
  }
}

/** The options of `tool`, beside its `inputSchema` and `outputSchema`. */
export interface ToolOptions<Args, Result> {
  /** Up to 64 letters, digits, underscores and dashes. */
  name: string;
  description: string;
  /** Other names that models call the tool by. They are not declared, and hooks, rules and the host see only `name`. */
  aliases?: readonly string[] | undefined;
  /**
   * Rewrites arguments that models often send in another shape, so that they fit `inputSchema`. It is given every call,
   * before the built-in repairs.
   */
  repairArguments?(given: JsonObject): JsonObject;
  /** The call fails, and its signal aborts, after this long. No limit by default. */
  timeoutMs?: number | undefined;
  /** Safe to run again if a crash left its outcome unknown. */
  idempotent?: boolean | undefined;
  /**
   * When the model calls it and it succeeds, its result is the turn's answer, and the model is not asked again. The
   * result passes `afterModel`, with `source: "tool"`, `outputSchema` and `afterTurn` as any answer does.
   */
  endsTurn?: boolean | undefined;
  /**
   * For a tool whose effect the calls beside it may depend on, such as an edit that is followed by a test. In a step, its
   * call waits for the earlier calls of other tools, and their later calls wait for it. Calls of such tools that follow
   * each other still run together. `write_file` and `search_replace` use this.
   */
  runsApart?: boolean | undefined;
  /**
   * Set it to false if the tool's own code writes none of this machine's files. `checkpoints` then does not scan the
   * folder before and after each call. The calls that the tool nests are still watched. Default: true.
   */
  changesFiles?: boolean | undefined;
  /** Its latest result survives compaction word for word: right for a plan or a to-do list. */
  pinned?: boolean | undefined;
  /**
   * For a tool that is rarely needed. The model is told only its name, and loads it with `search_tools`. The
   * `process_*` tools are deferred, and in the `vibe` command so are `todo` and the web tools.
   */
  deferred?: boolean | undefined;
  /**
   * The text that the model reads in place of the result's JSON. Programs, hooks and the record keep the value. A hook
   * may have changed the value: return undefined, and the model gets JSON. It gets JSON too if this throws. The file,
   * command and to-do tools and `web_fetch` use this.
   */
  formatResult?(value: Json, annotations: Annotations): string | undefined;
  /**
   * Treats the tool's result as a log, as for `bash`, and leaves out its noise. A function decides for each call. It
   * can return `"start"` to fold only a test run at the start of the result.
   *
   * A log loses colour codes and what a carriage return wrote over. These go too, if that saves 300 characters:
   *
   * - passing tests, with their titles and TAP details;
   * - downloads, progress bars and "Compiling" lines;
   * - stack frames inside Node, the JVM, Go, Rust or the test runner;
   * - a line's third and later repeats in a row, and node:test's second report of a failure.
   *
   * Failures, skipped tests and summaries stay. What is left is cut at 12,000 characters. The rules are tested on the
   * output of node:test, Vitest, Jest, pytest, `go test`, Cargo and Maven.
   *
   * A command that prints or searches files, such as `cat`, `sed -n`, `grep` or `git diff`, is not a log. In a command
   * that includes one, only a test run that comes before it is folded, up to its summary.
   *
   * The model can still read the whole result with `read_output`. That tool is declared from the start if any tool
   * folds noise, and otherwise once something has been left out. It reads only what the hooks have passed, with keys
   * hidden, so permissions do not apply to it.
   */
  foldNoise?: boolean | ((args: JsonObject) => boolean | "start") | undefined;
  /**
   * In a long session, replaces the tool's old results and long arguments with pointers, through which the model can
   * read them again. A function decides for each result. The file tools, commands and `web_fetch` use this.
   * - They are replaced in batches. A result is due once it is 8 steps old, or the same call has given another result.
   * - A long argument, such as a file's content, goes at that age too, and keeps the start of its first line. So does
   *   thinking, unless the provider signed it. A call that copies the pointer is refused.
   * - If a call repeats an earlier result of 1,000 characters or more, the repeat becomes a pointer at once, and the
   *   earlier result counts as new again.
   */
  expires?: boolean | ((value: Json) => boolean) | undefined;
  /** Who may call it when the agent has `programmaticTools`. Default: `both`. */
  access?: "direct" | "programmatic" | "both" | undefined;
  /** The session inputs that it reads. */
  inputs?: readonly SessionInput[] | undefined;
  /**
   * Variables that hold its keys. Their values are kept out of tool results and commands. A value of under 12
   * characters would match ordinary text, so it is left in results.
   */
  secretEnvVars?: readonly string[] | undefined;
  /**
   * Whether a call runs, asks first or is refused, unless the agent's `permissions` say otherwise. Default: it runs. If
   * a function denies a call, that is final.
   */
  permission?:
    | Decision
    | {
        check(args: Args, context: SessionContext): MaybePromise<Decision | Assessment>;
      }["check"]
    | undefined;
  /** The role that whoever approves a call must have. With it, `permission` defaults to `ask`. */
  approver?: string | undefined;
  /**
   * Called when a call that is still open, such as a parked one, is cancelled or rewound. Use it to stop work that the
   * call started elsewhere.
   */
  onAbandon?(call: { sessionId: string; callId: string }): MaybePromise<void>;
  /** A string reaches the model as it is, and anything else as JSON. */
  execute(args: Args, context: ToolContext): MaybePromise<Result | ToolResult<Result>>;
}

/** A tool, as `tool()` gives it. `Args` are what `execute` gets, and `Given` what the model writes. */
export interface Tool<
  Args = unknown,
  Result = unknown,
  Name extends string = string,
  Given = unknown,
  Inputs extends SessionInput = SessionInput,
> extends Readonly<ToolOptions<Args, Result>> {
  readonly name: Name;
  readonly inputs?: readonly Inputs[] | undefined;
  /** Never set. It only carries the type of the arguments that the model writes. */
  readonly _given?: Given;
  readonly inputSchema: Schema;
  readonly outputSchema?: Schema | undefined;
  /** Set on a client tool: each call opens a callback with the tool's name. */
  readonly answeredByHost?: true;
  /** Set on a handoff: once the model's call has succeeded, this agent takes over the conversation. */
  readonly handsTo?: { agent: string } | "back";
  /** Set on a tool that only gives the model what was held back to save tokens. No rule asks about it or denies it. */
  readonly isExemptFromPermissions?: true;
  /** A shorter form of `inputSchema` to declare to the model. Calls are still checked against the whole. */
  readonly declaredSchema?: JsonObject;
}

/** Whether a call runs, waits for a person's approval, or is refused. */
export type Decision = "allow" | "ask" | "deny";

/** A tool's own verdict on a call. The agent's permissions have the last word. */
export interface Assessment extends Pick<ApprovalRequest, "reason" | "preview" | "revision"> {
  decision: Decision;
  /** If the call asks, the role that whoever answers must have. */
  approver?: string | undefined;
  /** The call is known to change nothing, so `checkpoints` need not look for changes. */
  readsOnly?: boolean | undefined;
  /** Splits a call, such as a shell pipeline, into parts that rules judge one by one. The strictest verdict wins. */
  parts?: readonly AssessedPart[] | undefined;
}

/** One part of a call that is judged separately, such as one command of a shell line. */
export interface AssessedPart {
  /** What rules match in place of the call's arguments. */
  arguments: JsonObject;
  decision: Decision;
  reason?: string | undefined;
  /** The tool could not fully analyse this part, so no rule on arguments can allow it. */
  opaque?: boolean | undefined;
  /**
   * A name for this kind of call, such as `npm test *`. An approver can allow every part that has the same name at
   * once.
   */
  pattern?: string | undefined;
  /** Another tool whose rules judge this part too, such as `read_file` for a file that is searched. */
  tool?: string | undefined;
  /** A side effect of another part, such as a file that a command reads. Rules on the call's own arguments skip it. */
  incidental?: boolean | undefined;
  /** Other spellings of `arguments`. Only rules that ask or deny match them. */
  aliases?: readonly JsonObject[] | undefined;
  /**
   * The known start of arguments that are completed only at run time, such as `rm ` for `rm $FILE`.
   * If a rule that asks or denies might match the finished argument, the call asks.
   */
  prefixes?: readonly JsonObject[] | undefined;
}

/** What the permissions decided about a call. With `ask`, `approver` is the role that whoever answers must have. */
export type Verdict = { decision: Decision; reason?: string | undefined; approver?: string | undefined };

/** A call that is put to the agent's permissions. */
export interface PermissionRequest {
  tool: string;
  arguments: Json;
  /** The tool's own verdict, which holds if no rule or function gives one. */
  assessment: Assessment;
}

/** The verdicts of the agent's permissions, and of those of the agents above it. None of these asks a person. */
export interface PermissionChecks {
  /** False if there is no rule or function. A tool can then skip a costly assessment. */
  readonly hasRules: boolean;
  /** The verdict on something that a running tool would do besides its own call, such as following a redirect. */
  judge(request: PermissionRequest): Promise<Verdict>;
  /**
   * For a tool that was allowed to run on something broad, such as a folder. Returns a function that says whether a
   * narrower case, such as a file in that folder, is allowed too. A rule that asked about `broad` counts as answered.
   */
  within(broad: PermissionRequest): Promise<(narrower: PermissionRequest) => Promise<boolean>>;
}
