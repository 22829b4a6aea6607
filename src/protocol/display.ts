/** Calls, approvals and notes in words, for every screen. Models and tools write some of them, so escape them. */

import { asText, fieldsOf, type Json } from "../support/json.js";
import { inOrder } from "../support/text.js";
import type { ApprovalDecision, ApprovalRequest } from "./events.js";
import type { NoteItem } from "./items.js";
import type { TaskOutput } from "./record.js";

/** How a built-in tool's calls are shown. */
interface Look {
  /** Starts the call's heading: "Read", "Run". For any other tool, its name. */
  verb: string;
  /** What sort of thing it does, in the Agent Client Protocol's words. */
  kind: "read" | "edit" | "search" | "execute" | "fetch" | "think" | "other";
  /** The argument that says what a call is about. */
  argument?: string;
  /** The title of its approval. */
  question?: string;
  /** Its `kind` in the command's JSON output, and its verbs there while it runs and once it has. */
  effect?: readonly [kind: string, running: string, ended: string];
}

/** How to head a tool call in an interface, as `summarizeCall` gives it. */
export interface CallSummary extends Look {
  /** The value of `argument`. For a tool that is not built in, all the arguments. */
  subject: string;
}

const FILE_SEARCH = ["file_search", "Searching", "Searched"] as const;

const BUILT_IN_TOOLS = new Map<string, Look>(
  Object.entries({
    read_file: { verb: "Read", kind: "read", argument: "path", effect: ["file_read", "Reading", "Read"] },
    write_file: {
      verb: "Write",
      kind: "edit",
      argument: "path",
      question: "Write this file?",
      effect: ["file_write", "Writing", "Wrote"],
    },
    search_replace: {
      verb: "Edit",
      kind: "edit",
      argument: "file_path",
      question: "Make this edit?",
      effect: ["file_edit", "Editing", "Edited"],
    },
    grep: { verb: "Search", kind: "search", argument: "pattern", effect: FILE_SEARCH },
    glob: { verb: "Find", kind: "search", argument: "pattern", effect: FILE_SEARCH },
    bash: {
      verb: "Run",
      kind: "execute",
      argument: "command",
      question: "Run this command?",
      effect: ["shell", "Running", "Ran"],
    },
    // These two are approvals that a running command asks for.
    network_access: { verb: "Connect to", kind: "fetch", argument: "host", question: "Connect to this host?" },
    outside_sandbox: {
      verb: "Run outside the sandbox",
      kind: "execute",
      argument: "command",
      question: "Run this command outside the sandbox?",
    },
    process_start: { verb: "Start", kind: "execute", argument: "command" },
    run_typescript: { verb: "Program", kind: "execute", argument: "code" },
    read_output: { verb: "Read the output of", kind: "read", argument: "id" },
    web_fetch: { verb: "Fetch", kind: "fetch", argument: "url", effect: ["web_fetch", "Fetching", "Fetched"] },
    web_search: {
      verb: "Search the web",
      kind: "fetch",
      argument: "query",
      effect: ["web_search", "Searching", "Searched"],
    },
    skill: { verb: "Load skill", kind: "read", argument: "name", effect: ["skill", "Loading", "Loaded"] },
    explore: { verb: "Explore", kind: "search", argument: "task" },
    todo: { verb: "Plan", kind: "think", effect: ["todo", "Updating", "Updated"] },
    ask_user_question: { verb: "Ask", kind: "other" },
  } satisfies Record<string, Look>),
);

/** The record keeps a call as the model wrote it, which may be with another name for an argument. */
const PATH_NAME = /^(file[_-]?)?path$|^file([_-]?name)?$/i;
const OTHER_NAMES: Record<string, RegExp> = {
  path: PATH_NAME,
  file_path: PATH_NAME,
  command: /^cmd$/,
  pattern: /^query$/,
};

/** A call's heading, such as "Run" and "npm test". */
export function summarizeCall(tool: string, input: Json): CallSummary {
  const look = BUILT_IN_TOOLS.get(tool);
  const fields = fieldsOf(input);
  if (look) {
    const { argument } = look;
    if (!argument) return { ...look, subject: "" };
    const subject = fields[argument] ?? Object.entries(fields).find(([name]) => OTHER_NAMES[argument]?.test(name))?.[1];
    return { ...look, subject: asText(subject ?? "") };
  }
  const pairs = Object.entries(fields).map(([name, value]) => `${name}: ${asText(value)}`);
  return { verb: tool, kind: "other", subject: pairs.join(", ") };
}

