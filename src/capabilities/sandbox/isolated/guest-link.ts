import type { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { ProcessTree } from "../../../workspace/process-tree.js";
import type { SpawnOptions } from "../../../workspace/workspace.js";
import { encodeFrame, readFrames } from "./frames.js";
import type { GuestReply, Operations } from "./guest.js";

const MOST_REPLY_BYTES = 64 * 2 ** 20;
const MOST_COMPLAINT_CHARS = 1000;

interface CallOptions extends Pick<SpawnOptions, "onOutput" | "background"> {
  body?: Uint8Array | undefined;
  /** A guest that takes longer is stuck, and is killed with all its processes. */
  deadlineMs?: number | undefined;
}

type Call = CallOptions & { resolve(value: unknown): void; reject(error: Error): void };

/**
 * The host's end of the connection to a guest. Commands run in the same sandbox and could take the guest over, so its
 * replies are treated only as data.
 */
export class GuestLink {
  alive = true;
  readonly #process: ChildProcess;
  readonly #tree: ProcessTree;
  readonly #handles: (ChildProcess | Socket)[];
  readonly #ended: Promise<Error>;
  readonly #calls = new Map<number, Call>();
  #lastId = 0;
  #holds = 0;
  #killedBecause: string | undefined;

  constructor(guest: ChildProcess) {
    const [stdin, stdout, stderr] = guest.stdio as unknown as [Socket, Socket, Socket];
    this.#process = guest;
    this.#tree = new ProcessTree(guest);
    this.#handles = [guest, stdin, stdout, stderr];
    let complaint = "";
    const complain = (text: unknown): void => {
      complaint = `${complaint}${text}`.slice(0, MOST_COMPLAINT_CHARS);
    };
    stdin.on("error", () => {});
    stderr.on("data", complain);
    guest.on("error", complain);
    stdout.on("error", (error) => {
      complain(error);
      void this.kill();
    });
    readFrames<GuestReply>(stdout, MOST_REPLY_BYTES, (reply, body) => this.#receive(reply, body));
    this.#ended = new Promise((resolve) => {
      guest.on("close", () => {
        this.alive = false;
        const cause = this.#killedBecause ? `, because ${this.#killedBecause}` : "";
        const killed = `The sandbox was killed, with all its processes and its /tmp${cause}.`;
        const error = new Error(cause ? killed : complaint.trim() || killed);
        for (const call of this.#calls.values()) call.reject(error);
        resolve(error);
      });
    });
  }

  async call<Name extends keyof Operations>(
    operation: Name,
    args: Parameters<Operations[Name]>,
    options: CallOptions = {},
  ): Promise<Awaited<ReturnType<Operations[Name]>>> {
    if (!this.alive) throw await this.#ended;
    const { body, background, deadlineMs } = options;
    const id = ++this.#lastId;
    const timer = deadlineMs && setTimeout(() => this.kill(), deadlineMs);
    if (!background) this.#hold(1);
    try {
      return await new Promise<Awaited<ReturnType<Operations[Name]>>>((resolve, reject) => {
        this.#calls.set(id, { ...options, resolve, reject });
        this.#process.stdin?.write(encodeFrame({ id, operation, args }, body));
      });
    } finally {
      clearTimeout(timer);
      this.#calls.delete(id);
      if (!background) this.#hold(-1);
    }
  }

  /** Kills the guest and all its processes. The running commands are told `reason`, after the word "because". */
  async kill(reason?: string): Promise<void> {
    this.#killedBecause ??= reason;
    this.#hold(1);
    this.#tree.kill();
    this.#process.stdin?.destroy();
    await this.#ended;
  }

  #receive({ id, stream, value, error }: GuestReply, body: Uint8Array): void {
    const call = this.#calls.get(id);
    if (stream) call?.onOutput?.(body, stream === "stdout" ? stream : "stderr");
    else if (error) call?.reject(Object.assign(new Error(error.message), { code: error.code }));
    else call?.resolve(value);
  }

  /** An idle guest does not keep the host program from exiting. */
  #hold(change: number): void {
    this.#holds += change;
    for (const handle of this.#handles) handle[this.#holds > 0 ? "ref" : "unref"]();
  }
}
