/** The requests in flight to one server, and the questions that it asks during them. */
import type { JsonObject } from "../../support/json.js";
import type { ToolContext } from "../../tools/context.js";
import { Deadline } from "./deadline.js";
import type { Link, LinkHost, RequestOptions } from "./links/link.js";
import { MCP_ELICITATION } from "./status.js";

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
   * The protocol does not say which call a question belongs to, so it opens in the latest. If calls of several
   * sessions are running it is cancelled, since it might reach the wrong person.
   */
  readonly elicit: LinkHost["elicit"] = async (question) => {
    const calls = [...this.#running];
    const call = calls.at(-1);
    if (!call || calls.some(({ context }) => context.sessionId !== call.context.sessionId)) return CANCEL;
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
  };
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
