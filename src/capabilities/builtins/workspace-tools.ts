import type { Tool } from "../../tools/tool.js";
import type { Workspace } from "../../workspace/workspace.js";

/** The tools that a sandbox installs. Loaded on first use. */
export async function workspaceTools(workspace: Workspace): Promise<readonly Tool[]> {
  const [{ fileTools }, { shellTools }] = await Promise.all([
    import("./files/file-tools.js"),
    import("./shell/bash-tool.js"),
  ]);
  // Among these tools, only those that just read are idempotent.
  return [...fileTools(workspace), ...shellTools(workspace)].map((tool) =>
    tool.idempotent ? { ...tool, changesFiles: false } : tool,
  );
}
