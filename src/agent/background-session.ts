import { failureOf, sessionBusy, turnUnfinished } from "../protocol/errors.js";
import type { Callback, TaskEvent } from "../protocol/events.js";
import {
  findTurn,
  hasTurnFailed,
  isLive,
  isUnfinished,
  lastOpening,
  openCallbacks,
  openingAt,
} from "../protocol/history.js";
import type { HistoryEntry, Prompt } from "../protocol/record.js";
import type { ForkOptions, PlainRunSettings } from "../protocol/session.js";
import {
  type Activity,
  type BackendSession,
  type Command,
  type MakeContext,
  ownerIn,
  type Results,
  type SessionEvent,
} from "../session/backend.js";
import { RUN_CONTEXT } from "../session/options.js";
import { onAbort } from "../support/async.js";
import { invalidConfig } from "../support/options.js";
import type { Session } from "./session.js";

/** Carries out commands on a session, for a server or a worker, and keeps its turn going with no caller waiting. */
export class BackgroundSession implements BackendSession {
  readonly #session: Session;
  readonly #listener: (event: SessionEvent) => void;
  readonly #pause = new AbortController();
  /** Work under way. Each resolves with whether the turn should be resumed after it. */
  readonly #work: Promise<boolean>[] = [];
  /** Set until all of `#work`, and the run that follows it, has ended. */
  #working: Promise<void> | undefined;
  /** Recognises a repeated send whose prompt is not in the record yet, such as while a hook screens it. */
  #latestSend: { key: string; prompt: string; accepted: Promise<string> } | undefined;
  /** Called after each event, to see whether the prompt just sent is in the record yet. Unset once it is. */
  #lookForTurn: (() => void) | undefined;
  /** The owner's latest HTTP request, which a run's context is made from. It is dropped when the work ends. */
  #request: Request | undefined;
  /** Set while tool calls are held back because a chat's last reader has hung up. Call it to let them start again. */
  #endHold: (() => void) | undefined;