/**
 * The ways to allow a request that a person should be shown, the narrowest first. None covers every command or file.
 *
 * The terminal, editors and the page all show these. A request's `patterns` are of these kinds:
 * - A job, for well-known commands. It does not cover one that is given input, a URL, or an option such as `--force`,
 *   `--global`, `--exec` or `--amend`. Nor does it if any argument may be a path outside the workspace, a secret, a
 *   file such as a git hook, or one that a rule for `read_file` or `write_file` singles out. The jobs are:
 *   - `the project's tests, linters and build tools`, all of which may run its code: `npm test`, `pnpm lint`, `pytest`,
 *     `ruff`, `go vet`, `cargo clippy`, `make test` and the like. `npx tsc` counts only if the project has installed
 *     it.
 *   - `managing npm dependencies`, and the same for pnpm, yarn, bun, uv, poetry, go and cargo.
 *   - `pip install|list|show|freeze *` and `git add|commit|checkout -b *`.
 *   - Each other script by itself, such as `npm run deploy *`.
 * - A job under a variable that can change what runs, such as `PYTHONPATH=. with …`, for that value alone.
 * - Any other short command, word for word, at the root and with no input. A bare interpreter, `npx` or `rm` never gets
 *   a `*`.
 * - `edits in this folder`: writes, `mkdir` and `touch`, but not to secrets, outside the workspace or to
 *   files such as git's hooks.
 *
 * A pattern never answers a question from a function, or from a rule that has `arguments` or a `reason`. Your own tool
 * offers one by giving a `pattern` to the parts of its assessment.
 */
export function approvalChoices(request: ApprovalRequest): { label: string; decision: ApprovalDecision }[] {
  const { tool, patterns, savable } = request;
  const choices: ReturnType<typeof approvalChoices> = [{ label: "Allow once", decision: "allow" }];
  if (request.roles) return choices;
  const offer = (label: string, decision: ApprovalDecision): number => choices.push({ label, decision });
  // A remote agent's tool is named as `agent/tool`.
  const name = tool.slice(tool.lastIndexOf("/") + 1);
  const { kind, argument } = BUILT_IN_TOOLS.get(name) ?? {};
  const session = { decision: "allow", scope: "session" } as const;
  if (patterns) {
    const kinds = patterns.join(", ");
    offer(`Allow ${kinds} for the session`, { ...session, similar: true });
    if (savable) offer(`Always allow ${kinds}`, { decision: "allow", scope: "always", similar: true });
  } else if (argument === "command" || name === "process_write") offer("Allow this command for the session", session);
  // The same edit is never made twice, so it gets no grant of its own.
  else if (kind !== "edit") {
    offer("Allow this same call for the session", session);
    const readsFiles = argument === "path" || argument === "pattern";
    if (!readsFiles) offer(`Allow every ${tool} call for the session`, { ...session, allArguments: true });
  }
  return choices;
}

/** What a call has put out so far, or its error. */
export function outputText(output: TaskOutput): string {
  if (output.status === "failed") return output.error;
  if (output.status === "canceled") return "Interrupted";
  const value = output.status === "running" ? (output.progress ?? "") : output.value;
  const { stdout, stderr, returncode, timed_out, ...fields } = fieldsOf(value);
  if (typeof stdout === "string") {
    const ending = timed_out ? "Timed out" : returncode ? `Exit code ${returncode}` : "";
    const order = output.status === "completed" ? output.annotations?.order : undefined;
    return [inOrder({ stdout, stderr: String(stderr ?? "") }, order).trimEnd(), ending].filter(Boolean).join("\n");
  }
  const text = [fields.output, fields.content, fields.matches, fields.message].find((each) => typeof each === "string");
  return asText(text ?? value);
}

/** Whether a person would say that the call failed. A command that exits with an error has still completed. */
export function hasFailed(output: TaskOutput): boolean {
  if (output.status !== "completed") return output.status === "failed";
  const { returncode, timed_out } = fieldsOf(output.value);
  return Boolean(returncode || timed_out);
}

/** The unified diff of a call that changed a file. */
export function diffOf(output: TaskOutput): string | undefined {
  const diff = output.status === "completed" ? output.annotations?.diff : undefined;
  return typeof diff === "string" ? diff : undefined;
}

/** What a person should be told of a note, if anything. */
export function noteText({ kind, content }: NoteItem): string | undefined {
  if (kind === "retry") {
    const cause = content.error.replace(/ Try again (in \d+ s|later[^.]*)\./, "");
    return `${cause} Trying again in ${Math.ceil(content.delay_ms / 1000)} s.`;
  }
  if (kind === "workspaceReset") return content.message;
  if (kind === "compaction" && content) return "The conversation was summarised to make room.";
  // A server that needs a sign-in asks for it with a question.
  if (kind !== "mcpServer" || content.detail.status === "ok" || content.detail.error_type === "sign_in")
    return undefined;
  return `The MCP server "${content.mcp_name}" is unavailable: ${content.detail.error}`;
}
