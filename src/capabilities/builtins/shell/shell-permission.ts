import type { AssessedPart, Assessment, SessionContext } from "../../../tools/tool.js";
import type { Workspace } from "../../../workspace/workspace.js";

/** The policy and its parser are large, so they are loaded with the first command. */
async function assessCommand(command: string, workspace: Workspace, context: SessionContext): Promise<Assessment> {
  return (await import("../shell-policy/assess-command.js")).assessCommand(command, workspace, context.permissions);
}

/** The verdict on a command. In an isolated workspace with no rules, any command may run, so it is not even parsed. */
export async function commandPermission(
  command: string,
  workspace: Workspace,
  context: SessionContext,
): Promise<Assessment> {
  return workspace.isolated && !context.permissions.hasRules
    ? { decision: "allow" }
    : assessCommand(command, workspace, context);
}

/**
 * The verdict on input for a running process, whose command is `reader`. That process may be a shell, so on the host
 * all input asks. The rules for `bash` can restrict the input, but never allow it.
 */
export async function inputPermission(
  text: string,
  reader: string,
  workspace: Workspace,
  context: SessionContext,
): Promise<Assessment> {
  const own = { decision: workspace.isolated ? "allow" : "ask", reason: `It is input for: ${reader}` } as const;
  if (!context.permissions.hasRules) return own;
  const { parts = [] } = await assessCommand(text, workspace, context);
  const asCommands = parts.map(
    (part): AssessedPart => ({ ...part, tool: part.tool ?? "bash", incidental: true, decision: "allow" }),
  );
  return { ...own, parts: [{ ...own, arguments: {} }, ...asCommands] };
}
