import type { JsonObject } from "../../../support/json.js";
import { BOOLEAN, INTEGER, object, STRING } from "../../../support/json-schema.js";
import { declaredBriefly, tool } from "../../../tools/define.js";
import type { Tool, ToolContext } from "../../../tools/tool.js";
import { type CommandResult, runToEnd } from "../../../workspace/run-command.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { refuseLabels } from "../key-labels.js";
import { plainText, renamed } from "../model-text.js";
import { Capture, outputText, roomForOutput } from "./command-result.js";
import { printsLog } from "./prints-log.js";
import { processTools } from "./process-tools.js";
import { commandPermission } from "./shell-permission.js";

const DEFAULT_TIMEOUT_SECONDS = 300;
const PROGRESS_INTERVAL_MS = 100;
const PROGRESS_CHARS = 2000;

type BashArguments = { command: string; timeout_seconds?: number; outside_sandbox?: boolean };

const OPTIONS = { timeout_seconds: { type: "number", minimum: 0.1, maximum: 3600, default: DEFAULT_TIMEOUT_SECONDS } };
const INPUT_SCHEMA = object({ command: STRING }, OPTIONS);
const SANDBOXED_INPUT_SCHEMA = object({ command: STRING }, { ...OPTIONS, outside_sandbox: BOOLEAN });
const RESULT_SCHEMA = object(
  { stdout: STRING, stderr: STRING, returncode: INTEGER },
  { timed_out: BOOLEAN, was_truncated: BOOLEAN },
);

export function shellTools(workspace: Workspace): Tool[] {
  return [declaredBriefly(bashTool(workspace)), ...(workspace.emulated ? [] : processTools(workspace))];
}

function bashTool(workspace: Workspace): Tool {
  return tool({
    name: "bash",
    description: "Run a command in a new shell at the root. No stdin. Noise is folded: no need for tail.",
    inputSchema: workspace.outside ? SANDBOXED_INPUT_SCHEMA : INPUT_SCHEMA,
    repairArguments,
    ...plainText(RESULT_SCHEMA, resultText, { expires: true }),
    foldNoise: ({ command, cmd }) => printsLog(String(command ?? cmd)),
    permission({ command }: BashArguments, context) {
      refuseLabels(command, context);
      return commandPermission(command, workspace, context);
    },
    async execute({ command, timeout_seconds = DEFAULT_TIMEOUT_SECONDS, outside_sandbox }: BashArguments, context) {
      const outside = outside_sandbox ? workspace.outside : undefined;
      if (outside) await permitOutside(command, context);
      const capture = new Capture(context.secrets, roomForOutput(context));
      const tail = reportTail(context.progress);
      const ending = await runToEnd(outside ?? workspace, command, {
        signal: context.signal,
        timeoutMs: timeout_seconds * 1000,
        onOutput: (chunk, stream) => tail.add(capture.add(chunk, stream)),
      }).finally(tail.end);
      capture.end();
      return capture.take(ending);
    },
  });
}

function repairArguments(given: JsonObject): JsonObject {
  const { timeout_ms, ...rest } = given;
  if (Number(timeout_ms) > 0 && !rest.timeout_seconds) given = { ...rest, timeout_seconds: Number(timeout_ms) / 1000 };
  const timeout = Number(given.timeout);
  // Other agents count `timeout` in milliseconds. A value that is too large for seconds is taken that way.
  const inSeconds = timeout > OPTIONS.timeout_seconds.maximum && timeout % 1000 === 0 && { timeout: timeout / 1000 };
  return renamed({ ...given, ...inSeconds }, { timeout: "timeout_seconds", cmd: "command" });
}

/** Leaving the sandbox is judged under its own tool name, so that no rule or grant for `bash` can allow it. */
function permitOutside(command: string, context: ToolContext): Promise<void> {
  const assessment = { decision: "ask", reason: "It would run outside the sandbox, with all your rights." } as const;
  return context.permit({ tool: "outside_sandbox", arguments: { command }, assessment }, { replay: true });
}

function resultText(result: CommandResult, annotations: Record<string, unknown>): string {
  const status = result.timed_out ? "timed out" : result.returncode !== 0 && `exit ${result.returncode}`;
  return outputText(result, annotations, status);
}

/** Reports the latest output at a steady pace, until `end`. A quick command reports nothing. */
function reportTail(progress: ToolContext["progress"]): { add(text: string): void; end(): void } {
  let tail = "";
  let timer: NodeJS.Timeout | undefined;
  let ended = false;
  const report = (): void => {
    timer = undefined;
    progress({ output: tail.replace(/^[\udc00-\udfff]/, "") });
  };
  return {
    add(text) {
      if (ended) return;
      tail = (tail + text.slice(-PROGRESS_CHARS)).slice(-PROGRESS_CHARS);
      timer ??= setTimeout(report, PROGRESS_INTERVAL_MS);
    },
    end() {
      ended = true;
      clearTimeout(timer);
    },
  };
}
