import { BOOLEAN, INTEGER, object, STRING } from "../../../support/json-schema.js";
import type { ToolContext } from "../../../tools/context.js";
import { type Tool, tool } from "../../../tools/tool.js";
import { MOST_OUTPUT_CHARS } from "../../../workspace/command-output.js";
import { runCommand } from "../../../workspace/run-command.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { processTools } from "./process-tools.js";
import { commandPermission } from "./shell-permission.js";

const DEFAULT_TIMEOUT_SECONDS = 300;
const PROGRESS_INTERVAL_MS = 100;
const PROGRESS_BYTES = 2000;

type BashArguments = { command: string; timeout_seconds?: number };

const INPUT_SCHEMA = object(
  { command: STRING },
  { timeout_seconds: { type: "number", minimum: 0.1, maximum: 3600, default: DEFAULT_TIMEOUT_SECONDS } },
);
const RESULT_SCHEMA = object(
  { stdout: STRING, stderr: STRING, returncode: INTEGER },
  { timed_out: BOOLEAN, was_truncated: BOOLEAN },
);

export function bashTool(workspace: Workspace): Tool {
  return tool({
    name: "bash",
    description: "Run a command in a fresh shell at the workspace root, with no stdin. Long output loses its middle.",
    inputSchema: INPUT_SCHEMA,
    outputSchema: RESULT_SCHEMA,
    permission: ({ command }: BashArguments, context) => commandPermission(command, workspace, context),
    async execute({ command, timeout_seconds = DEFAULT_TIMEOUT_SECONDS }: BashArguments, { signal, progress }) {
      const { onOutput, end } = reportTail(progress);
      const timeoutMs = timeout_seconds * 1000;
      return runCommand(workspace, command, { signal, timeoutMs, maxChars: MOST_OUTPUT_CHARS, onOutput }).finally(end);
    },
  });
}

/** Reports the latest output at a steady pace, until `end`. A quick command reports nothing. */
function reportTail(progress: ToolContext["progress"]): { onOutput(chunk: Uint8Array): void; end(): void } {
  let tail = Buffer.alloc(0);
  let timer: NodeJS.Timeout | undefined;
  let ended = false;
  const report = (): void => {
    timer = undefined;
    progress({ output: tail.toString().replace(/^\uFFFD+|\uFFFD$/g, "") });
  };
  return {
    onOutput(chunk) {
      if (ended) return;
      tail = Buffer.concat([tail, chunk.subarray(-PROGRESS_BYTES)]).subarray(-PROGRESS_BYTES);
      timer ??= setTimeout(report, PROGRESS_INTERVAL_MS);
    },
    end() {
      ended = true;
      clearTimeout(timer);
    },
  };
}

export function shellTools(workspace: Workspace): Tool[] {
  return [bashTool(workspace), ...(workspace.emulated ? [] : processTools(workspace))];
}