  /** Claims the session and checks its inputs. `listener` hears of what changes from then on. */
  static async open(
    session: Session,
    listener: (event: SessionEvent) => void,
    makeContext?: MakeContext,
  ): Promise<BackgroundSession> {
    const opened = new BackgroundSession(session, listener);
    if (makeContext)
      session.makeContext = async ({ inputs, metadata }) => {
        const request = opened.#request;
        const context = await makeContext({ ...ownerIn(metadata), inputs: structuredClone(inputs), request });
        if (context === undefined ? !request : RUN_CONTEXT.accepts(context)) return context;
        throw invalidConfig(`The context function must return ${RUN_CONTEXT.expected}.`);
      };
    let subscribed = false;
    await session.subscribe((event) => subscribed && opened.#forward(event));
    subscribed = true;
    return opened;
  }

  private constructor(session: Session, listener: (event: SessionEvent) => void) {
    this.#session = session;
    this.#listener = listener;
  }

  get history(): HistoryEntry[] {
    return this.#session.history;
  }

  async ask<C extends Command>(command: C, request?: Request): Promise<Results[C["do"]]> {
    this.#request = request ?? this.#request;
    try {
      return (await this.#carryOut(command)) as Results[C["do"]];
    } finally {
      if (!this.#working && this.#request === request) this.#request = undefined;
    }
  }

  async fork(copy: ForkOptions): Promise<void> {
    await (await this.#session.fork(copy)).close();
  }

  /** Stops the turn before its next model call, for another process to resume. */
  pause(): void {
    this.#pause.abort();
  }

  /** The turn has half of `graceMs` to end. Then it is asked to pause, and has the other half to do so. */
  async close(graceMs: number): Promise<void> {
    await this.#waitUntilIdle(graceMs / 2);
    this.pause();
    await this.#waitUntilIdle(graceMs / 2);
    await this.#session.close();
    await this.#working;
  }

  async #carryOut(command: Command): Promise<unknown> {
    const session = this.#session;
    switch (command.do) {
      case "send":
        return this.#send(command.prompt, command.key, command.settings);
      case "steer":
        return session.steer(command.prompt, { idempotencyKey: command.key });
      case "answer":
        return this.#resumeIfAccepted(session.answer(command.callbackId, command.value, { by: command.by }));
      case "reject":
        return this.#resumeIfAccepted(session.reject(command.callbackId, command.error, { by: command.by }));
      case "resume":
      case "retry": {
        const isRetry = command.do === "retry";
        if (this.#working && command.settings) throw sessionBusy();
        if (this.#working || !(isUnfinished(session.history) || (isRetry && hasTurnFailed(session.history)))) return;
        return void (await this.#resumeIfAccepted(session.prepare(command.settings, isRetry).then(() => true)));
      }
      case "listGrants":
        return session.grants();
      case "revokeGrant":
        return session.revokeGrant(command.grant);
      case "cancel":
        return this.#runChange(session.cancel());
      case "leave":
        return this.#leave(command.turnId, command.cancelAfterMs);
      case "rejoin":
        if (!this.#endHold) return;
        this.#endHold();
        return session.markUnread(null);
      case "rewind":
        if (this.#working) throw sessionBusy();
        return this.#runChange(session.rewind(command.turnId));
      case "compact": {
        const { history } = session;
        if (this.#working) throw sessionBusy();
        if (isUnfinished(history)) throw turnUnfinished();
        this.#addWork(session.compact({ instructions: command.instructions }).then(() => false));
        return history.length;
      }
    }
  }

  /**
   * A chat's last reader has hung up. Tool calls are held back, and the turn is cancelled after `cancelAfterMs`, unless
   * by then a reader is back, or the turn waits for an answer, or this process is handing it over.
   */
  async #leave(turnId: string, cancelAfterMs: number): Promise<void> {
    const session = this.#session;
    const isUnderWay = (): boolean =>
      isUnfinished(session.history) && lastOpening(session.history)?.annotations.turn.id === turnId;
    if (!this.#working || !isUnderWay()) return;
    this.#endHold?.();
    const timer = setTimeout(() => {
      const mustCancel = isUnderWay() && !this.#pause.signal.aborted && openCallbacks(session.history).length === 0;
      if (mustCancel) this.#addWork(session.cancel().then(() => false));
      else this.#endHold?.();
    }, cancelAfterMs);
    session.hold = new Promise((release) => {
      this.#endHold = () => {
        clearTimeout(timer);
        session.hold = this.#endHold = undefined;
        release();
      };
    });
    await session.markUnread(Date.now());
  }

  async #send(prompt: Prompt, key: string = crypto.randomUUID(), settings?: PlainRunSettings): Promise<string> {
    const sent = { key, prompt: JSON.stringify(prompt) };
    if (!this.#working) {
      this.#latestSend = { ...sent, accepted: this.#start(prompt, key, settings) };
      return this.#latestSend.accepted;
    }
    const latest = this.#latestSend;
    if (latest?.key === key && latest.prompt === sent.prompt) return latest.accepted;
    const earlier = latest?.key === key ? undefined : this.#session.turnSentWith(prompt, key);
    if (earlier) return earlier;
    throw sessionBusy();
  }

  #forward(event: TaskEvent): void {
    if (event.type !== "task_result") this.#listener(event);
    this.#lookForTurn?.();
  }

  #start(prompt: Prompt, key: string, settings: PlainRunSettings | undefined): Promise<string> {
    return new Promise<string>((accept, refuse) => {
      this.#lookForTurn = () => {
        const id = this.#turnWith(key);
        if (!id) return;
        this.#lookForTurn = undefined;
        this.#session.saved().then(() => accept(id), refuse);
      };
      const run = this.#run(prompt, key, settings).then(accept, (error: unknown) => {
        // If the prompt never reached the record, only its sender hears why. A later failure goes to every reader.
        if (this.#lookForTurn) refuse(error);
        else throw error;
      });
      this.#addWork(run.then(() => false).finally(() => (this.#lookForTurn = undefined)));
    });
  }

  /** Resolves with the turn's id. */
  async #run(prompt?: Prompt, idempotencyKey?: string, settings?: PlainRunSettings): Promise<string> {
    // A tool that cannot run again must stay running for its answer. This handler waits until a command brings one.
    const onCallback = (callback: Callback, unneeded: AbortSignal): Promise<undefined> | undefined =>
      isLive(this.#session.history, callback)
        ? new Promise((resolve) => onAbort(unneeded, () => resolve(undefined)))
        : undefined;
    const options = { ...settings, idempotencyKey, onCallback, pause: this.#pause.signal };
    return (await this.#session.execute(prompt, options)).state.id;
  }

  #resumeIfAccepted(settling: Promise<boolean>): Promise<boolean> {
    this.#addWork(settling.catch(() => false));
    return settling;
  }

  /** For a change that leaves no turn to run. Only its caller hears if it fails, not the session's readers. */
  async #runChange<T>(change: Promise<T>): Promise<T> {
    this.#addWork(Promise.allSettled([change]).then(() => false));
    const result = await change;
    await this.#working;
    return result;
  }

  #addWork(work: Promise<boolean>): void {
    this.#work.push(work);
    this.#working ??= this.#workUntilIdle();
  }

  async #workUntilIdle(): Promise<void> {
    const activity: Activity = { running: false };
    this.#listener({ type: "activity", payload: { running: true } });
    while (this.#work.length > 0) {
      try {
        const shouldResume = (await Promise.all(this.#work.splice(0))).includes(true);
        if (shouldResume && !this.#pause.signal.aborted && isUnfinished(this.#session.history)) await this.#run();
      } catch (error) {
        activity.error = failureOf(error);
      }
    }
    this.#endHold?.();
    this.#working = this.#request = undefined;
    this.#listener({ type: "activity", payload: activity });
  }

  #turnWith(key: string): string | undefined {
    const { history } = this.#session;
    return openingAt(history, findTurn(history, "idempotency_key", key))?.annotations.turn.id;
  }

  async #waitUntilIdle(withinMs: number): Promise<void> {
    if (!this.#working) return;
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([this.#working, new Promise((resolve) => (timer = setTimeout(resolve, withinMs)))]);
    clearTimeout(timer);
  }
}
