import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { knownModel, MISTRAL_MODELS } from "../models/catalog.js";
import { typicalTokens } from "../models/model.js";
import { messageOf } from "../support/errors.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import { ApiRefusal, apiError, type ChatBody, type ChatRequest } from "./chat-request.js";
import { checkRules, type RequestRules } from "./request-rules.js";
import { checkShape } from "./request-shape.js";
import { checkConsumed, type Script, takeStep } from "./script.js";
import { SERVER_REPLY_RULES, type ServerReply, sendJson, sendReply } from "./server-reply.js";

/** What `mistralServer` does with one request. A string is a text reply. */
export type ServerStep = string | ServerReply;
/** What `mistralServer` replies: a list of steps, or a function of each request. */
export type ServerScript = Script<ChatRequest, ServerStep>;

/** The options of `mistralServer`. */
export interface MistralServerOptions extends RequestRules {
  /** The only key to accept. By default, none is needed. */
  apiKey?: string | undefined;
  /** Default: any free port. */
  port?: number | undefined;
}

/** A server that `mistralServer` has started. */
export interface MistralServer extends AsyncDisposable {
  /** The base URL, which ends in `/v1`. */
  readonly url: string;
  /** Every chat request so far, refused ones included. */
  readonly requests: readonly ChatRequest[];
  /** The errors that were not in the script. A request that breaks a rule uses no step. */
  readonly refusals: readonly { status: number; message: string }[];
  /** Throws if a listed step was never used. */
  assertConsumed(): void;
  close(): Promise<void>;
}

const RULES: Rules<MistralServerOptions> = {
  apiKey: is.STRING,
  port: is.AMOUNT,
  lenient: is.FLAG,
  models: is.STRINGS,
  contextWindow: is.AMOUNT,
  maxImages: is.AMOUNT,
  documents: is.FLAG,
  alternateRoles: is.FLAG,
};
const TOKENS_PER_ATTACHMENT = 1000;

/**
 * Mistral's chat API on 127.0.0.1. It refuses what the real one refuses, and takes one step of `script` per request.
 *
 * `server.requests` holds each chat request as `{ body, headers, raw }`, which is also what a script's function gets.
 * `server.refusals` holds each error that was not in the script. Without `await using`, call `server.close()`.
 *
 * It refuses what Mistral's API is documented or reported to refuse, with the same status: unknown fields, unknown
 * models, a bad message order, unanswered calls, bad call ids and tool names, empty assistant messages, more than 128
 * tools, common schema mistakes, a forced tool that is not offered, reasoning or images that the model does not take,
 * and a prompt that overflows the window. A refused request uses no step. Tokens are estimated at four characters each,
 * and 1,000 an image or document.
 *
 * @example
 * ```ts
 * import { Agent, mistral } from "vibe-sdk";
 * import { mistralServer } from "vibe-sdk/testing";
 *
 * await using server = await mistralServer([{ status: 429 }, "Hello."]);
 * await new Agent({ model: mistral({ model: "mistral-large-4", baseUrl: server.url }) }).run("Hi");
 * server.assertConsumed();
 * ```
 */
export async function mistralServer(script: ServerScript, options: MistralServerOptions = {}): Promise<MistralServer> {
  checkOptions("mistralServer()", options, RULES);
  const requests: ChatRequest[] = [];
  const refusals: { status: number; message: string }[] = [];
  let steps = 0;

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url = "", headers } = incoming;
    const raw = await text(incoming);
    const route = `${method} ${url.split("?")[0]}`;
    const request = route === "POST /v1/chat/completions" ? { body: JSON.parse(raw), headers, raw } : undefined;
    if (request) requests.push(request);
    if (options.apiKey !== undefined && headers.authorization !== `Bearer ${options.apiKey}`) {
      throw new ApiRefusal(401, "Invalid API Key", { detail: "Invalid API Key" });
    }
    if (route === "GET /v1/models") return sendJson(response, 200, listModels(options));
    if (!request) throw new ApiRefusal(404, `No route for ${route}`, { detail: "Not Found" });

    checkShape(request.body);
    const promptTokens = countTokens(request.body);
    checkRules(request.body, promptTokens, options);
    const index = steps++;
    const { model, stream = false } = request.body as ChatBody;
    const step = await takeStep(script, request, index, SERVER_REPLY_RULES);
    await sendReply(response, step, { model, stream, index, promptTokens });
  }

  const server = createServer((incoming, response) => {
    serve(incoming, response).catch((error: unknown) => {
      if (response.headersSent || response.destroyed) return void response.destroy();
      // A script's own failure is a 400, so that no client waits to retry it.
      const { status, message, body } =
        error instanceof ApiRefusal ? error : apiError("invalid_request_error", null, messageOf(error));
      refusals.push({ status, message });
      sendJson(response, status, body);
    });
  });
  await once(server.listen({ host: "127.0.0.1", port: options.port ?? 0, backlog: 4096 }), "listening");

  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve());
      server.closeAllConnections();
    });
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    refusals,
    assertConsumed: () => checkConsumed(script, steps),
    close,
    [Symbol.asyncDispose]: close,
  };
}

function countTokens({ messages, tools }: ChatBody): number {
  let attachments = 0;
  const prompt = JSON.stringify([messages, tools], (key, value) =>
    key === "image_url" || key === "document_url" ? ++attachments : value,
  );
  return typicalTokens(prompt.length) + attachments * TOKENS_PER_ATTACHMENT;
}

function listModels({ models = [], contextWindow }: MistralServerOptions): object {
  const data = [...MISTRAL_MODELS.flatMap(({ ids }) => ids), ...models].map((id) => {
    const known = knownModel(id);
    return {
      id,
      object: "model",
      type: "base",
      owned_by: "mistralai",
      max_context_length: contextWindow ?? known?.contextWindow,
      capabilities: {
        completion_chat: true,
        function_calling: true,
        vision: known?.vision ?? true,
        reasoning: known?.efforts?.length !== 0,
      },
    };
  });
  return { object: "list", data };
}
