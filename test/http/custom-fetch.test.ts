import { once } from "node:events";
import { request } from "node:http";
import { remoteAgent } from "vibe-sdk/client";
import { expect, test } from "vitest";
import { served } from "../support/served";

/** Like node-fetch, it gives a Node stream as the body. */
async function nodeStreamFetch(url, { body, signal, ...init }) {
  const sent = request(url, init).on("error", () => {});
  signal.addEventListener("abort", () => sent.destroy());
  const [reply] = await once(sent.end(body), "response");
  return { status: reply.statusCode, headers: new Headers(reply.headers), body: reply };
}

test("a fetch whose body is a Node stream can run a turn, and cancel one", async () => {
  const { server } = await served(["wörd🙂", { text: "a b c d e f g h", delayMs: 1000 }]);
  const remote = remoteAgent({ url: server.url, token: server.token, fetch: nodeStreamFetch });
  expect((await remote.run("Hi")).text).toBe("wörd🙂");
  await expect(remote.run("Hi", { signal: AbortSignal.timeout(100) })).rejects.toMatchObject({ code: "canceled" });
});

test("a fetch that cannot stream is refused at once", async () => {
  const fetch = async () => ({ status: 200, headers: new Headers() });
  await expect(remoteAgent({ url: "http://127.0.0.1", fetch }).run("Hi")).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringContaining("does not stream"),
  });
});
