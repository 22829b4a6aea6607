import type { ToolResult } from "../../../protocol/tool-result.js";
import type { SessionContext } from "../../../tools/tool.js";
import type { ShownOutput } from "../../../workspace/command-output.js";
import type { Workspace, WorkspaceProcess } from "../../../workspace/workspace.js";
import { Capture, roomForOutput } from "./command-result.js";

/** Lower than the limit for `bash`, since many processes may each hold this much at once. */
const MOST_UNREAD_CHARS = 2_000_000;
/** After the first output, a read waits this much longer, so that it returns a whole burst. */
const BURST_MS = 50;

export type ProcessState = { status: "running" | "exited" | "stopped"; returncode?: number };

/** A command that runs on between tool calls, with the output that the model has yet to read. */
export class BackgroundProcess {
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

  /** Waits until `ready`, for up to `mostMs`. The wait also ends when the process does, or when `signal` aborts. */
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
