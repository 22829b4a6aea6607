// @module-tag slow
import { setTimeout as sleep } from "node:timers/promises";
import { remoteAgent, remoteTask } from "vibe-sdk/client";
import { call } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { served } from "../support/served.js";
import { anyTool } from "../support/tools.js";
import { listen } from "../support/wire.js";

const urlOf = async (handle) => new URL((await listen(handle)).url).origin;

describe.each([
  ["node:http", {}],
  ["fetch", { fetch }],
])("through %s", (_, sender) => {
  const impatient = { ...sender, timeoutMs: 100, reconnectMs: 300 };

  test.each([
    ["never answers", () => {}],
    ["stops in the middle of a reply", (_, response) => response.writeHead(200).write("{")],
  ])("a server that %s is given up on", async (_, handle) => {
    const url = await urlOf(handle);
    const stalled = { code: "stalled", message: expect.stringMatching(`^${url} has sent nothing .* raise timeoutMs`) };
    await expect(remoteAgent({ url, ...impatient }).run("Go")).rejects.toMatchObject(stalled);
    await expect(remoteTask({ url, ...impatient }).definition()).rejects.toMatchObject(stalled);
  });

  test("a task that is never answered fails", async () => {
    const url = await urlOf(() => {});
    await expect(remoteTask({ url, ...impatient }).runToCompletion("Go")).rejects.toMatchObject({ code: "stalled" });
  });

  test("the time spent on refused attempts counts towards reconnectMs", async () => {
    let attempts = 0;
    const url = await urlOf(async (_, response) => {
      attempts++;
      await sleep(200);
      response.writeHead(503).end();
    });
    const remote = remoteAgent({ url, ...sender, reconnectMs: 300 });
    await expect(remote.definition()).rejects.toMatchObject({ code: "unavailable" });
    expect(attempts).toBeLessThanOrEqual(3);
  });

  test("a long quiet tool is waited for, and so is a slow hook, which runs once", async () => {
    let screened = 0;
    const hooks = [{ beforeTurn: () => sleep(++screened * 700) }];
    const { server } = await served([call("slow"), "Done"], { hooks, tools: [anyTool("slow", () => sleep(700))] });
    const remote = remoteAgent({ ...server, ...sender, timeoutMs: 300 });
    await remote.definition();
    expect([(await remote.run("Go")).text, screened]).toEqual(["Done", 1]);
  });

  test("a redirect is not followed, so the token goes nowhere else", async () => {
    const paths = [];
    const url = await urlOf((request, response) => {
      paths.push(request.url);
      response.writeHead(307, { location: "/elsewhere" }).end();
    });
    await expect(remoteAgent({ url, token: "t", ...sender }).definition()).rejects.toThrow("status 307");
    expect(paths).toEqual(["/definition"]);
  });

  test("a body over the server's limit is refused in its words", async () => {
    const { server } = await served([], {}, { limits: { maxBodyBytes: 1000 } });
    await expect(remoteAgent({ ...server, ...sender }).run("x".repeat(5_000_000))).rejects.toThrow("maxBodyBytes");
  });

  test("a server that refuses a body unread, and then hangs up, does not crash the client", async () => {
    let socket;
    const url = await urlOf((request) => {
      socket = request.socket;
      socket.write("HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\n{}");
    });
    const session = remoteAgent({ url, ...sender }).session({ metadata: { image: "x".repeat(15_000_000) } });
    await expect(session.state()).rejects.toMatchObject({ code: "authentication" });
    socket.destroySoon();
    // Long enough for an uncaught error, which would fail the run.
    await sleep(200);
  });
});
