/** The agent as an MCP server with one tool. It works through the session routes, so their checks and limits hold. */

import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  createMcpHandler,
  type InputRequiredResult,
  inputRequired,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
  type Tool,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { type ApprovalRequest, mayAnswer } from "../protocol/events.js";
import type { QuestionItem } from "../protocol/items.js";
import type { Card } from "../session/backend.js";
import { onAbort } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { fieldsOf, isObject, type Json, type JsonObject, parseJson } from "../support/json.js";
import { exactly, OBJECT, STRING } from "../support/json-schema.js";
import { spelledOut } from "../support/text.js";
import { validate } from "../tools/schema.js";
import { concealedOutput, concealedRefusal, failureReply } from "./failures.js";
import type { RouteRequest } from "./route.js";
import type { ServedSession } from "./served-session.js";
import { callRoute } from "./session-routes.js";

/** Who calls, and the services that answer. */
type Scope = Omit<RouteRequest<unknown>, "params" | "body">;
type Arguments = { message?: string; session_id?: string; answers?: JsonObject };

const INPUTS_HEADER = "x-session-inputs";
const ARGUMENTS = exactly(
  {},
  {
    message: { ...STRING, description: "What to say. The agent sees nothing else of your conversation." },
    session_id: { ...STRING, description: "From an earlier result, to continue that conversation." },
    answers: { ...OBJECT, description: "Answers to the questions that a result listed as pending, by their ids." },
  },
);

export function answerMcpRequest(scope: RouteRequest<unknown>): Promise<Response> {
  // Nothing is kept between requests, so any replica can take the next one.
  const handler = createMcpHandler(() => serverFor(scope));
  return handler.fetch(scope.request, { parsedBody: scope.body });
}

export function listenOnStdio(scope: Scope): { close(): Promise<void> } {
  return serveStdio(() => serverFor(scope));
}

async function serverFor(scope: Scope): Promise<Server> {
  const card = await scope.backend.card();
  const tool = toolOf(card);
  const server = new Server({ name: card.name, version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({ tools: [tool] }));
  server.setRequestHandler("tools/call", async ({ params }, context) => {
    if (params.name !== tool.name)
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `The only tool is ${tool.name}.`);
    const declared = fieldsOf(context.mcpReq.envelope)[CLIENT_CAPABILITIES_META_KEY] ?? server.getClientCapabilities();
    const { elicitation } = fieldsOf(declared as Json);
    const canAskUser = isObject(elicitation) && (elicitation.form !== undefined || elicitation.url === undefined);
    const run = () => new ToolCall(scope, card, context, canAskUser).run(params.arguments ?? {});
    // The call can outlast its route, which ends when the reply's stream begins.
    return scope.requests.during(scope.caller.id, run).catch((error: unknown) => {
      const { access, onError } = scope;
      const failure = failureReply(access.token ? error : concealedRefusal(error, onError), onError);
      return resultOf(failure.error, { status: "failed", code: failure.code });
    });
  });
  return server;
}

function toolOf({ name, description }: Card): Tool {
  return {
    name: name.replace(/[^\w-]+/g, "_").slice(0, 64),
    description: description || `Ask the agent ${name}.`,
    inputSchema: ARGUMENTS as Tool["inputSchema"],
  };
}

/** One `tools/call`: it starts or continues a turn, and waits until that ends or needs an answer. */
class ToolCall {
  readonly #scope: Scope;
  readonly #card: Card;
  readonly #mcp: ServerContext["mcpReq"];
  readonly #canAskUser: boolean;
  #id = "";

  constructor(scope: Scope, card: Card, { mcpReq }: ServerContext, canAskUser: boolean) {
    this.#scope = scope;
    this.#card = card;
    this.#mcp = mcpReq;
    this.#canAskUser = canAskUser;
  }

  async run(given: unknown): Promise<CallToolResult | InputRequiredResult> {
    const { problem } = await validate(ARGUMENTS, given);
    if (problem) throw new VibeError("invalid_input", `The arguments are invalid: ${problem}.`);
    const { message, session_id, answers } = given as Arguments;
    const isValid = message === undefined ? session_id !== undefined : answers === undefined;
    if (!isValid) throw new VibeError("invalid_input", "Give a message, or else a session_id with any answers.");
    // The session's id, if the client is repeating the call with its user's decisions. The client could forge it, but
    // that reaches only the caller's own sessions.
    const repeatedFor = this.#mcp.requestState<string>();
    this.#id = repeatedFor ?? session_id ?? (await this.#create());

    const { sessions, access, caller } = this.#scope;
    return sessions.use(access.addressOf(caller, this.#id), async (session) => {
      if (repeatedFor !== undefined) await this.#passOnDecisions();
      else if (message !== undefined) await this.#send(message, session);
      else await this.#passOnAnswers(answers ?? {}, session);
      await this.#untilStopped(session);
      return this.#report(session);
    });
  }

