/** `[tools.NAME]` tables and the profile, as the SDK's permission rules. */
import type { Decision, PermissionFunction, PermissionRule } from "../../index.js";
import { matcher } from "./patterns.js";
import type { Config, ToolSettings } from "./schema.js";
import { TASK, toolNamed } from "./tool-names.js";

const READERS = ["read_file", "grep", "glob"];
/** These ask even under auto-approval: a user who approves everything in a sandbox counts on nothing leaving it. */
const SANDBOX_EXITS = ["network_access", "outside_sandbox"];
const WRITERS = ["write_file", "search_replace"];
/**
 * Matches every path, but allows only ordinary files. The SDK never lets a rule on arguments allow a write outside the
 * workspace, to a secret, or to a file such as a git hook.
 */
const ORDINARY_FILES = { path: /./ };

interface Circumstances {
  acceptsEdits?: boolean | undefined;
  /** The tools that a `[tools.task]` table is about. */
  subagents?: readonly string[];
  /** Paths in the workspace where a write always asks. */
  guarded?: string[];
}

/** The first rule that matches decides. A denial holds even when everything else is approved. */
export function permissionRules(
  config: Config,
  { acceptsEdits, subagents = [], guarded = [] }: Circumstances = {},
): PermissionRule[] {
  const tables = tablesOf(config, subagents);
  const never = ({ tool, permission }: Table): PermissionRule[] => (permission === "never" ? [rule(tool, "deny")] : []);
  const each = (rules: (table: Table) => PermissionRule[]): PermissionRule[] => tables.flatMap(rules);
  const fromLists = [
    ...each(({ tool, denylist }) => listRules(tool, denylist, "deny")),
    ...each(({ tool, denylist_standalone: command }) => (command ? [rule(tool, "deny", { command })] : [])),
    // As in the original, only a file tool's allowlist makes exceptions to `never`.
    ...each((table) => ([...READERS, ...WRITERS].includes(table.tool) ? [] : never(table))),
    ...(config.bypass_tool_permissions
      ? []
      : each(({ tool, sensitive_patterns }) => listRules(tool, sensitive_patterns, "ask"))),
    ...each(({ tool, allowlist }) => listRules(tool, allowlist, "allow")),
    ...each(never),
  ];
  if (config.bypass_tool_permissions)
    return [...fromLists, ...SANDBOX_EXITS.map((tool) => rule(tool, "ask")), rule("*", "allow")];
  const guards = guarded.length > 0 ? WRITERS.map((tool) => rule(tool, "ask", { path: guarded })) : [];
  const edits = acceptsEdits ? WRITERS.map((tool) => rule(tool, "allow", ORDINARY_FILES)) : [];
  return [...fromLists, ...guards, ...edits, ...each(permissionRule)];
}

type Table = ToolSettings & { tool: string };

function tablesOf({ tools = {} }: Config, subagents: readonly string[]): Table[] {
  return Object.entries(tools).flatMap(([name, { allowlist = [], allowlist_extra = [], ...rest }]) => {
    // `allowlist_extra` is where the original saves what the user has chosen to allow always.
    const settings = { ...rest, allowlist: [...allowlist, ...allowlist_extra] };
    if (name === TASK) return subagents.map((tool) => subagentTable(tool, settings));
    return { ...settings, tool: toolNamed(name) };
  });
}

/** The lists of `[tools.task]` hold names of subagents. */
function subagentTable(tool: string, { permission, allowlist, denylist }: ToolSettings): Table {
  if (matcher(denylist)(tool)) return { tool, permission: "never" };
  return { tool, permission: permission !== "never" && matcher(allowlist)(tool) ? "always" : permission };
}

/**
 * The rule for a table's `permission`. As in the original, `always` does not reach outside the workspace, and `ask`
 * lets harmless commands run.
 */
function permissionRule({ tool, permission }: Table): PermissionRule[] {
  if (permission === "ask") return tool === "bash" ? [] : [rule(tool, "ask")];
  if (permission !== "always" || READERS.includes(tool)) return [];
  return [rule(tool, "allow", WRITERS.includes(tool) ? ORDINARY_FILES : undefined)];
}

/**
 * The rules for an allowlist or a denylist. Its items are the starts of commands for `bash`, addresses for `web_fetch`,
 * and otherwise paths.
 */
function listRules(tool: string, patterns: string[] = [], decision: Decision): PermissionRule[] {
  if (patterns.length === 0) return [];
  if (tool === "bash") return [rule(tool, decision, { command: patterns.map((start) => `${start.trim()} *`) })];
  if (tool === "web_fetch") return [rule(tool, decision, { url: patterns }), rule(tool, decision, { host: patterns })];
  if (decision === "allow") return [rule(tool, decision, { path: patterns })];
  // Either tool can change a file, so what is kept from one is kept from both.
  const tools = WRITERS.includes(tool) ? WRITERS : [tool];
  return tools.map((each) => rule(each, decision, { path: patterns.map(acrossFolders) }));
}

/** In the original, `*` also matches `/`. This widens a pattern that restricts, so that it covers as much here. */
function acrossFolders(pattern: string): string {
  return pattern
    .replace(/^\*\//, "**/")
    .replace(/\/\*$/, "/**")
    .replace(/\/\*(?=[^*/]+$)/, "/**/*");
}

function rule(tool: string, decision: Decision, args?: PermissionRule["arguments"]): PermissionRule {
  const question = decision === "ask" && args ? "The configuration marks it as sensitive." : undefined;
  return { tool, decision, arguments: args, reason: decision === "deny" ? "The configuration forbids it." : question };
}

/** Makes a sandbox's tools ask as the host's do. By their own default they would not. It goes after the other rules. */
export const askBeforeChanges: PermissionFunction = ({ tool, assessment }) =>
  [...WRITERS, "bash", "process_start", "process_write"].includes(tool) && !assessment.readsOnly ? "ask" : undefined;

const PLAN_READERS = [...READERS, "process_list", "process_output", "web_fetch", "web_search"];
/** These touch only the conversation. */
const CONVERSATIONAL = ["skill", "todo", "ask_user_question"];
const PLAN_REASON = "Plan mode is read-only. Put this step in your plan instead.";

/**
 * The `plan` profile. It denies every call that is not known only to read, and leaves the rest to the other rules. It
 * lists what is allowed, so a tool that it has never heard of is denied. A denial outranks grants and auto-approval,
 * and binds subagents too.
 */
export function denyChanges(subagents: readonly string[]): PermissionFunction {
  const harmless = new Set([...PLAN_READERS, ...CONVERSATIONAL, ...subagents]);
  return ({ tool, assessment }) => {
    // Only its server knows what an MCP tool does, whatever the tool is called.
    const isMcpTool = assessment.preview?.server !== undefined;
    const readsOnly = tool === "bash" ? assessment.readsOnly : harmless.has(tool) && !isMcpTool;
    return readsOnly ? undefined : { decision: "deny", reason: PLAN_REASON };
  };
}
