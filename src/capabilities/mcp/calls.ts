/** The requests in flight to one server, and the questions that it asks during them. */
import type { JsonObject } from "../../support/json.js";
import type { ToolContext } from "../../tools/tool.js";
import { Deadline } from "./deadline.js";
import { Failure } from "./failure.js";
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
  /** By link, the sessions that have stopped waiting for a call which the server may still be working on. */
  readonly #abandoners = new WeakMap<Link, Set<string | undefined>>();
  readonly #onInDoubt: (link: Link) => void;
  #hasAsked = false;

  /**
   * `onInDoubt` is told of a link that has an abandoned call, once its server is known to ask questions. Any later
   * question there might be that call's, so only a new link can put questions to other sessions again.
   */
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
    const call: Call = { link, context, serverName, deadline, reply: send({ signal: deadline.signal, onProgress }) };
    this.#running.add(call);
    let result: unknown;
    try {
      result = await call.reply;
    } catch (error) {
      if (!(error instanceof Failure && error.isFinal)) this.#abandon(call);
      throw error;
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

  /** A server may ignore a cancellation, and it never says when a cancelled call has ended. */
  #abandon({ link, context }: Call): void {
    if (!link.asksOnItsOwn) return;
    const sessions = this.#abandoners.get(link) ?? new Set();
    // Two are enough to differ from whoever is asked next.
    if (sessions.size < 2) this.#abandoners.set(link, sessions.add(sessionKeyOf(context)));
    if (this.#hasAsked) this.#onInDoubt(link);
  }

  /**
   * The protocol does not say which call a question belongs to, so it opens in the latest. It is cancelled unless
   * every call that the server may be working on, abandoned ones included, is that same session's.
   */
  async elicit(link: Link, question: Omit<McpElicitation, "server">): Promise<JsonObject> {
    this.#hasAsked = true;
    const calls = [...this.#running].filter((call) => call.link === link);
    const call = calls.at(-1);
    const abandoners = this.#abandoners.get(link);
    if (abandoners) this.#onInDoubt(link);
    const sessions = new Set([...(abandoners ?? []), ...calls.map(({ context }) => sessionKeyOf(context))]);
    if (!call || sessions.size > 1) return CANCEL;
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