  #callRoute(name: string, body: object, callback_id = ""): Promise<object> {
    return callRoute(name, { ...this.#scope, params: { id: this.#id, callback_id }, body });
  }

  async #send(prompt: string, session: ServedSession): Promise<void> {
    const { turn_id } = (await this.#callRoute("send", { prompt })) as { turn_id: string };
    if (this.#scope.key) session.refuseIfOvertaken(turn_id);
  }

  /** Session inputs come in a header, which the client's configuration sets and its model cannot. */
  async #create(): Promise<string> {
    const inputs = parseJson(this.#scope.request.headers.get(INPUTS_HEADER) ?? "{}");
    if (!isObject(inputs)) throw new VibeError("invalid_input", `The header ${INPUTS_HEADER} must be a JSON object.`);
    return ((await this.#callRoute("createSession", { inputs })) as { id: string }).id;
  }

  async #passOnDecisions(): Promise<void> {
    for (const [id, response] of Object.entries(this.#mcp.inputResponses ?? {})) {
      const { action, content } = fieldsOf(response as Json);
      const isAllowed = action === "accept" && fieldsOf(content).allow === true;
      await this.#callRoute("answer", { value: isAllowed ? "allow" : "deny" }, id);
    }
  }

  /** The calling model writes these answers, so they cannot settle an approval. */
  async #passOnAnswers(answers: JsonObject, { feed }: ServedSession): Promise<void> {
    const open = feed.latestView().questions;
    for (const id of Object.keys(answers)) {
      const question = open.find((each) => each.id === id);
      if (!question) throw new VibeError("invalid_input", `No question with the id ${id} is pending.`);
      if (question.approval) throw new VibeError("invalid_input", "Only a person can answer an approval.");
    }
    for (const [id, value] of Object.entries(answers)) await this.#callRoute("answer", { value }, id);
    if (open.length === 0) await this.#callRoute("resume", {});
  }

  /**
   * Waits until the turn ends or needs an answer. It reports progress, so that the client does not time out. If the
   * call is cancelled, so is the turn.
   */
  async #untilStopped(session: ServedSession): Promise<void> {
    const { signal, notify, _meta } = this.#mcp;
    const progressToken = _meta?.progressToken;
    const stopListening: (() => void)[] = [];
    let progress = 0;
    await new Promise<void>((resolve) => {
      const look = (): void => {
        const { view, activity } = session.feed;
        if (!activity.running || view.questions.some(({ holdsTurn }) => holdsTurn) || session.closed) resolve();
        else if (progressToken !== undefined && view.items.length > progress) {
          progress = view.items.length;
          notify({ method: "notifications/progress", params: { progressToken, progress } }).catch(() => {});
        }
      };
      session.feed.flush();
      stopListening.push(session.follow(look), onAbort(signal, resolve), onAbort(this.#scope.request.signal, resolve));
      look();
    });
    for (const stop of stopListening) stop();
    if (signal.aborted || this.#scope.request.signal.aborted) await this.#callRoute("cancel", {});
  }

  #report({ feed }: ServedSession): CallToolResult | InputRequiredResult {
    const session_id = this.#id;
    const { turn, questions: open } = feed.latestView();
    const stored = turn?.outcome;
    const outcome = stored && this.#scope.replacer ? concealedOutput(stored) : stored;
    if (outcome?.status === "completed") {
      const { response, output } = fieldsOf(outcome.value);
      return resultOf(String(response), { status: "completed", session_id, ...(output !== undefined && { output }) });
    }
    if (outcome?.status === "failed")
      return resultOf(outcome.error, { status: "failed", code: outcome.code ?? "internal", session_id });
    if (outcome) return resultOf("The turn was cancelled.", { status: "failed", code: "canceled", session_id });

    if (open.length === 0) {
      const text = "The turn stopped before its answer. Call again with only the session_id to go on.";
      return resultOf(text, { status: "failed", code: feed.activity.error?.code ?? "unavailable", session_id });
    }
    const forms = open.flatMap((question) =>
      question.approval && mayAnswer(question, this.#scope.caller.roles)
        ? [[question.id, formFor(question.approval)]]
        : [],
    );
    if (this.#canAskUser && forms.length > 0)
      return inputRequired({ inputRequests: Object.fromEntries(forms), requestState: session_id });
    const text = open.some(({ approval }) => approval)
      ? "The agent waits for a person to approve a call on its server. After that, call again with only the session_id."
      : "The agent has questions. Call again with the session_id and answers.";
    return resultOf(text, { status: "waiting", session_id, pending: open.map((each) => this.#describe(each)) });
  }

  #describe({ id, name, input, approval }: QuestionItem): Json {
    const card = this.#card.callbacks.find(({ card }) => card.name === name)?.card;
    if (!card || approval) return { id, name, input };
    return { id, name, input, description: card.description, answer_schema: card.output_schema };
  }
}

function formFor({ tool, arguments: args, reason }: ApprovalRequest): ReturnType<typeof inputRequired.elicit> {
  return inputRequired.elicit({
    message: spelledOut([`Allow ${tool} with ${JSON.stringify(args)}?`, reason].filter(Boolean).join("\n")),
    requestedSchema: {
      type: "object",
      properties: { allow: { type: "boolean", title: "Allow this call" } },
      required: ["allow"],
    },
  });
}

/** Some clients give their model only `content`, and others only `structuredContent`, so each holds it all. */
function resultOf(text: string, facts: JsonObject & { status: "completed" | "waiting" | "failed" }): CallToolResult {
  const { output: _, ...brief } = facts;
  return {
    content: [text, JSON.stringify(brief)].map((each) => ({ type: "text", text: each })),
    structuredContent: { ...facts, text },
    isError: facts.status === "failed",
  };
}
