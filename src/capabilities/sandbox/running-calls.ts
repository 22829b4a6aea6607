/** Lets a sandbox ask for permission in the middle of a command, through the tool call that is waiting on it. */
import { ToolError } from "../../protocol/tool-result.js";
import type { Tool, ToolContext } from "../../tools/tool.js";
import type { SandboxRequest } from "./sandbox.js";

/** The tools that wait on a command. */
const WAITING_TOOLS = ["bash", "process_output"];

export class RunningCalls {
  readonly #contexts = new Set<ToolContext>();

  /** The same tools, which now report here while they run. */
  watching(tools: readonly Tool[]): Tool[] {
    return tools.map((tool) => (WAITING_TOOLS.includes(tool.name) ? this.#watched(tool) : tool));
  }

  /** The question never parks the turn, since the command cannot be stopped and taken up again. */
  readonly permit = async ({ tool, arguments: args, reason, pattern }: SandboxRequest): Promise<boolean> => {
    const context = [...this.#contexts].at(-1);
    if (!context) return false;
    const part = { arguments: args, decision: "ask", reason, pattern } as const;
    try {
      await context.permit(
        { tool, arguments: args, assessment: { decision: "ask", reason, parts: [part] } },
        { replay: false },
      );
      return true;
    } catch (error) {
      if (error instanceof ToolError || !this.#contexts.has(context)) return false;
      throw error;
    }
  };

  #watched(tool: Tool): Tool {
    const execute: Tool["execute"] = async (args, context) => {
      this.#contexts.add(context);
      try {
        return await tool.execute(args, context);
      } finally {
        this.#contexts.delete(context);
      }
    };
    return { ...tool, execute };
  }
}
