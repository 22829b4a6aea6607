import type { CallContext } from "../../../loop/calls/call-context.js";
import { charge } from "../../../loop/calls/call-context.js";
import { stateEntry } from "../../../loop/task-record.js";
import { knownModel } from "../../../models/catalog.js";
import { Endpoint, postWithNode, proxyAgentFor, readKey } from "../../../models/http.js";
import { pricedUsage } from "../../../models/model.js";
import { mistralBaseUrl } from "../../../models/providers.js";
import { ToolError } from "../../../protocol/tool-result.js";
import { messageOf } from "../../../support/errors.js";
import type { ToolContext } from "../../../tools/context.js";
import type { SearchAnswer, WebSearchOptions } from "./web-tools.js";

type Chunk = { type?: string; text?: string; title?: string; url?: string | null };
type Reply = {
  outputs?: { type?: string; content?: string | Chunk[] }[];
  usage?: {
    prompt_tokens?: number;
    completion_tokens?: number;
    connector_tokens?: number | null;
    connectors?: { web_search?: number } | null;
  };
};

/** An estimate, not confirmed against Mistral's price list. One call can make several searches. */
const USD_PER_SEARCH = 0.03;
/** What the default model is an alias of. Its price also stands in for one that is unknown. */
const PRICED_AS = "mistral-medium-latest";
const MOST_CHARACTERS = 4 * 2 ** 20;

export async function search(
  query: string,
  options: WebSearchOptions & { apiKeyEnvVar: string },
  context: ToolContext,
): Promise<SearchAnswer> {
  const { apiKeyEnvVar, model = "mistral-vibe-cli-with-tools" } = options;
  try {
    const endpoint = new Endpoint(mistralBaseUrl(options.baseUrl));
    endpoint.url.pathname = endpoint.url.pathname.replace(/chat\/completions$/, "conversations");
    const key = readKey(apiKeyEnvVar, false);
    if (!key) throw new Error(`it needs a Mistral API key in ${apiKeyEnvVar}.`);
    const instructions = "Search the web before you answer, and cite your sources.";
    const request = {
      model,
      instructions,
      inputs: query,
      tools: [{ type: "web_search" }],
      store: false,
      stream: false,
    };
    const { status, body } = await post(endpoint, key, request, context.signal);
    const text = body.replaceAll(key, `[${apiKeyEnvVar}]`);
    if (status !== 200) throw new Error(`HTTP ${status} ${text.slice(0, 500)}`);
    const reply: Reply = JSON.parse(text);
    chargeFor(reply, model, context as CallContext);
    return readAnswer(reply);
  } catch (error) {
    throw new ToolError(`The search failed: ${messageOf(error)}`);
  }
}

/** Goes the way of a model's requests: through the environment's proxy, and never after a redirect. */
async function post(endpoint: Endpoint, key: string, request: object, signal: AbortSignal) {
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
  const proxy = await proxyAgentFor(endpoint);
  signal.throwIfAborted();
  const reply = { status: 0, body: "" };
  let cancel = (): void => {};
  await new Promise<void>((end, fail) => {
    const head = (status: number): void => {
      reply.status = status;
    };
    const data = (text: string): void => {
      reply.body += text;
      if (reply.body.length > MOST_CHARACTERS) fail(new Error("the reply is too large."));
    };
    const body = Buffer.from(JSON.stringify(request));
    cancel = postWithNode(
      { endpoint, headers: Object.entries(headers).flat(), body, tail: "" },
      { head, data, end, fail },
      proxy,
    );
    signal.addEventListener("abort", cancel);
  }).finally(() => {
    signal.removeEventListener("abort", cancel);
    cancel();
  });
  return reply;
}

function chargeFor({ usage: counts }: Reply, model: string, context: CallContext): void {
  const input = (counts?.prompt_tokens ?? 0) + (counts?.connector_tokens ?? 0);
  const { price } = knownModel(model) ?? knownModel(PRICED_AS) ?? {};
  const tokens = pricedUsage({ input, output: counts?.completion_tokens ?? 0 }, price);
  const searches = counts?.connectors?.web_search ?? 1;
  const usage = { ...tokens, cost_usd: (tokens.cost_usd ?? 0) + searches * USD_PER_SEARCH };
  charge(usage, stateEntry("web_search.usage", { model, searches }), context);
}

function readAnswer({ outputs = [] }: Reply): SearchAnswer {
  const messages = outputs
    .filter(({ type = "message.output" }) => type === "message.output")
    .map(({ content = [] }): Chunk[] => (typeof content === "string" ? [{ text: content }] : content));
  const answer = messages
    .map((chunks) => chunks.map(({ text }) => text ?? "").join(""))
    .join("\n\n")
    .trim();
  if (!answer) throw new Error("the reply held no answer.");
  const sources = new Map<string, { title: string; url: string }>();
  for (const { type, title = "", url } of messages.flat()) {
    if (type === "tool_reference" && url && !sources.has(url)) sources.set(url, { title, url });
  }
  return { answer, sources: [...sources.values()] };
}
