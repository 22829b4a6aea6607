import { existsSync } from "node:fs";
import {
  isMainThread,
  MessageChannel,
  type MessagePort,
  receiveMessageOnPort,
  Worker,
  workerData,
} from "node:worker_threads";
import { messageOf, VibeError } from "../support/errors.js";
import { invalidConfig } from "../support/options.js";
import { type Call, type HandlerName, type Reply, type Request, revive, type WorkerData } from "./messages.js";

type Handler = ((argument: never) => unknown) | undefined;
type Handlers = { readonly [Name in HandlerName]?: Handler };

/** The worker that runs an agent for a blocking session and its forks. */
export class AgentThread {
  readonly #port: MessagePort;
  readonly #posted = new Int32Array(new SharedArrayBuffer(4));
  /** By session: one's turn can go on, between its events, while another is called. */
  readonly #handlers = new Map<number, Handlers>();
  #users = 0;
  #blocked = false;
  #death: VibeError | undefined;

  constructor(module: string) {
    if (!isMainThread && workerData?.posted) {
      throw invalidConfig("The agent's module cannot call sessionSync itself. Put the agent in a module of its own.");
    }
    const entry = new URL("../sync-worker.entry.js", import.meta.url);
    if (!existsSync(entry))
      throw new VibeError("unavailable", "vibe-sdk/sync cannot be bundled. Mark vibe-sdk as external.");
    const { port1, port2 } = new MessageChannel();
    const data: WorkerData = { module, port: port2, posted: this.#posted };
    this.#port = port1;
    // A worker refuses to start with --input-type, which a script given to `node -e` has.
    const execArgv = process.execArgv.some((flag) => flag.startsWith("--input-type")) ? { execArgv: [] } : {};
    // Lets the host sandbox give commands true pipes: see output-pipes.ts.
    const untracked = { trackUnmanagedFds: false };
    new Worker(entry, { workerData: { ...data, ...untracked }, transferList: [port2], ...untracked, ...execArgv })
      .on("error", () => {})
      .unref();
  }

  get alive(): boolean {
    return this.#death === undefined;
  }

  retain(): void {
    this.#users++;
  }

  /** Closing the port lets the thread end by itself, after it has printed what its tools logged. */
  release(): void {
    if (--this.#users === 0) this.#port.close();
  }

  assertFree(): void {
    if (this.#death) throw this.#death;
    if (this.#blocked)
      throw new VibeError("session_busy", "A handler cannot call its own blocking session. Use run() and its events.");
  }

  /** Blocks until the call ends. `handlers` replace the session's. `read` gets the value even if a handler threw. */
  call<Result>(call: Call, handlers: Handlers | undefined, read: (value: unknown) => Result): Result {
    this.assertFree();
    if (handlers) this.#handlers.set(call.session, handlers);
    this.#send(call);

    this.#blocked = true;
    const thrown: unknown[] = [];
    let reply = this.#receive();
    for (; !("value" in reply || "error" in reply); reply = this.#receive()) {
      const handler = this.#handlers.get(reply.session)?.[reply.handler];
      if ("question" in reply) this.#answer(reply, handler);
      else for (const text of reply.texts) tell(handler, text, thrown);
    }
    this.#blocked = false;

    if ("error" in reply) {
      if (reply.fatal) this.#death = revive(reply.error);
      throw thrown.length > 0 ? thrown[0] : revive(reply.error);
    }
    const result = read(reply.value);
    if (thrown.length > 0) throw thrown[0];
    return result;
  }

  #answer({ question, handler: name, argument }: Extract<Reply, { question: number }>, handler: Handler): void {
    try {
      const value = handler?.(argument as never);
      if (value instanceof Promise)
        throw new Error(`${name} of a blocking session must answer at once, not with a promise.`);
      this.#send({ answered: question, value });
    } catch (error) {
      this.#send({ answered: question, error: messageOf(error) });
    }
  }

  #send(request: Request): void {
    this.#port.postMessage(request);
  }

  #receive(): Reply {
    for (;;) {
      const seen = Atomics.load(this.#posted, 0);
      const received = receiveMessageOnPort(this.#port);
      if (received) return received.message;
      Atomics.wait(this.#posted, 0, seen);
    }
  }
}

function tell(handler: Handler, text: string, thrown: unknown[]): void {
  try {
    handler?.(text as never);
  } catch (error) {
    thrown.push(error);
  }
}
