/** The requests in flight to one server, and the questions that it asks during them. */
import type { JsonObject } from "../../support/json.js";
import type { ToolContext } from "../../tools/tool.js";
import { Deadline } from "./deadline.js";
import type { Link, RequestOptions } from "./links/link.js";
import { sessionKeyOf } from "./names.js";
import { MCP_ELICITATION, type McpElicitation } from "./status.js";

export interface Call {
  readonly link: Link;
  readonly context: ToolContext;
  readonly serverName: string;
  readonly deadline: Deadline;
  readonly reply: Promise<unknown>;
  /** Settles once the user has answered every question that was opened in this call's record. */
  question?: Promise<unknown>;
}

const CANCEL = { action: "cancel" };

export class Calls {
  readonly #running = new Set<Call>();
  /** The sessions that have called each link. A server may go on working for a session after its call has ended. */
  readonly #callers = new WeakMap<Link, Set<string | undefined>>();
  readonly #onAmbiguous: (link: Link) => void;
  /**
   * Set once a shared server has sent a question as a request of its own. `session` is the session that the latest such
   * question was for, or undefined if there was no telling.
   */
  lastQuestion: { session: string | undefined } | undefined;

  /**
   * `onAmbiguous` is called when a question arrives on a link that several sessions have used. Every later question on
   * that link would be cancelled too, so the link should be replaced.
   */
  constructor(onAmbiguous: (link: Link) => void) {
    this.#onAmbiguous = onAmbiguous;
  }

  async run(
    link: Link,
    { context, serverName }: Pick<Call, "context" | "serverName">,
    timeoutMs: number,
    send: (options: RequestOptions) => Promise<unknown>,
  ): Promise<unknown> {
    const deadline = new Deadline(timeoutMs, context.signal);
    const onProgress = (update: JsonObject): void => {
      deadline.restart();
      context.progress(update);
    };
    const callers = this.#callers.get(link) ?? new Set();
    // Two sessions are enough to make a question ambiguous, so no more are remembered.
    if (callers.size < 2) this.#callers.set(link, callers.add(sessionKeyOf(context)));
    const call: Call = { link, context, serverName, deadline, reply: send({ signal: deadline.signal, onProgress }) };
    this.#running.add(call);
    let result: unknown;
    try {
      result = await call.reply;
    } finally {
      this.#running.delete(call);
      deadline.clear();
    }
    // The question may really belong to a call that is still running. Ending this call would close it unanswered.
    if (call.question && this.#running.size > 0) await call.question;
    return result;
  }

  /** Resolves once every call that is now running on `link` has ended. */
  settled(link: Link): Promise<unknown> {
    return Promise.allSettled(this.#runningOn(link).map((call) => call.reply));
  }

  /**
   * Puts a server's question to the user. The protocol does not say which call a question belongs to, so the question
   * is opened in the latest call. It is cancelled if the calls that it could belong to are from more than one session.
   */
  async elicit(link: Link, question: Omit<McpElicitation, "server">, isShared: boolean): Promise<JsonObject> {
    const calls = this.#runningOn(link);
    const call = calls.at(-1);
    const runningSessions = calls.map(({ context }) => sessionKeyOf(context));
    // Such a server can also ask about a call that has ended, so every session that has ever called it counts.
    const mayBeLate = isShared && link.asksOnItsOwn;
    const [session, ...others] = new Set(mayBeLate ? this.#callers.get(link) : runningSessions);
    const isAmbiguous = others.length > 0;
    if (mayBeLate) {
      this.lastQuestion = { session: isAmbiguous ? undefined : session };
      if (isAmbiguous) this.#onAmbiguous(link);
    }
    if (!call || isAmbiguous) return CANCEL;
    // The host will open this address, so it must be a web page.
    if (question.url !== undefined && !/^https?:\/\//i.test(question.url)) return CANCEL;
    const answer = call.context
      .ask({
        name: MCP_ELICITATION,
        input: { server: call.serverName, ...question },
        answerSchema: answerSchemaFor(question.schema),
        replay: false,
      })
      .catch(() => CANCEL) as Promise<JsonObject>;
    call.question = Promise.all([call.question, answer]);
    for (const { deadline } of calls) deadline.pauseDuring(answer);
    const given = await answer;
    // The client library fills in a form's defaults only if the answer has a `content`.
    return question.schema && given.action === "accept" ? { content: {}, ...structuredClone(given) } : given;
  }

  #runningOn(link: Link): Call[] {
    return [...this.#running].filter((call) => call.link === link);
  }
}

function answerSchemaFor(form: JsonObject | undefined): JsonObject {
  return {
    type: "object",
    properties: {
      action: { enum: ["accept", "decline", "cancel"] },
      content: { type: "object", properties: form?.properties ?? {} },
    },
    required: ["action"],
  };
}
