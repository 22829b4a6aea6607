/** The `plan` profile: the agent may look at anything that it could otherwise, and change nothing. */
import type { PermissionFunction } from "../../index.js";

const READERS = ["read_file", "grep", "glob", "process_list", "process_output", "web_fetch", "web_search"];
/** These touch only the conversation. */
const CONVERSATIONAL = ["skill", "todo", "ask_user_question"];
const REASON = "Plan mode is read-only. Put this step in your plan instead.";

/**
 * Denies every call that is not known only to read, and leaves the rest to the other rules. It lists what is allowed,
 * so a tool that it has never heard of is denied. A denial outranks grants and auto-approval, and binds subagents too.
 */
export function denyChanges(subagents: readonly string[]): PermissionFunction {
  const harmless = new Set([...READERS, ...CONVERSATIONAL, ...subagents]);
  return ({ tool, assessment }) => {
    // Only its server knows what an MCP tool does, whatever the tool is called.
    const isServers = assessment.preview?.server !== undefined;
    const readsOnly = tool === "bash" ? assessment.readsOnly : harmless.has(tool) && !isServers;
    return readsOnly ? undefined : { decision: "deny", reason: REASON };
  };
}
