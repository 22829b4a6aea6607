import { execFile } from "node:child_process";
import { inspect, promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { mistral, openaiCompatible } from "vibe-sdk";
import { mistralServer } from "vibe-sdk/testing";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { fetchOf, generate, listen, modelAt, streamOf } from "../support/wire";

const KEY = "sk-very-secret";
beforeEach(() => {
  for (const name of ["MISTRAL_BASE_URL", "MISTRAL_API_KEY", "OPENAI_API_KEY"]) vi.stubEnv(name, undefined);
});
afterEach(() => vi.unstubAllEnvs());

/** What a model would send, caught before it leaves. */
async function caught(factory, options) {
  const fetch = vi.fn(fetchOf('data: {"choices":[{"finish_reason":"stop"}]}'));
  await generate(factory({ ...options, fetch }));
  const [url, { headers, body }] = fetch.mock.calls[0];
  return { url, headers, body: JSON.parse(body) };
}

test("options take each API's own names", async () => {
  const options = { temperature: 0, maxTokens: 50, seed: 7, stop: ["END"], reasoningEffort: "high" };
  await using server = await mistralServer(["ok"]);
  await generate(modelAt(server, { ...options, headers: { "X-Team": "a" } }));
  expect(server.requests[0]).toMatchObject({
    headers: { "x-team": "a" },
    body: { temperature: 0, top_p: 1, max_tokens: 50, random_seed: 7, stop: ["END"], reasoning_effort: "high" },
  });

  const local = await caught(openaiCompatible, { ...options, model: "m", baseUrl: "http://localhost/v1/?version=2" });
  expect(local.url).toBe("http://localhost/v1/chat/completions?version=2");
  expect(local.body).toMatchObject({ seed: 7, max_tokens: 50, stream_options: { include_usage: true } });
});

const HEADERS = { Host: "model.test", "X-Team": "a" };
test.each([HEADERS, new Headers(HEADERS)])("headers are sent once each, the host too %#", async (headers) => {
  let sent;
  const server = await listen((request, response) => {
    sent = request.headersDistinct;
    response.end(streamOf([]));
  });
  await generate(modelAt(server, { headers }));
  expect(sent).toMatchObject({ host: ["model.test"], "x-team": ["a"] });
});

test("a reply can be read even if the headers accept compression", async () => {
  const server = await listen(({ headers }, response) => {
    const reply = streamOf([{ content: "Hello" }]);
    if (headers["accept-encoding"].includes("gzip"))
      response.setHeader("content-encoding", "gzip").end(gzipSync(reply));
    else response.end(reply);
  });
  for (const client of [{}, { fetch }]) {
    const model = modelAt(server, { headers: { "Accept-Encoding": "gzip, zstd" }, ...client });
    expect((await generate(model)).text).toBe("Hello");
  }
});

test.each([
  [{ temprature: 1 }, 'no option "temprature"'],
  [{ model: undefined }, "needs the option model"],
  [{ maxTokens: "9" }, "maxTokens"],
  [{ price: { input: 1 } }, "price"],
  [{ retry: { retries: 2 } }, "attempts"],
  [{ baseUrl: "localhost:8080" }, "http(s) URL"],
  [{ extraBody: { stream: false } }, "extraBody"],
  [{ headers: { a: `${KEY}\r\nb: c` } }, "headers"],
  [{ baseUrl: `http://me:${KEY}@localhost/v1` }, "password"],
  [{ apiKey: KEY }, "apiKeyEnvVar"],
  [{ apiKeyEnvVar: KEY }, "not its value"],
])("bad option %# is refused by name", (options, message) => {
  const create = () => mistral({ model: "m", ...options });
  expect(create).toThrow(message);
  expect(create).not.toThrow(KEY);
});

test("Mistral's prices and windows are known, and can be replaced", () => {
  expect(mistral({ model: "mistral-large-4" })).toMatchObject({ contextWindow: 1_048_576, price: { input: 0.7 } });
  expect(mistral({ model: "mistral-large-4", contextWindow: 9 }).contextWindow).toBe(9);
  expect(mistral({ model: "unheard-of" }).price).toBeUndefined();
});

describe("keys", () => {
  test("a missing one is named before anything is sent", async () => {
    const error = await caught(mistral, { model: "m" }).catch((error) => error);
    expect(error).toMatchObject({ code: "missing_api_key", message: expect.stringContaining("MISTRAL_API_KEY") });
  });

  test("the key and the base URL are read at each request", async () => {
    await using server = await mistralServer(["ok"], { apiKey: KEY });
    const model = mistral({ model: "mistral-large-4" });
    vi.stubEnv("MISTRAL_BASE_URL", server.url);
    vi.stubEnv("MISTRAL_API_KEY", `${KEY}\r\n`);
    expect((await generate(model)).text).toBe("ok");
    expect(model.secretEnvVars).toEqual(["MISTRAL_API_KEY"]);
  });

  test("openaiCompatible sends a default key to OpenAI alone", async () => {
    vi.stubEnv("OPENAI_API_KEY", KEY);
    vi.stubEnv("MISTRAL_API_KEY", KEY);
    const sentTo = async (baseUrl) => (await caught(openaiCompatible, { model: "m", baseUrl })).headers.authorization;
    expect(await sentTo("https://api.openai.com/v1")).toBe(`Bearer ${KEY}`);
    expect(await sentTo("https://api.openai.com.invalid/v1")).toBeUndefined();
    expect(await sentTo("http://localhost/v1")).toBeUndefined();
  });

  test.each([undefined, fetch])("a redirect is not followed %#", async (fetch) => {
    await using elsewhere = await mistralServer(["ok"]);
    await using server = await mistralServer([
      { status: 307, headers: { location: `${elsewhere.url}/chat/completions` } },
    ]);
    await expect(generate(modelAt(server, { fetch }))).rejects.toThrow("redirects are not followed");
    expect(elsewhere.requests).toEqual([]);
  });

  test("one that the server repeats stays out of the error", async () => {
    vi.stubEnv("MISTRAL_API_KEY", KEY);
    await using server = await mistralServer(({ headers }) => ({ status: 401, message: JSON.stringify(headers) }));
    const model = modelAt(server, { headers: { "api-key": "other-secret" } });
    expect(inspect([model, await generate(model).catch((error) => error)])).not.toMatch(/very-secret|other-secret/);
  });
});

describe("a proxy", () => {
  /** A proxy that refuses every tunnel, so that nothing leaves this machine. */
  async function refusingProxy() {
    const asked = [];
    const proxy = await listen();
    proxy.on("connect", ({ url, headers }, socket) => {
      asked.push([url, headers.authorization]);
      socket.end("HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n");
    });
    for (const name of ["https_proxy", "no_proxy", "NO_PROXY"]) vi.stubEnv(name, undefined);
    vi.stubEnv("HTTPS_PROXY", new URL(proxy.url).host);
    return asked;
  }

  test("is asked for a tunnel, and never sees the key", async () => {
    const asked = await refusingProxy();
    vi.stubEnv("MISTRAL_API_KEY", KEY);
    vi.stubEnv("NO_PROXY", "odel.invalid, model.invalid:80");
    await expect(generate(modelAt({ url: "https://model.invalid/v1" }))).rejects.toThrow("HTTPS_PROXY");
    expect(asked).toEqual([["model.invalid:443", undefined]]);
  });

  test("is skipped for loopback", async () => {
    const asked = await refusingProxy();
    await using server = await mistralServer(["ok"]);
    const error = await generate(modelAt({ url: server.url.replace("http", "https") })).catch((error) => error);
    expect(error).toMatchObject({ retryable: false, message: expect.stringContaining("scheme") });
    expect(asked).toEqual([]);
  });
});

test("a finished program exits, although its connection is kept alive", async () => {
  const server = await listen((_, response) =>
    response.end('data: {"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}'),
  );
  server.keepAliveTimeout = 0;
  const program = 'import { Agent } from "vibe-sdk"; console.log((await new Agent({ model: "m" }).run("Hi")).text)';
  const env = { MISTRAL_BASE_URL: server.url };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program], { env });
  expect(stdout).toBe("ok\n");
});
