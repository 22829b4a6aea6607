// @module-tag slow
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { remoteAgent } from "vibe-sdk/client";
import { call, mistralServer } from "vibe-sdk/testing";
import { expect, onTestFinished, test } from "vitest";
import { fold } from "../support/events.js";
import { runExample } from "../support/examples.js";
import { scratch } from "../support/scratch.js";

const AGENT_MODULE = `import { Agent, fileStore } from "${pathToFileURL(resolve("dist/index.js"))}";
export default new Agent({ name: "mine", model: "mistral-large-4", store: fileStore("sessions") });`;

function start(args, cwd, env = {}) {
  const child = spawn(process.execPath, [resolve("dist/cli/vibe.js"), "serve", ...args], {
    cwd,
    env: { PATH: process.env.PATH, HOME: cwd, VIBE_HOME: join(cwd, ".home"), MISTRAL_API_KEY: "test-key", ...env },
  });
  const exited = once(child, "close");
  onTestFinished(() => child.kill("SIGKILL") && exited);
  const listening = once(child.stdout, "data").then(([line]) => {
    const [, url, token = env.VIBE_SERVER_TOKEN] = /(http:\S+?)\/(?:#token=(\w+))?\s/.exec(line);
    return { url, token, line: String(line), remote: remoteAgent({ url, token }) };
  });
  return { child, exited, listening };
}

test("vibe serve runs the coding agent with its page, and drains on SIGTERM", async () => {
  await using model = await mistralServer([call("read_file", { path: "a.txt" }), "Read."]);
  const { child, exited, listening } = start(["--port", "0"], scratch({ "a.txt": "Alpha" }), {
    MISTRAL_BASE_URL: model.url,
  });
  const server = await listening;
  expect((await server.remote.run("Read a.txt")).text).toBe("Read.");
  expect(model.requests[1].raw).toContain("Alpha");
  const page = await fetch(server.url);
  expect(page.headers.get("content-security-policy")).toContain("default-src 'none'");
  expect(await page.text()).toContain('<script type="module">');
  child.kill("SIGTERM");
  expect(await exited).toEqual([0, null]);
});

test("it warns that an untrusted folder's configuration is ignored", async () => {
  const { child, listening } = start(["--port", "0"], scratch({ "AGENTS.md": "Be brief." }));
  await listening;
  child.kill("SIGTERM");
  expect(await text(child.stderr)).toContain("is not trusted; its configuration (AGENTS.md) is ignored");
});

test("each folder has its own sessions", async () => {
  const env = { VIBE_HOME: scratch() };
  const [here, there] = await Promise.all(
    [1, 2].map(async () => (await start(["--port", "0"], scratch(), env).listening).remote),
  );
  await here.session().state();
  expect([(await here.sessions()).length, await there.sessions()]).toEqual([1, []]);
});

test("its token is neither printed nor passed on to the agent's commands", async () => {
  await using model = await mistralServer([call("bash", { command: "echo token=$VIBE_SERVER_TOKEN." }), "Done."]);
  const env = { MISTRAL_BASE_URL: model.url, VIBE_SERVER_TOKEN: "swordfish" };
  const server = await start(["--port", "0"], scratch(), env).listening;
  await server.remote.run("Go", { onApproval: () => "allow" });
  expect(model.requests[1].raw).toContain("token=.");
  expect(server.line).not.toContain("swordfish");
});

test("a server killed in mid-reply is replaced, and the client gets each word once", async () => {
  const reply = Array.from({ length: 100 }, (_, n) => `word${n} `);
  await using model = await mistralServer([{ text: reply.slice(0, 50), fault: "stall" }, { text: reply }]);
  const [cwd, env] = [scratch({ "agent.mjs": AGENT_MODULE }), { MISTRAL_BASE_URL: model.url, VIBE_SERVER_TOKEN: "t" }];
  const first = start(["agent.mjs", "--port", "0"], cwd, env);
  const server = await first.listening;
  first.exited.then(
    ([, signal]) =>
      signal && heard.includes("word49") && start(["agent.mjs", "--port", new URL(server.url).port], cwd, env),
  );

  let heard = "";
  const onText = (delta) => {
    heard += delta;
    if (heard.includes("word49")) first.child.kill("SIGKILL");
  };
  const session = server.remote.session();
  const { folded, result } = await fold(session.run("Go", { onText }));
  expect([heard, result.output.status]).toEqual([reply.join(""), "completed"]);
  expect(folded.history).toEqual((await session.state()).history);
});

test.each([
  [["missing.mjs"], /no module/],
  [["agent.mjs", "--model", "x"], /--model sets up the coding agent/],
  [["--port", "http"], /0 to 65535/],
])("vibe serve %j says what is wrong", async (args, message) => {
  const { child, exited } = start(args, scratch({ "agent.mjs": AGENT_MODULE }));
  expect([await text(child.stderr), (await exited)[0]]).toEqual([expect.stringMatching(message), 1]);
});

test("examples/http.ts", async () => {
  await using server = await mistralServer([call("get_time_zone"), call("book_room", { time: "15:00" }), "Booked."]);
  const { stdout } = await runExample("http.ts", { server, env: { TZ: "Europe/Paris" } });
  expect(stdout).toMatch(/Allowing book_room.*Booked\./s);
  expect(server.requests[1].raw).toContain("Europe/Paris");
});

test("examples/http-subagent.ts", async () => {
  await using server = await mistralServer([
    call("pricing", { task: "Price 3 seats" }),
    '{"totalUsd":36}',
    "It is $36.",
  ]);
  expect((await runExample("http-subagent.ts", { server })).stdout).toContain("It is $36.");
  expect(server.requests[2].body.messages.at(-1).content).toContain("36");
});
