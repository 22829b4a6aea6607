// @module-tag slow
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { get } from "node:http";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { remoteAgent } from "vibe-sdk/client";
import { call, mistralServer } from "vibe-sdk/testing";
import { expect, onTestFinished, test } from "vitest";
import { runExample } from "../support/examples";
import { scratch } from "../support/scratch";

test("the first tool's result and its error reach the model", async () => {
  await using server = await mistralServer([
    call("find_order", { id: "A-71" }),
    call("find_order", { id: "A-17" }),
    "Delivered.",
  ]);
  expect((await runExample("tutorial/ask.ts", { server })).stdout).toBe("Delivered.\n");
  expect(server.requests[2].raw).toMatch(/There is no order A-71.*Kettle/);
});

test("a second process continues the conversation, and asks before a refund", async () => {
  await using server = await mistralServer(["Sorry.", call("refund", { id: "A-17" }), "Done."]);
  const talk = { server, cwd: scratch() };
  await runExample("tutorial/talk.ts", { ...talk, args: ["Order A-17 leaks."] });
  const { stdout } = await runExample("tutorial/talk.ts", { ...talk, args: ["Refund it."], input: "Yes\n" });
  expect(stdout).toMatch(/^\nAllow refund of A-17\? .*Done\.\n$/s);
  expect(server.requests[2].raw).toMatch(/Order A-17 leaks.*Refund it.*Refunded A-17/);
});

test("the check passes without a model, and stores no session", async () => {
  await using server = await mistralServer([]);
  const cwd = scratch();
  await runExample("tutorial/check.ts", { server, cwd, env: { MISTRAL_API_KEY: "" } });
  expect([server.requests, readdirSync(cwd)]).toEqual([[], []]);
});

test("the deployed chat answers to its domain, and an approval outlasts a restart", async () => {
  await using model = await mistralServer([call("refund", { id: "A-17" }), "Done."]);
  const cwd = scratch();
  async function start(env) {
    const child = spawn(
      process.execPath,
      ["--import", import.meta.resolve("tsx"), resolve("examples/tutorial/server.ts")],
      {
        cwd,
        env: { MISTRAL_BASE_URL: model.url, CHAT_TOKEN: "a-long-secret-for-the-chat", ...env },
        stdio: ["ignore", "pipe", "inherit"],
      },
    );
    onTestFinished(() => void child.kill("SIGKILL"));
    const [link] = await once(createInterface(child.stdout), "line");
    return { child, link };
  }

  const first = await start({ PORT: "0" });
  const { origin: url, port, hash } = new URL(first.link);
  const connect = () => remoteAgent({ url, token: hash.replace("#token=", "") });
  await expect(connect().run("Refund A-17.", { id: "a" })).rejects.toMatchObject({ code: "callback_pending" });
  first.child.kill("SIGTERM");
  expect(await once(first.child, "exit")).toEqual([0, null]);

  const second = await start({ PORT: port, DOMAIN: "chat.example.com" });
  expect(second.link).toBe(`https://chat.example.com/${hash}`);
  // As a proxy passes on a browser's request.
  const headers = { host: "chat.example.com", origin: "https://chat.example.com" };
  const [page] = await once(get(url, { headers }), "response");
  expect([page.resume().statusCode, page.headers["content-type"]]).toEqual([200, expect.stringContaining("html")]);
  await using session = connect().session({ id: "a" });
  const { output } = await session.resumeToCompletion({ onApproval: () => "allow" });
  expect(output.value.response).toBe("Done.");
  expect(model.requests[1].raw).toContain("Refunded A-17.");
});
