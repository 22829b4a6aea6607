import { BackgroundSession } from "../agent/background-session.js";
import type { Session } from "../agent/session.js";
import { relayed } from "../models/model.js";
import type { Failure } from "../protocol/errors.js";
import { isUnfinished } from "../protocol/history.js";
import type { Activity, Command, MakeContext } from "../session/backend.js";
import type { WorkStatus } from "../stores/postgres/log.js";
import type { PostgresWriter } from "../stores/postgres/writer.js";
import { VibeError } from "../support/errors.js";
import { type Inbox, type Reply, Wakeup } from "./commands.js";
import type { Target } from "./workflow-types.js";

/** Whether another attempt, here or on another worker, may fare better. */
export function isTemporary({ code }: Failure): boolean {
  return ["store_failed", "session_locked", "session_closed"].includes(code);
}

type Hosting = {
  target: Target;
  writer: PostgresWriter;
  inbox: Inbox;
  keeper: string;
  makeContext: MakeContext | undefined;
};

/** A session in a worker's memory, with its connections and its sandbox. */
export class HostedSession {
  readonly wakeup = new Wakeup();
  readonly target: Target;
  readonly #session: Session;
  readonly #writer: PostgresWriter;
  readonly #inbox: Inbox;
  readonly #keeper: string;
  #background!: BackgroundSession;
  #activity: Activity = { running: false };
  #leaving = false;
  #abandoned = false;

  /** Checks the session's inputs, and starts nothing. */
  static async open(session: Session, hosting: Hosting): Promise<HostedSession> {
    const hosted = new HostedSession(session, hosting);
    hosted.#background = await BackgroundSession.open(
      session,
      (event) => {
        if (event.type !== "activity") return;
        hosted.#activity = event.payload;
        if (!event.payload.running) hosted.wakeup.send();
      },
      hosting.makeContext,
    );
    return hosted;
  }

  private constructor(session: Session, { target, writer, inbox, keeper }: Hosting) {
    this.#session = session;
    this.target = target;
    this.#writer = writer;
    this.#inbox = inbox;
    this.#keeper = keeper;
  }

  /** Whether the session must be closed once `attend` is over, because the worker is leaving or has lost its claim. */
  get mustClose(): boolean {
    return this.#leaving || this.#abandoned;
  }

  /**
   * Marks the session as running here. Resolves with false if it must close, or its record may have changed elsewhere.
   */
  async takeUp(): Promise<boolean> {
    return !this.mustClose && this.#inbox.takeUp(this.#writer, this.#keeper);
  }

  /** Works until the session needs no worker, or until it has paused after `leave`. */
  async attend({ resume }: { resume: boolean }): Promise<WorkStatus> {
    this.#activity = { running: false };
    for (let first = true; !this.#abandoned; first = false) {
      const { asked, commands } = await this.#inbox.waiting(this.#writer);
      if (first && resume && !commands.some(({ command }) => command.do === "cancel"))
        await this.#background.ask({ do: "resume" });
      for (const { id, command } of commands) await this.#inbox.reply(this.#writer, id, await this.#replyTo(command));

      const { running, error } = this.#activity;
      if (running) {
        await this.wakeup.wait();
        continue;
      }
      if (this.#abandoned) break;
      if (error && isTemporary(error)) throw new VibeError(error.code, error.message);
      const unfinished = isUnfinished(this.#session.history);
      if (unfinished && this.#leaving) break;
      const status = unfinished ? "parked" : "idle";
      if (await this.#inbox.setAside(this.#writer, asked, status, error)) return status;
      if (!(await this.#inbox.takeUp(this.#writer, this.#keeper))) throw this.#writer.fence();
    }
    return "running";
  }

  /** Stops the turn before its next model call, for another worker to continue. */
  leave(): void {
    this.#leaving = true;
    this.#background.pause();
  }

  async cancel(): Promise<void> {
    await this.#background.ask({ do: "cancel" });
  }

  /** Releases the session's connections and its sandbox, and then its claim. No turn may be running. */
  close(): Promise<void> {
    return this.#session.close();
  }

  /** Stops now. The writer closes first, so the record is left as a crash leaves it, with the turn not cancelled. */
  async abandon(): Promise<void> {
    this.#abandoned = true;
    const released = this.#writer.close();
    await Promise.all([released.then(this.wakeup.send), this.#session.close()]);
  }

  async #replyTo(command: Command): Promise<Reply> {
    try {
      return { value: await this.#background.ask(command) };
    } catch (cause) {
      const error = relayed(cause);
      if (isTemporary(error)) throw cause;
      return { error };
    }
  }
}
