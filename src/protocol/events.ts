import type { Json, JsonObject } from "../support/json.js";
import type { Patch } from "./patches.js";
import type { TaskState } from "./record.js";

/** A question that a turn waits on: an approval, a client tool or a sign-in. */
export type Callback = {
  id: string;
  name: string;
  input: Json;
  /** Ids of the tool calls that it is nested in, outermost first. */
  path: string[];
};

/** A change to the record, as patches to give to `applyPatches`. */
export type HistoryUpdateEvent = { type: "history_update"; payload: { task_id: string; patches: Patch[] } };
/** Tells that the turn has opened a callback, and waits for its answer. */
export type CallbackCallEvent = { type: "callback_call"; payload: Callback };
/**
 * The state in which a run left its turn. Always a run's last event. A `running` output means that the turn is parked
 * and can be resumed.
 */
export type TaskResultEvent = { type: "task_result"; payload: { task_id: string; result: TaskState } };
/** One event of a run's stream. */
export type TaskEvent = HistoryUpdateEvent | CallbackCallEvent | TaskResultEvent;

/** The name of every approval callback. The dot keeps it apart from tool names. */
export const APPROVAL = "agent.approval";

/** Whether the callback asks for permission to run a tool call. */
export function isApproval(callback: Callback): callback is Callback & { input: ApprovalRequest } {
  return callback.name === APPROVAL;
}

/** The roles that whoever answers a callback must have. With none, it is the session's own user's to answer. */
export function rolesFor({ name, input }: Pick<Callback, "name" | "input">): readonly string[] {
  return (name === APPROVAL && (input as ApprovalRequest).roles) || [];
}

/** Whether someone with these roles may answer the callback. */
export function mayAnswer(callback: Pick<Callback, "name" | "input">, roles: readonly string[] = []): boolean {
  return rolesFor(callback).every((role) => roles.includes(role));
}

/** The input of an approval callback. */
export type ApprovalRequest = {
  tool: string;
  arguments: JsonObject;
  /** Why the call needs approval. */
  reason?: string;
  /** Whoever answers must have each of these. Such an approval holds for its one call, and no grant stands in for it. */
  roles?: string[];
  /** What the call would do, for the approver's eyes. */
  preview?: { diff?: string; [key: string]: Json | undefined };
  /** Names the state that the preview was made from, so that the tool can refuse if it has changed. */
  revision?: string;
  /** The kinds of call that an answer with `similar` allows from then on, such as `npm run deploy *`. */
  patterns?: string[];
  /** Whether the agent can keep those for later sessions, so that the scope `always` is on offer. */
  savable?: true;
};

/** What an approver has allowed beyond one call: for the rest of a session, or for every session of the agent. */
export type Grant = { name: string; scope: "session" | "always" };

/**
 * The answer to an approval. A `session` grant covers later calls of the same tool with the same arguments, or any with
 * `allArguments`. With `similar`, it covers the request's `patterns`, and can have the scope `always` if the request is
 * `savable`.
 *
 * A denial is final: the call never runs, whatever the permissions say by the time the turn resumes. An answer with an
 * unknown field is refused, and the question stays open.
 *
 * Edited `arguments` replace the call's, but a required one that is left out keeps its value. They pass the schema,
 * `beforeTool` and the rules that deny. Ones that do not fit the schema are refused, and the question stays open.
 */
export type ApprovalDecision =
  | "allow"
  | "deny"
  | {
      decision: "allow";
      scope?: "once" | "session" | "always";
      similar?: boolean;
      allArguments?: boolean;
      /** Runs this one call with other arguments. A required one that is left out keeps its value. */
      arguments?: JsonObject;
    }
  | { decision: "deny"; reason?: string };

/** The pattern of the edits that are neither to secrets, nor outside the workspace, nor to what runs on the host. */
export const ORDINARY_EDITS = "edits in this folder";

const COMMAND_TOOLS = ["bash", "process_start", "process_write"];
const READING_TOOLS = ["read_file", "grep", "glob"];
const EDITING_TOOLS = ["write_file", "search_replace"];

/**
 * The ways to allow a request that a person should be shown, the narrowest first. None covers every command or file.
 *
 * The terminal, editors and the page all show these. A request's `patterns` are of these kinds:
 * - A job, for well-known commands, unless they name a URL, a path outside the workspace, or an option such as
 *   `--force`, `--global`, `--import` or `--amend`:
 *   - `the project's tests, linters and build tools`, all of which may run its code: `npm test`, `pnpm lint`, `pytest`,
 *     `ruff`, `go vet`, `cargo clippy`, `make test` and the like. `npx tsc` counts only if the project has installed it.
 *   - `managing npm dependencies`, and the same for pnpm, yarn, bun, uv, poetry, go and cargo.
 *   - `pip install|list|show|freeze *` and `git add|commit|checkout -b *`.
 *   - Each other script by itself, such as `npm run deploy *`.
 * - A job under a variable that can change what runs, such as `PYTHONPATH=. with …`, for that value alone.
 * - Any other short command, word for word, at the root and with no input. A bare interpreter, `npx` or `rm` never gets
 *   a `*`.
 * - `edits in this folder`: writes, `mkdir` and `touch`, but not to secrets, outside the workspace or to files such as
 *   git's hooks.
 *
 * A pattern never answers a question from a function, or from a rule that has `arguments` or a `reason`. Your own tool
 * offers one by giving a `pattern` to the parts of its assessment.
 */
export function approvalChoices(request: ApprovalRequest): { label: string; decision: ApprovalDecision }[] {
  const { tool, patterns, savable } = request;
  const choices: ReturnType<typeof approvalChoices> = [{ label: "Allow once", decision: "allow" }];
  if (request.roles) return choices;
  const offer = (label: string, decision: ApprovalDecision): number => choices.push({ label, decision });
  const session = { decision: "allow", scope: "session" } as const;
  if (patterns) {
    const kinds = patterns.join(", ");
    offer(`Allow ${kinds} for the session`, { ...session, similar: true });
    if (savable) offer(`Always allow ${kinds}`, { decision: "allow", scope: "always", similar: true });
  } else if (COMMAND_TOOLS.includes(tool)) offer("Allow this command for the session", session);
  // The same edit is never made twice, so it gets no grant of its own.
  else if (!EDITING_TOOLS.includes(tool)) {
    offer("Allow this same call for the session", session);
    if (!READING_TOOLS.includes(tool))
      offer(`Allow every ${tool} call for the session`, { ...session, allArguments: true });
  }
  return choices;
}
