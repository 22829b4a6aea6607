import { invalidConfig } from "../support/options.js";
import { ModelError } from "./model.js";
import { isHeaderValue } from "./options.js";

/** Where requests go. */
export class Endpoint {
  readonly baseUrl: string;
  readonly url: URL;
  readonly isLoopback: boolean;
  /** Whether it has ever replied. Until then, a refused connection is more likely a mistake than an outage. */
  reached = false;

  constructor(baseUrl: string) {
    this.baseUrl = baseUrl;
    this.url = parseBaseUrl(baseUrl);
    this.url.pathname = `${this.url.pathname.replace(/(\/chat\/completions)?\/*$/, "")}/chat/completions`;
    this.isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(this.url.hostname);
  }
}

export function parseBaseUrl(baseUrl: string): URL {
  const url = URL.canParse(baseUrl) ? new URL(baseUrl) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw invalidConfig("A model's base URL must be an http(s) URL, such as http://localhost:8080/v1.");
  }
  if (url.username || url.password) {
    throw invalidConfig("A model's base URL cannot hold a password. Use apiKeyEnvVar or headers.");
  }
  return url;
}

/** The key in the variable `name`, if there is one. */
export function readKey(name: string, required: boolean): string | undefined {
  const key = process.env[name]?.trim();
  if (!key && required) {
    throw new ModelError(
      "missing_api_key",
      `${name} is not set. Set it to your API key, or use a local model's base URL.`,
    );
  }
  if (key && !isHeaderValue(key)) {
    throw new ModelError(
      "authentication",
      `${name} holds a line break or another character that no key has. Set it again.`,
    );
  }
  return key || undefined;
}
