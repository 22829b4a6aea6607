import type { AssessedPart, Assessment, SessionContext } from "../../../tools/tool.js";
import type { Workspace } from "../../../workspace/workspace.js";

/** The policy and its parser are large, so they are loaded with the first command. */
async function assessCommand(command: string, workspace: Workspace, context: SessionContext): Promise<Assessment> {
  return (await import("../shell-policy/assess-command.js")).assessCommand(command, workspace, context.permissions);
}

/** Skips parsing where nothing would read the result. */
export async function commandPermission(
  command: string,
  workspace: Workspace,
  context: SessionContext,
): Promise<Assessment> {
  return workspace.isolated && !context.permissions.hasRules
    ? { decision: "allow" }
    : assessCommand(command, workspace, context);
}

/** The reader may be a shell. So input asks on the host, and the rules for `bash` can restrict it but never allow it. */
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
