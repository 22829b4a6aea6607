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
  /** The question that is open in this call's record. */
  question?: Promise<unknown>;
}

const CANCEL = { action: "cancel" };

export class Calls {
  readonly #running = new Set<Call>();
  /** By link, the sessions that have called it. A server can go on working for one after its call has ended. */
  readonly #callers = new WeakMap<Link, Set<string | undefined>>();
  readonly #onInDoubt: (link: Link) => void;
  /** Set once the server has sent a question by itself. `session` is whose the last one was, if that was certain. */
  asked: { session: string | undefined } | undefined;

  /** `onInDoubt` is told of a link whose questions could be any of several sessions'. Only a new link can ask again. */
  constructor(onInDoubt: (link: Link) => void) {
    this.#onInDoubt = onInDoubt;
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
    // Two are enough to put a question in doubt.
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
    // The question may be another call's, and would close unanswered with this one.
    if (call.question && this.#running.size > 0) await call.question;
    return result;
  }

  settled(link: Link): Promise<unknown> {
    return Promise.allSettled([...this.#running].filter((call) => call.link === link).map((call) => call.reply));
  }

  /**
   * The protocol does not say which call a question belongs to, so it opens in the latest. It is cancelled unless
   * every call that it could be from is that same session's. If a shared server asks on its own, ended calls count.
   */
  async elicit(link: Link, question: Omit<McpElicitation, "server">, isShared: boolean): Promise<JsonObject> {
    const calls = [...this.#running].filter((call) => call.link === link);
    const call = calls.at(-1);
    const running = calls.map(({ context }) => sessionKeyOf(context));
    const mayBeLate = isShared && link.asksOnItsOwn;
    const [session, ...others] = new Set(mayBeLate ? this.#callers.get(link) : running);
    if (mayBeLate) {
      this.asked = { session: others.length > 0 ? undefined : session };
      if (others.length > 0) this.#onInDoubt(link);
    }
    if (!call || others.length > 0) return CANCEL;
    // A host will open this address.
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
    for (const { deadline } of calls) deadline.holdFor(answer);
    const given = await answer;
    // The client fills in a form's defaults only where there is content.
    return question.schema && given.action === "accept" ? { content: {}, ...structuredClone(given) } : given;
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
