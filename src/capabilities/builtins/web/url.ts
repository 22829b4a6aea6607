import { ToolError } from "../../../protocol/tool-result.js";
import type { Assessment } from "../../../tools/tool.js";

export function readUrl(text: string, base?: URL): URL {
  const url = URL.parse(text, base?.href);
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new ToolError(`${JSON.stringify(text)} is not a web address. Give one that starts with https:// or http://.`);
  }
  if (url.username || url.password) throw new ToolError("An address may not hold a user name or password.");
  url.hash = "";
  url.hostname = url.hostname.replace(/\.$/, "");
  return url;
}

/** Rules see the address as it will be requested, and not as the model spelt it. */
export function assessUrl(url: URL): Assessment {
  const decoded = process.getBuiltinModule("node:querystring").unescape(url.href);
  return {
    decision: "ask",
    parts: [{ arguments: { url: url.href, host: url.hostname }, aliases: [{ url: decoded }], decision: "ask" }],
  };
}
