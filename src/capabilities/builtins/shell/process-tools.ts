import { randomBytes } from "node:crypto";
import { ToolError, type ToolResult } from "../../../protocol/tool-result.js";
import { BOOLEAN, INTEGER, object, STRING } from "../../../support/json-schema.js";
import { tool } from "../../../tools/define.js";
import type { SessionContext, Tool } from "../../../tools/tool.js";
import type { ShownOutput } from "../../../workspace/command-output.js";
import type { Workspace, WorkspaceProcess } from "../../../workspace/workspace.js";
import { refuseLabels } from "../key-labels.js";
import { plainText } from "../model-text.js";
import { Capture, outputText, roomForOutput } from "./command-result.js";
import { commandPermission, inputPermission } from "./shell-permission.js";

const MOST_RUNNING = 32;
const WRITE_TIMEOUT_MS = 10_000;
/** Less than for a command, since many processes may hold this much at once. */
const MOST_UNREAD_CHARS = 2_000_000;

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

/** Output comes in bursts, and a wait should return the whole of one. */
const BURST_MS = 50;

type ProcessState = { status: "running" | "exited" | "stopped"; returncode?: number };

/** A command that runs on between tool calls, with the output that the model has yet to read. */
class BackgroundProcess {
  readonly command: string;
  readonly child: WorkspaceProcess;
  state: ProcessState = { status: "running" };
  inputClosed = false;
  readonly #unread: Capture;
  readonly #waiters = new Set<() => void>();
  #stopped = false;

  constructor(workspace: Workspace, command: string, context: SessionContext) {
    this.command = command;
    this.#unread = new Capture(context.secrets, Math.min(roomForOutput(context), MOST_UNREAD_CHARS));
    this.child = workspace.spawn(command, {
      interactive: true,
      background: true,
      onOutput: (chunk, stream) => {
        this.#unread.add(chunk, stream);
        this.#wake();
      },
    });
    void this.child.exited.then((returncode) => {
      this.#unread.end();
      this.state = { status: this.#stopped ? "stopped" : "exited", returncode };
      this.#wake();
    });
  }

  /** Takes the unread output. If there is none, waits up to `waitMs` for some. */
  async read(waitMs: number, signal: AbortSignal): Promise<ToolResult<ProcessState & ShownOutput>> {
    if (waitMs > 0) {
      await this.#waitUntil(() => this.#unread.hasMore, waitMs, signal);
      await this.#waitUntil(() => false, BURST_MS, signal);
    }
    signal.throwIfAborted();
    return this.#unread.take(this.state);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.child.stop();
  }

  /** Also ends when the process does, or on `signal`. */
  #waitUntil(ready: () => boolean, mostMs: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(check);
        signal.removeEventListener("abort", finish);
        resolve();
      };
      const check = (): void => {
        if (ready() || this.state.status !== "running" || signal.aborted) finish();
      };
      const timer = setTimeout(finish, mostMs);
      this.#waiters.add(check);
      signal.addEventListener("abort", finish);
      check();
    });
  }

  #wake(): void {
    for (const waiter of this.#waiters) waiter();
  }
}
