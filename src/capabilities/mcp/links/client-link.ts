/** A link through the official client. */
import {
  type CallToolRequestParams,
  Client,
  type ElicitResult,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  type StandardSchemaV1,
  type Tool,
  type Transport,
  UrlElicitationRequiredError,
} from "@modelcontextprotocol/client";
import manifest from "../../../../package.json" with { type: "json" };
import { LONGEST_TIMER_MS } from "../../../support/async.js";
import type { JsonObject } from "../../../support/json.js";
import { asFailure, type Failure } from "../failure.js";
import type { Link, LinkHost, RequestOptions } from "./link.js";

export interface ServerTransport extends Transport {
  /** Turns an error into a failure, adding what the transport knows, such as an exit code or an HTTP status. */
  explain(error: unknown): Failure;
}

/** Accepts any result. The client's own schemas would reject a whole list over one bad entry. */
const ANY_RESULT: StandardSchemaV1 = {
  "~standard": { version: 1, vendor: "vibe-sdk", validate: (value) => ({ value }) },
};

/**
 * Tries the older handshake first, since most servers expect it, and negotiates a revision only if the server refuses
 * that. Negotiating starts with a probe, which costs an extra launch of the server.
 */
export async function connectClient(newTransport: () => ServerTransport, host: LinkHost): Promise<Link> {
  const attempt = async (mode: "legacy" | "auto"): Promise<Link> => {
    const transport = newTransport();
    const client = newClient(mode, host);
    const stop = (): void => void transport.close();
    host.signal.addEventListener("abort", stop);
    try {
      await client.connect(transport, { signal: host.signal, timeout: LONGEST_TIMER_MS });
    } catch (error) {
      const failure = transport.explain(host.signal.aborted ? host.signal.reason : error);
      await transport.close();
      if (mode === "legacy" && refusesHandshake(error)) return attempt("auto");
      throw failure;
    } finally {
      host.signal.removeEventListener("abort", stop);
    }
    client.onclose = () => host.onLost(transport.explain(new Error("the connection closed")));
    return linkOver(client, transport, host);
  };
  return attempt("legacy");
}

function refusesHandshake(error: unknown): boolean {
  if (error instanceof SdkHttpError) return error.status === 400;
  const codes: number[] = [ProtocolErrorCode.UnsupportedProtocolVersion, ProtocolErrorCode.MethodNotFound];
  return error instanceof ProtocolError && codes.includes(error.code);
}

function newClient(mode: "legacy" | "auto", host: LinkHost): Client {
  const client = new Client(
    { name: "vibe-sdk", version: manifest.version },
    {
      capabilities: { elicitation: { form: { applyDefaults: true }, url: {} } },
      versionNegotiation: { mode },
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: host.onToolsChanged } },
      logger: {},
    },
  );
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    const subject = params.mode === "url" ? { url: params.url } : { schema: params.requestedSchema as JsonObject };
    return (await host.elicit({ message: params.message, ...subject })) as ElicitResult;
  });
  return client;
}

function linkOver(client: Client, transport: ServerTransport, host: LinkHost): Link {
  const { tools, resources } = client.getServerCapabilities() ?? {};
  const isModern = client.getProtocolEra() === "modern";

  function send(method: string, params: JsonObject, { signal, onProgress, inputSchema }: RequestOptions) {
    const options = {
      signal,
      timeout: LONGEST_TIMER_MS,
      onprogress: onProgress as ((update: object) => void) | undefined,
    };
    if (!isModern || !inputSchema) return client.request({ method, params }, ANY_RESULT, options);
    const toolDefinition = { name: params.name, inputSchema } as Tool;
    return client.callTool(params as CallToolRequestParams, { ...options, toolDefinition });
  }

  return {
    hasTools: tools !== undefined,
    hasResources: resources !== undefined,
    asksOnItsOwn: !isModern,
    instructions: client.getInstructions(),
    request: (method, params, options) =>
      send(method, params, options).catch(async (error) => {
        if (options.signal.aborted) throw transport.explain(options.signal.reason);
        if (error instanceof UrlElicitationRequiredError) throw await sendToPages(error, host);
        const answered =
          error instanceof ProtocolError || (error instanceof SdkError && error.code === SdkErrorCode.InvalidResult);
        throw answered ? asFailure(error, "request") : transport.explain(error);
      }),
    close() {
      client.onclose = undefined;
      return transport.close();
    },
  };
}

/** The server has refused a call until the user visits its pages. Whether to call again is the model's choice. */
async function sendToPages(error: UrlElicitationRequiredError, host: LinkHost): Promise<Failure> {
  for (const { message, url } of error.elicitations) {
    if ((await host.elicit({ message, url })).action !== "accept") return asFailure(error, "request");
  }
  return asFailure("it sent the user to a web page first. Call again once they are done", "request");
}

/** Ends a request that would otherwise wait for its timeout. */
export function failRequest(transport: Transport, id: string | number, message: string): void {
  transport.onmessage?.({ jsonrpc: "2.0", id, error: { code: ProtocolErrorCode.InternalError, message } });
}
