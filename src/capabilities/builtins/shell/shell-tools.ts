import type { Tool } from "../../../tools/tool.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { bashTool } from "./bash-tool.js";
import { processTools } from "./process-tools.js";

export function shellTools(workspace: Workspace): Tool[] {
  return [bashTool(workspace), ...(workspace.emulated ? [] : processTools(workspace))];
}
