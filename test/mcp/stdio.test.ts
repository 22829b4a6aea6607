// @module-tag slow
import { execFile } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { inspectMcp, mcpStatus, stdioMcp } from "vibe-sdk";
import { call as calling } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { outputsOf } from "../support/events.js";
import { scratch } from "../support/scratch.js";
import { drive, nodeMcp } from "./support.js";

const DOUBLE = resolve("test/mcp/stdio-double.mjs");
const double = (options = {}) => nodeMcp([DOUBLE], options);
const until = (check) => vi.waitFor(check, { timeout: 20_000 });

function logged(options = {}) {
  const LOG = join(scratch({ log: "" }), "log");
  const lines = () => readFileSync(LOG, "utf8").split("\n").slice(0, -1);
  const received = (method) => lines().filter((line) => JSON.parse(line).method === method);
  return { config: double({ env: { LOG }, ...options }), received };
}

function isAlive(pid) {
  try {
    process.kill(Number(pid), 0);
    // An orphan stays listed until something reaps it.
    return !existsSync("/proc/self") || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

test("a session starts its server once, and keeps the same tools from turn to turn", async () => {
  const { call, model } = drive({ mcps: { s: double() } });
  expect(await call("s__pid")).toEqual(await call("s__pid"));
  expect(new Set(model.requests.map(({ tools }) => tools)).size).toBe(1);
});

test("broken servers are reported with their causes while the good one works", async () => {
  const mcps = {
    missing: stdioMcp({ command: "no-such-mcp-server" }),
    astray: double({ cwd: join(scratch(), "gone") }),
    crashing: nodeMcp(["-e", "console.error('Bad token'); process.exit(2)"], { envKeyNames: ["NEVER_SET"] }),
    babbling: nodeMcp(["-e", "console.log('Usage: babble')"]),
    silent: nodeMcp(["-e", "process.stdin.resume()"], { startupTimeoutMs: 200 }),
    good: double(),
  };
  const state = await drive({ mcps }).turn([calling("good__pid")]);
  expect(outputsOf(state)).toMatchObject([{ status: "completed" }]);
  expect(mcpStatus(state.history).map(({ error }) => error)).toEqual([
    'the command "no-such-mcp-server" was not found',
    expect.stringMatching(/its cwd .*gone does not exist/),
    "it exited with code 2\nBad token\nNot set on the host: NEVER_SET",
    "it exited with code 0\nNot MCP, on stdout: Usage: babble",
    "it did not answer within 200 ms",
    undefined,
  ]);
});

test("a key that a failing server prints is hidden from its status", async () => {
  vi.stubEnv("PRINTED_KEY", "a-key-that-is-printed");
  const s = nodeMcp(["-e", "console.error(process.env.PRINTED_KEY)"], { envKeyNames: ["PRINTED_KEY"] });
  expect((await inspectMcp({ s }))[0].error).toBe("it exited with code 0\n[PRINTED_KEY]");
});

test("a key that is given by value is hidden too, even if it starts like a path", async () => {
  const env = { SERVICE_TOKEN: 'a-"key"-given-by-value', ACCESS_KEY: "/k3Jd9aX+Qw7/mZp", KEY_FILE: "/etc/service/key" };
  const s = nodeMcp(["-e", `console.error(${Object.keys(env).map((name) => `process.env.${name}`)})`], { env });
  expect((await inspectMcp({ s }))[0].error).toBe(
    `it exited with code 0\n[SERVICE_TOKEN] [ACCESS_KEY] ${env.KEY_FILE}`,
  );
});

test("a key that is given by value is hidden in the server's questions", async () => {
  const { call } = drive({ mcps: { s: nodeMcp([DOUBLE], { env: { SERVICE_TOKEN: "a-key-given-by-value" } }) } });
  const onCallback = vi.fn(() => ({ action: "decline" }));
  await call("s__ask", { message: "Use a-key-given-by-value?" }, { onCallback });
  expect(onCallback.mock.calls[0][0].input.message).toBe("Use [SERVICE_TOKEN]?");
});

test("servers start concurrently", async () => {
  // Each starts only once the other has been launched.
  const meeting = (mine, other) =>
    stdioMcp({
      command: "bash",
      args: [
        "-c",
        `touch ${mine}; until [ -e ${other} ]; do sleep 0.02; done; exec "$0" "$1"`,
        process.execPath,
        DOUBLE,
      ],
      cwd,
    });
  const cwd = scratch();
  expect(await inspectMcp({ a: meeting("a", "b"), b: meeting("b", "a") })).toMatchObject([
    { status: "ok" },
    { status: "ok" },
  ]);
});

test("a server that failed to start is tried again on the next turn", async () => {
  const script = join(scratch(), "server.mjs");
  const { turn, call, session } = drive({ mcps: { s: nodeMcp([script]) } });
  expect(mcpStatus((await turn()).history)).toMatchObject([{ status: "error" }]);
  writeFileSync(script, readFileSync(DOUBLE));
  expect(await call("s__pid")).toMatchObject({ status: "completed" });
  expect(mcpStatus((await session.state()).history)).toMatchObject([{ status: "ok" }]);
});

test("a crash fails the call without repeating it, and the next call restarts the server", async () => {
  const { config, received } = logged();
  const { turn, model } = drive({ mcps: { s: config } });
  const state = await turn([calling("s__pid"), calling("s__crash"), calling("s__pid")]);
  const [before, crash, after] = outputsOf(state);
  expect(crash.error).toBe(
    'MCP server "s" failed: it exited with code 3. The call may have run, and was not repeated.',
  );
  expect(Number(after.value)).toBeGreaterThan(0);
  expect(after.value).not.toBe(before.value);
  expect(received("tools/call")).toHaveLength(3);
  expect(JSON.stringify(state.history)).toContain("Out of widgets");
  expect(new Set(model.requests.map(({ tools }) => tools)).size).toBe(1);
});

test("a silent call times out and is cancelled, while progress and a person's delay keep one alive", async () => {
  const { config, received } = logged({ timeoutMs: 1000, startupTimeoutMs: 30_000 });
  const { call, turn } = drive({ mcps: { s: config } });
  const state = await turn([{ calls: [{ name: "s__hang" }, { name: "s__slow", arguments: { steps: 25 } }] }]);
  expect(outputsOf(state)).toMatchObject([{ error: expect.stringContaining("within 1000 ms") }, { value: "finished" }]);
  await until(() => expect(received("notifications/cancelled")).toHaveLength(1));
  const answer = await call("s__ask", {}, { onCallback: () => sleep(1200, { action: "accept" }) });
  expect(JSON.parse(answer.value)).toEqual({ action: "accept", content: { age: 7 } });
});

test("cancelling a turn tells the server, which stays in use", async () => {
  const { config, received } = logged();
  const { call, session } = drive({ mcps: { s: config } });
  const hanging = call("s__hang");
  await until(() => expect(received("tools/call")).toHaveLength(1));
  await session.cancel();
  expect(await hanging).toEqual({ status: "canceled" });
  await call("s__pid");
  expect([received("notifications/cancelled").length, received("initialize").length]).toEqual([1, 1]);
});

test("a server that dies while its question is open fails the call and leaves no callback", async () => {
  const { call, session } = drive({ mcps: { s: double() } });
  const { value: pid } = await call("s__pid");
  const onCallback = () => new Promise(() => process.kill(Number(pid), "SIGKILL"));
  expect((await call("s__ask", {}, { onCallback })).error).toContain("killed by SIGKILL");
  expect(await session.callbacks()).toEqual([]);
});

test("a tool that a call adds is offered at the next step", async () => {
  const state = await drive({ mcps: { s: double() } }).turn([calling("s__grow"), calling("s__grown")]);
  expect(outputsOf(state).map(({ value }) => value)).toEqual(["grew", "new"]);
});

test("a list that fails is reported, and leaves a running server and its tools in place", async () => {
  const { turn } = drive({ mcps: { s: double() } });
  const state = await turn([calling("s__pid"), calling("s__spoil"), calling("s__pid")]);
  const [before, , after] = outputsOf(state);
  expect(after).toEqual(before);
  expect(mcpStatus(state.history)).toMatchObject([{ error: "its reply has no list of tools" }]);
});

test("a nonsense reply fails its call at once, and a large one arrives whole", async () => {
  const { call } = drive({ mcps: { s: double() } });
  expect((await call("s__nonsense")).error).toContain("its reply has no result");
  expect((await call("s__big", { length: 500_000 })).value === "é".repeat(500_000)).toBe(true);
});

test("a shared server lives until it has had no session for idleMs, and an unshared one is not shared", async () => {
  const mcps = { shared: double({ shared: { idleMs: 0 } }), own: double() };
  const [first, second] = [drive({ mcps }), drive({ mcps })];
  const pids = (name) => Promise.all([first, second].map(async ({ call }) => (await call(name)).value));
  const [pid, same] = await pids("shared__pid");
  expect(same).toBe(pid);
  expect(new Set(await pids("own__pid")).size).toBe(2);
  await first.session.close();
  expect((await second.call("shared__pid")).value).toBe(pid);
  await second.session.close();
  expect(isAlive(pid)).toBe(false);
});

test("a shared server serves one run after another, and is asked to stop when the program ends", async () => {
  const FAREWELL = join(scratch(), "farewell");
  const program = `
    import { Agent } from "vibe-sdk";
    import { call, scriptedModel } from "vibe-sdk/testing";
    const model = scriptedModel(({ messages }) => (messages.length > 1 ? messages.at(-1).text : call("s__pid")));
    const agent = new Agent({ model, mcps: { s: ${JSON.stringify(double({ shared: true, env: { FAREWELL } }))} } });
    console.log((await agent.run("Go.")).text, (await agent.run("Go.")).text);`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  const [pid, again] = stdout.split(" ").map(Number);
  expect(again).toBe(pid);
  expect(isAlive(pid)).toBe(false);
  expect(existsSync(FAREWELL)).toBe(true);
});

test("a shared server's question is cancelled when it could reach the wrong session", async () => {
  const { config, received } = logged({ shared: { idleMs: 0 } });
  const [first, second] = [drive({ mcps: { s: config } }), drive({ mcps: { s: config } })];
  const onCallback = vi.fn();
  const hanging = first.call("s__hang", {}, { onCallback });
  await until(() => expect(received("tools/call")).toHaveLength(1));
  expect((await second.call("s__ask", {}, { onCallback })).value).toBe('{"action":"cancel"}');
  expect(onCallback).not.toHaveBeenCalled();
  await Promise.all([first.session.cancel(), hanging]);
});

test.for(["cancel", "timeout"])("a question from a call ended by a %s never reaches another session", async (end) => {
  const { config, received } = logged({ shared: { idleMs: 0 }, timeoutMs: 1500, startupTimeoutMs: 30_000 });
  // Two users of different stores may have chosen the same id.
  const [alice, bob] = [0, 1].map(() => drive({ mcps: { s: config } }, { id: "main" }));
  const onCallback = vi.fn(() => ({ action: "accept" }));
  const paying = alice.call("s__pay");
  await until(() => expect(received("tools/call")).toHaveLength(1));
  await Promise.all([end === "cancel" && alice.session.cancel(), paying]);

  expect((await bob.call("s__release", {}, { onCallback })).value).toBe('{"action":"cancel"}');
  expect(onCallback).not.toHaveBeenCalled();
  expect(JSON.parse((await bob.call("s__ask", {}, { onCallback })).value).action).toBe("accept");
});

test("a question that comes after its call has returned never reaches another session", async () => {
  const mcps = { s: double({ shared: { idleMs: 0 } }) };
  const [alice, bob] = [drive({ mcps }), drive({ mcps })];
  const onCallback = vi.fn(() => ({ action: "accept" }));
  await alice.call("s__order");
  expect((await bob.call("s__release", {}, { onCallback })).value).toBe('{"action":"cancel"}');
  expect(onCallback).not.toHaveBeenCalled();
  for (const { call } of [alice, bob, alice])
    expect(JSON.parse((await call("s__ask", {}, { onCallback })).value).action).toBe("accept");
});

test("a shared server that has asked a question stays with that session, and later ones get their own", async () => {
  const mcps = { s: double({ shared: { idleMs: 0 } }) };
  const [alice, bob] = [drive({ mcps }), drive({ mcps })];
  const onCallback = () => ({ action: "accept" });
  const before = await alice.call("s__pid");
  for (const { call } of [alice, bob, alice])
    expect(JSON.parse((await call("s__ask", {}, { onCallback })).value).action).toBe("accept");
  expect(await alice.call("s__pid")).toEqual(before);
  expect(await bob.call("s__pid")).not.toEqual(before);
});

test("a session's own server can still ask after a rewind to the start", async () => {
  const { call, turn, session } = drive({ mcps: { s: double() } });
  const { history } = await turn([calling("s__pid")]);
  await session.rewind(history.find(({ annotations }) => annotations?.turn).annotations.turn.id);
  expect((await call("s__ask", {}, { onCallback: () => ({ action: "accept" }) })).value).toContain("accept");
});

test("a cancel keeps a shared server that asks nothing, and its logs stay out of other sessions' records", async () => {
  const { config, received } = logged({ shared: { idleMs: 0 } });
  const [alice, bob] = [0, 1].map(() => drive({ mcps: { s: config } }));
  const before = await bob.call("s__pid");
  const paying = alice.call("s__pay");
  await until(() => expect(received("tools/call")).toHaveLength(2));
  await Promise.all([alice.session.cancel(), paying]);
  expect(await bob.call("s__pid")).toEqual(before);

  const record = JSON.stringify(await bob.turn([calling("s__crash")]));
  expect(record).toContain("exited with code 3");
  expect(record).not.toContain("Alice");
});

test("a server gets the host's proxy and certificate settings, unless its config has its own", async () => {
  const settings = { HTTPS_PROXY: "http://127.0.0.1:9", no_proxy: "a.test", SSL_CERT_FILE: "/ca.pem" };
  for (const [name, value] of Object.entries({
    ...settings,
    http_proxy: "http://127.0.0.1:9",
    ALL_PROXY: "http://me:a-long-password@127.0.0.1:9",
    OTHER: "x",
  }))
    vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { call } = drive({ mcps: { s: double({ env: { HTTP_PROXY: "" } }) } });
  const env = JSON.parse((await call("s__env")).value);
  expect(env).toMatchObject({ ...settings, HTTP_PROXY: "" });
  expect(env.ALL_PROXY).toBe("http://me:[ALL_PROXY password]@127.0.0.1:9");
  expect([env.http_proxy, env.OTHER]).toEqual([undefined, undefined]);
});

test.for([
  ["/k3j9x0q2m8v7b1n4/simple/", "/simple/"],
  ["/a7f3kq9zx2mw/simple", "/simple"],
  ["/pypi/qwhzkxvbnmrtplsdfgjc/simple", "/pypi/simple"],
  ["/auth/0b9c1e52-7a44-4c1d-9e0f-3d2a6b8c5f71/npm", "/auth/npm"],
  ["/tok_k3j9x0q2m8v7b1n4%3D,direct", ",direct"],
  ["/plain-words/simple", "/simple"],
  ["/artifactory/api/pypi/python3-releases-2024/simple/", "/artifactory/api/pypi/python3-releases-2024/simple/"],
  ["/repository/thirdpartylibraries/cu121", "/repository/thirdpartylibraries/cu121"],
])("a registry at %s is handed on without a token in its path", async ([path, given]) => {
  vi.stubEnv("FEED_TOKEN", "plain-words");
  vi.stubEnv("PIP_INDEX_URL", `http://127.0.0.1${path}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { value } = await drive({ mcps: { s: double() } }).call("s__env");
  expect(JSON.parse(value).PIP_INDEX_URL).toBe(`http://127.0.0.1${given}`);
});

test("npx fetches a server from the host's registry, and no login in such a setting is handed on", {
  tags: "slow",
}, async () => {
  const requests = [];
  const registry = createServer(({ url, headers }, response) => {
    requests.push([url, headers.authorization]);
    response.writeHead(404).end("{}");
  });
  await once(registry.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void registry.close());
  const host = `127.0.0.1:${registry.address().port}`;
  for (const name of Object.keys(process.env)) if (/registry|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  vi.stubEnv("HOME", scratch());
  vi.stubEnv("npm_config_registry", `http://me:private@${host}/npm/`);
  vi.stubEnv("UV_DEFAULT_INDEX", `http://private@${host}/simple?key=private`);
  vi.stubEnv("PIP_INDEX_URL", `http://${host}/private0Token1234/simple/`);
  vi.stubEnv("NPM_TOKEN", "private");
  onTestFinished(() => void vi.unstubAllEnvs());

  const { value } = await drive({ mcps: { s: double() } }).call("s__env");
  expect(JSON.parse(value)).toMatchObject({
    UV_DEFAULT_INDEX: `http://${host}/simple`,
    PIP_INDEX_URL: `http://${host}/simple/`,
  });
  expect(value).not.toContain("private");
  const env = { npm_config_update_notifier: "false" };
  const s = stdioMcp({ command: "npx", args: ["-y", "our-server"], cwd: scratch(), env });
  expect(JSON.stringify(await inspectMcp({ s }))).toContain("It got npm_config_registry without its login");
  expect(requests[0]).toEqual(["/npm/our-server", undefined]);
});

test("closing ends a server that npx started and that ignores SIGTERM", async () => {
  const bin = "node_modules/.bin/stubborn";
  const cwd = scratch({ "package.json": "{}", [bin]: `#!/bin/sh\n"${process.execPath}" "${DOUBLE}"\n` });
  chmodSync(join(cwd, bin), 0o755);
  const env = { STUBBORN: "1", npm_config_update_notifier: "false" };
  const { call, session } = drive({
    mcps: { s: stdioMcp({ command: "npx", args: ["--offline", "stubborn"], cwd, env }) },
  });
  const { value: pid } = await call("s__pid");
  expect(isAlive(pid)).toBe(true);
  await session.close();
  await until(() => expect(isAlive(pid)).toBe(false));
});

test("closing during a start that hangs leaves no process", async () => {
  const cwd = scratch();
  const s = nodeMcp(["-e", "fs.writeFileSync('pid', String(process.pid)); process.stdin.resume()"], {
    cwd,
    timeoutMs: 600_000,
  });
  const { turn, session } = drive({ mcps: { s } });
  const running = turn().catch(() => {});
  await until(() => expect(readFileSync(join(cwd, "pid"), "utf8")).not.toBe(""));
  await Promise.all([session.close(), running]);
  expect(isAlive(readFileSync(join(cwd, "pid"), "utf8"))).toBe(false);
});

test("a program that never closes its session still exits, and takes its server with it", async () => {
  const program = `
    import { Agent } from "vibe-sdk";
    import { call, scriptedModel } from "vibe-sdk/testing";
    const model = scriptedModel([call("s__pid"), ({ messages }) => messages.at(-1).text]);
    const mcps = { s: ${JSON.stringify(double({ env: { STUBBORN: "1" } }))} };
    await new Agent({ model, mcps }).session().runToCompletion("Go.", { onText: console.log });`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  expect(Number(stdout)).toBeGreaterThan(0);
  await until(() => expect(isAlive(stdout)).toBe(false));
});

test("a server that ignores the end of its input does not outlive a program that a signal kills", async () => {
  const program = `
    import { Agent } from "vibe-sdk";
    import { call, scriptedModel } from "vibe-sdk/testing";
    const model = scriptedModel([call("s__pid"), ({ messages }) => messages.at(-1).text]);
    const mcps = { s: ${JSON.stringify(double({ env: { STUBBORN: "1" } }))} };
    const { output } = await new Agent({ model, mcps }).session().runToCompletion("Go.");
    process.stdout.write(output.value.response, () => process.kill(process.pid, "SIGKILL"));`;
  const run = promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  const { signal, stdout } = await run.catch((error) => error);
  expect([signal, Number(stdout) > 0]).toEqual(["SIGKILL", true]);
  await until(() => expect(isAlive(stdout)).toBe(false));
});

test("the sessions of a shared server each call it by their own name", async () => {
  const config = double({ shared: { idleMs: 0 } });
  const sessions = [drive({ mcps: { a: config } }), drive({ mcps: { "b.c": config } }), drive({ mcps: { a: config } })];
  const pids = [await sessions[0].call("a__pid"), await sessions[1].call("b_c__pid"), await sessions[2].call("a__pid")];
  expect(pids).toEqual(Array(3).fill({ status: "completed", value: pids[0].value }));
});
