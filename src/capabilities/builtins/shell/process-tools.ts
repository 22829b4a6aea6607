import { randomBytes } from "node:crypto";
import { ToolError } from "../../../protocol/tool-result.js";
import { BOOLEAN, INTEGER, object, STRING } from "../../../support/json-schema.js";
import { tool } from "../../../tools/define.js";
import type { Tool } from "../../../tools/tool.js";
import type { ShownOutput } from "../../../workspace/command-output.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { refuseLabels } from "../key-labels.js";
import { plainText } from "../model-text.js";
import { BackgroundProcess, type ProcessState } from "./background-process.js";
import { outputText } from "./command-result.js";
import { commandPermission, inputPermission } from "./shell-permission.js";

const MOST_RUNNING = 32;
const WRITE_TIMEOUT_MS = 10_000;

const ID = { id: STRING };
const START_SCHEMA = object({ command: STRING });
const OUTPUT_SCHEMA = object(ID, { wait_seconds: { type: "number", maximum: 300 } });
const WRITE_SCHEMA = object(ID, { text: STRING, close: BOOLEAN });
const ID_SCHEMA = object(ID);
const LIST_SCHEMA = object({});
const READ_SCHEMA = object(
  { status: { enum: ["running", "exited", "stopped"] }, stdout: STRING, stderr: STRING },
  { returncode: INTEGER, was_truncated: BOOLEAN },
);
const READS_OUTPUT = {
  ...plainText(
    READ_SCHEMA,
    (result: ProcessState & ShownOutput, annotations) =>
      outputText(result, annotations, `${result.status} ${result.returncode ?? ""}`.trim()),
    { expires: true },
  ),
  foldNoise: true,
};

type WriteArguments = { id: string; text?: string; close?: boolean };

export function processTools(workspace: Workspace): Tool[] {
  const processes = new Map<string, BackgroundProcess>();

  function find(id: string): BackgroundProcess {
    const found = processes.get(id);
    if (found) return found;
    throw new ToolError(`There is no process "${id}". None survives a reopened session. See process_list.`);
  }

  const tools = [
    tool({
      name: "process_start",
      description: "Start a bash command, such as a server, in the background.",
      inputSchema: START_SCHEMA,
      outputSchema: ID_SCHEMA,
      permission({ command }: { command: string }, context) {
        refuseLabels(command, context);
        return commandPermission(command, workspace, context);
      },
      execute({ command }: { command: string }, context) {
        if ([...processes.values()].filter(({ state }) => state.status === "running").length >= MOST_RUNNING) {
          throw new ToolError(`${MOST_RUNNING} processes are running already. Stop one first.`);
        }
        // Random, so that an id from before the session was reopened cannot name a new process.
        const id = `p${randomBytes(3).toString("hex")}`;
        processes.set(id, new BackgroundProcess(workspace, command, context));
        return { id };
      },
    }),
    tool({
      name: "process_output",
      description: "Read a process's new output, waiting up to wait_seconds for some.",
      inputSchema: OUTPUT_SCHEMA,
      ...READS_OUTPUT,
      execute: ({ id, wait_seconds = 0 }: { id: string; wait_seconds?: number }, { signal }) =>
        find(id).read(wait_seconds * 1000, signal),
    }),
    tool({
      name: "process_write",
      description: "Send text to a process's stdin, then close it if asked.",
      inputSchema: WRITE_SCHEMA,
      timeoutMs: WRITE_TIMEOUT_MS,
      permission: ({ id, text = "" }: WriteArguments, context) =>
        inputPermission(text, find(id).command, workspace, context),
      async execute({ id, text = "", close }: WriteArguments, context) {
        refuseLabels(text, context);
        const target = find(id);
        if (target.state.status !== "running") throw new ToolError("The process has ended. See process_output.");
        if (target.inputClosed) throw new ToolError("The process's stdin is closed.");
        target.inputClosed = close === true;
        await target.child.write(Buffer.from(text));
        if (close) target.child.endInput();
        return { bytes_written: Buffer.byteLength(text) };
      },
    }),
    tool({
      name: "process_list",
      description: "List background processes.",
      inputSchema: LIST_SCHEMA,
      idempotent: true,
      execute: () => Array.from(processes, ([id, { command, state }]) => ({ id, command, ...state })),
    }),
    tool({
      name: "process_stop",
      description: "Stop a process and its children.",
      inputSchema: ID_SCHEMA,
      ...READS_OUTPUT,
      async execute({ id }: { id: string }, { signal }) {
        await find(id).stop();
        return find(id).read(0, signal);
      },
    }),
  ];
  return tools.map((tool) => ({ ...tool, deferred: true }));
}
