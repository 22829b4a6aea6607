import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
import { MIMEType } from "node:util";
import { createGunzip } from "node:zlib";
import { decodeBuffer } from "encoding-sniffer";
import { ToolError } from "../../../protocol/tool-result.js";
import { LONGEST_TIMER_MS } from "../../../support/async.js";
import { messageOf } from "../../../support/errors.js";
import type { ToolContext } from "../../../tools/tool.js";
import { checkedAddresses, get } from "./guarded-get.js";
import { toMarkdown } from "./markdown.js";
import { assessUrl, readUrl } from "./url.js";
import type { FetchArguments, FetchedPage, WebFetchOptions } from "./web-tools.js";

const MOST_REDIRECTS = 10;
/** After decompression. */
const MOST_BYTES = 5 * 2 ** 20;
const REDIRECTS = [301, 302, 303, 307, 308];
const TEXT_TYPE = /^text\/|[/+](json|xml|yaml|toml|javascript|x-ndjson|x-sh)$/;

export async function fetchPage(
  { url: given, offset = 0, timeout }: FetchArguments,
  options: WebFetchOptions & { maxCharacters: number },
  context: ToolContext,
): Promise<FetchedPage> {
  const signal = timeout
    ? AbortSignal.any([context.signal, AbortSignal.timeout(Math.min(timeout * 1000, LONGEST_TIMER_MS))])
    : context.signal;
  try {
    const { url, response } = await follow(readUrl(given), options, context, signal);
    const { text, type, isCut } = await readBody(url, response).finally(() => response.destroy());
    // Keys are hidden before Markdown escapes their characters, and again in case markup had split one.
    const { secrets } = context;
    const body = isCut ? secrets.hideInStream().push(text) : secrets.hide(text);
    const whole = type.includes("html") ? secrets.hide(await toMarkdown(body, url, signal)) : body;
    const end = endOfPiece(whole, offset, options.maxCharacters);
    const hasMore = end < whole.length;
    const page = { url: url.href, content: whole.slice(offset, end), content_type: type };
    return { ...page, was_truncated: hasMore || isCut, ...(hasMore && { next_offset: end }) };
  } catch (cause) {
    if (cause instanceof ToolError) throw cause;
    const problem = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
    throw new ToolError(`Could not fetch ${given}: ${problem}`, { cause });
  }
}

/**
 * Where the piece that begins at `start` ends. Its length is measured as JSON, which is how programs and the record get
 * it.
 */
function endOfPiece(text: string, start: number, mostChars: number): number {
  const quotes = 2;
  let end = Math.min(start + mostChars, text.length);
  while (end > start + 1 && JSON.stringify(text.slice(start, end).toWellFormed()).length - quotes > mostChars) {
    end = start + Math.floor((end - start) * 0.9);
  }
  const splitsCharacter = (text.codePointAt(end - 1) ?? 0) > 0xffff;
  return splitsCharacter ? end + 1 : end;
}

async function follow(first: URL, options: WebFetchOptions, context: ToolContext, signal: AbortSignal) {
  let url = first;
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const addresses = await checkedAddresses(url, options);
    if (redirects > 0) await permitRedirect(first, url, context);
    const response = await get(url, addresses, signal);
    const { location } = response.headers;
    if (!location || !REDIRECTS.includes(response.statusCode ?? 0)) return { url, response };
    response.destroy();
    url = readUrl(location, url);
  }
  throw new ToolError(`${first} redirects more than ${MOST_REDIRECTS} times.`);
}

/**
 * An approval covers redirects within the same host. Another host needs a call of its own, unless the permissions allow
 * it.
 */
async function permitRedirect(first: URL, url: URL, context: ToolContext): Promise<void> {
  const request = { tool: "web_fetch", arguments: { url: url.href }, assessment: assessUrl(url) };
  const { decision } = await context.permissions.judge(request);
  if (decision === "deny") throw new ToolError(`${first} redirects to ${url}, which the permissions deny.`);
  if (decision === "ask" && url.hostname !== first.hostname) {
    throw new ToolError(`${first} redirects to another host. To follow, fetch ${url}`);
  }
}

async function readBody(url: URL, response: IncomingMessage) {
  const { statusCode = 0, headers } = response;
  if (statusCode < 200 || statusCode >= 300) throw new ToolError(`${url} answered with HTTP ${statusCode}.`);
  const { essence: type, params } = new MIMEType(headers["content-type"] ?? "text/plain");
  if (!TEXT_TYPE.test(type)) throw new ToolError(`${url} is ${type}, and only text can be fetched.`);
  const coding = headers["content-encoding"]?.toLowerCase() ?? "identity";
  if (coding !== "identity" && coding !== "gzip") throw new ToolError(`${url} is compressed as ${coding}, unasked.`);

  const chunks: Buffer[] = [];
  let size = 0;
  // A failure of either stream is thrown by the loop.
  for await (const chunk of coding === "gzip" ? pipeline(response, createGunzip(), () => {}) : response) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MOST_BYTES) break;
  }
  const charset = params.get("charset");
  const text = decodeBuffer(Buffer.concat(chunks, Math.min(size, MOST_BYTES)), {
    defaultEncoding: "utf-8",
    // Other text may quote a <meta charset>, so only its byte order mark counts.
    ...(!/html|xml/.test(type) && { maxBytes: 3 }),
    ...(charset && { transportLayerEncodingLabel: charset }),
  });
  return { text, type, isCut: size > MOST_BYTES };
}
