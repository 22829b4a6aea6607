import { execFile } from "node:child_process";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { fileStore, httpMcp, inspectMcp, mcpStatus } from "vibe-sdk";
import { call as calling } from "vibe-sdk/testing";
import { afterEach, expect, test, vi } from "vitest";
import { outputsOf } from "../support/events.js";
import { json, says, serve } from "../support/mcp-double.js";
import { issuerMetadata, protectedServer } from "../support/oauth-double.js";
import { scratch } from "../support/scratch.js";
import { drive } from "./support.js";

afterEach(() => vi.unstubAllEnvs());

const visit = async (url) => (await fetch(url)).text();
const browser = { onCallback: async ({ input }) => (await visit(input.url)).includes("signed in") };
const redirectFrom = async (url) => (await fetch(url, { redirect: "manual" })).headers.get("location");
const parallel = { calls: [1, 2, 3].map((n) => ({ name: "s__act", arguments: { n } })) };

test("a sign-in is a callback that unlocks the tools, for that session alone, and leaves no secret in the record", async () => {
  const { url, secrets, issuer } = await protectedServer();
  const mcps = { s: httpMcp({ url, scopedHeaders: { "x-tenant": "acme" }, oauth: {} }) };
  const { turn, offered, session } = drive({ mcps });
  expect(mcpStatus((await turn()).history)).toMatchObject([{ status: "sign_in" }]);
  expect([offered(), issuer.requests]).toEqual([["s__sign_in"], []]);

  const state = await turn([calling("s__sign_in"), calling("s__act")], browser);
  expect(outputsOf(state).map(({ value }) => value)).toEqual(["Signed in.", "acted"]);
  expect(offered()).toEqual(["s__act"]);
  expect(secrets).toHaveLength(3);
  for (const secret of secrets) expect(JSON.stringify(state)).not.toContain(secret);
  expect(issuer.requests.filter(({ headers }) => headers["x-tenant"])).toEqual([]);
  const sameId = drive({ mcps }, { id: session.id });
  expect(mcpStatus((await sameId.turn()).history)).toMatchObject([{ status: "sign_in" }]);
});

test("a shared server takes a person's sign-in only into a token directory", async () => {
  const { url } = await protectedServer();
  const shared = { idleMs: 0 };
  const { turn, offered } = drive({ mcps: { s: httpMcp({ url, shared }) } });
  expect(mcpStatus((await turn()).history)[0].error).toMatch(/every session would then use.*tokenDirectory/);
  expect(offered()).toEqual([]);

  const mcps = { s: httpMcp({ url, shared, oauth: { tokenDirectory: scratch() } }) };
  await drive({ mcps }).call("s__sign_in", {}, browser);
  expect((await drive({ mcps }).call("s__act")).value).toBe("acted");
});

test("calls that meet an expired token share one refresh, and a revoked grant one sign-in", async () => {
  const { url, access, refresh, run, issuer } = await protectedServer();
  const { call, turn } = drive({ mcps: { s: httpMcp({ url }) } });
  const tokenRequests = () => issuer.requests.filter(({ url }) => url.pathname === "/token").length;
  await call("s__sign_in", {}, browser);
  access.clear();
  await turn([parallel]);
  expect([run.mock.calls.length, tokenRequests()]).toEqual([3, 2]);

  access.clear();
  refresh.clear();
  const pages = [];
  const onCallback = async ({ input }) => pages.push(input.url) < 3 || Boolean(await visit(input.url));
  await turn([parallel], { onCallback });
  expect([run.mock.calls.length, new Set(pages).size]).toEqual([6, 1]);
});

test("a parked sign-in goes on after its session is closed and reopened", async () => {
  const { url } = await protectedServer();
  const options = { mcps: { s: httpMcp({ url }) }, store: fileStore(scratch()) };
  const first = drive(options);
  const { code, callbacks } = await first.call("s__sign_in").catch((error) => error);
  expect([code, callbacks[0].name]).toEqual(["callback_pending", "mcp_sign_in"]);
  await first.session.close();
  await visit(callbacks[0].input.url);

  const { session, steps } = drive(options, { id: first.session.id });
  steps.push(calling("s__act"));
  await session.answer(callbacks[0].id, true);
  expect(outputsOf(await session.resumeToCompletion()).map(({ value }) => value)).toEqual(["Signed in.", "acted"]);
});

test("a parked sign-in goes on in its own session, which then drops the sign-in tool", async () => {
  const { url } = await protectedServer();
  const { call, session, offered } = drive({ mcps: { s: httpMcp({ url }) } });
  const { callbacks } = await call("s__sign_in").catch((error) => error);
  await visit(callbacks[0].input.url);
  expect(outputsOf(await session.resumeToCompletion())).toMatchObject([{ value: "Signed in." }]);
  expect(offered()).toEqual(["s__act"]);
});

test("two sessions sign in at once through one fixed redirect address", async () => {
  const { url } = await protectedServer();
  let redirectUrl;
  const onCallback = ({ input }) => {
    redirectUrl = new URL(input.url).searchParams.get("redirect_uri");
    return undefined;
  };
  const first = drive({ mcps: { s: httpMcp({ url }) } });
  const { callbacks } = await first.call("s__sign_in", {}, { onCallback }).catch((error) => error);
  const second = drive({ mcps: { s: httpMcp({ url, oauth: { redirectUrl } }) } });
  expect((await second.call("s__sign_in", {}, browser)).value).toBe("Signed in.");
  expect(await visit(callbacks[0].input.url)).toContain("signed in");
});

test("a token that the server quotes is hidden", async () => {
  const { url, access, run } = await protectedServer();
  const { call } = drive({ mcps: { s: httpMcp({ url }) } });
  await call("s__sign_in", {}, browser);
  const quote = `You sent ${[...access]}`;
  run.mockReturnValueOnce(says(quote)).mockReturnValueOnce(new Response(quote, { status: 500 }));
  expect((await call("s__act")).value).toBe("You sent [access token]");
  expect((await call("s__act")).error).toContain("You sent [access token]");
});

test("with a token directory, another process finishes a parked sign-in from the redirect's address", {
  tags: "slow",
}, async () => {
  const { url } = await protectedServer();
  const [sessions, tokenDirectory] = [scratch(), join(scratch(), "tokens")];
  const mcps = { s: httpMcp({ url, oauth: { tokenDirectory } }) };
  const program = `
    import { Agent, fileStore } from "vibe-sdk";
    import { call, scriptedModel } from "vibe-sdk/testing";
    const agent = new Agent({ model: scriptedModel([call("s__sign_in")]), mcps: ${JSON.stringify(mcps)}, store: fileStore(process.argv[1]) });
    await agent.run("Go.").catch(({ sessionId, callbacks }) => console.log(JSON.stringify([sessionId, callbacks[0]])));`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program, sessions]);
  const [id, callback] = JSON.parse(stdout);

  const { session } = drive({ mcps, store: fileStore(sessions) }, { id });
  await session.answer(callback.id, await redirectFrom(callback.input.url));
  expect(outputsOf(await session.resumeToCompletion())).toMatchObject([{ value: "Signed in." }]);
  expect(await inspectMcp(mcps)).toMatchObject([{ status: "ok" }]);

  const files = readdirSync(tokenDirectory).map((name) => join(tokenDirectory, name));
  expect(files.map((file) => statSync(file).mode & 0o777)).toEqual([0o600]);
  writeFileSync(files[0], "{ damaged");
  expect(await inspectMcp(mcps)).toMatchObject([{ status: "sign_in" }]);
});

test("processes that share a token directory and meet an expired token share one refresh", {
  tags: "slow",
}, async () => {
  let delayMs = 0;
  const { url, access, issuer } = await protectedServer({}, () => sleep(delayMs));
  const mcps = { s: httpMcp({ url, oauth: { tokenDirectory: scratch() } }) };
  await drive({ mcps }).call("s__sign_in", {}, browser);
  access.clear();
  delayMs = 1000;
  const program = `
    import { inspectMcp } from "vibe-sdk";
    console.log((await inspectMcp(${JSON.stringify(mcps)}))[0].status);`;
  const inspect = () => promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  expect(await Promise.all([inspect(), inspect()])).toMatchObject([{ stdout: "ok\n" }, { stdout: "ok\n" }]);
  expect(issuer.requests.filter(({ raw }) => raw.includes("grant_type=refresh_token"))).toHaveLength(1);
});

test.for([
  ["is declined", () => false, "the user declined"],
  [
    "comes back with another state",
    async (page) => (await redirectFrom(page)).replace("state=", "state=x"),
    "not from this sign-in",
  ],
  [
    "is refused",
    async (page) => visit((await redirectFrom(page)).replace("code=", "error=access_denied&x=")),
    "access_denied",
  ],
])("a sign-in that %s fails its call, and can be tried again", async ([, answer, cause]) => {
  const { url } = await protectedServer();
  const { call } = drive({ mcps: { s: httpMcp({ url }) } });
  expect((await call("s__sign_in", {}, { onCallback: ({ input }) => answer(input.url) })).error).toContain(cause);
  expect((await call("s__sign_in", {}, browser)).value).toBe("Signed in.");
});

test("a sign-in page that is not a web address is never handed to the host", async () => {
  const { url } = await protectedServer({ authorization_endpoint: "file:///page.html" });
  const { call } = drive({ mcps: { s: httpMcp({ url }) } });
  expect((await call("s__sign_in")).error).toContain("not an https address");
});

test("a client secret goes only to its own issuer", async () => {
  vi.stubEnv("CLIENT_SECRET", "the-client-secret");
  const [own, other] = [await protectedServer(), await protectedServer()];
  const oauth = {
    grant: "client_credentials",
    clientId: "c",
    clientSecretEnvVar: "CLIENT_SECRET",
    issuer: own.issuer.origin,
  };
  const statuses = await inspectMcp({
    own: httpMcp({ url: own.url, oauth }),
    other: httpMcp({ url: other.url, oauth }),
  });
  expect(statuses.map(({ status }) => status)).toEqual(["ok", "error"]);
  expect(other.issuer.requests.filter(({ method }) => method === "POST")).toEqual([]);
});

test("with both, a token from a sign-in replaces a refused scoped header, which only the server sees", async () => {
  const { url, issuer } = await protectedServer();
  const { call } = drive({
    mcps: { s: httpMcp({ url, scopedHeaders: { Authorization: "Bearer stale" }, oauth: {} }) },
  });
  await call("s__sign_in", {}, browser);
  expect(await call("s__act")).toMatchObject({ value: "acted" });
  expect(JSON.stringify(issuer.requests)).not.toContain("stale");
});

test.each([
  [(origin) => `${origin}/tenant`, 1],
  [(origin) => `${origin}0/tenant`, 0],
  [(origin) => origin.replace("127.0.0.1", "localhost"), 0],
])(
  "a server that names no authorization server may claim only an issuer of its own origin (%#)",
  async (claim, pages) => {
    const { origin } = await serve(({ url: { origin, pathname } }) => {
      if (pathname !== "/.well-known/oauth-authorization-server")
        return new Response(null, { status: pathname === "/mcp" ? 401 : 404 });
      return json({ ...issuerMetadata(origin), issuer: claim(origin) });
    });
    const onCallback = vi.fn(() => false);
    const { call } = drive({ mcps: { s: httpMcp({ url: `${origin}/mcp`, oauth: { clientId: "c" } }) } });
    await call("s__sign_in", {}, { onCallback });
    expect(onCallback).toHaveBeenCalledTimes(pages);
  },
);

test("a sign-in outlasts its session's reopening, also if a hook screened the first prompt", async () => {
  const { url } = await protectedServer();
  const options = { mcps: { s: httpMcp({ url }) }, store: fileStore(scratch()), hooks: { beforeTurn() {} } };
  const first = drive(options);
  await first.call("s__sign_in", {}, browser);
  await first.session.close();
  expect(await drive(options, { id: first.session.id }).call("s__act")).toMatchObject({ value: "acted" });
});

test.for([
  ["runs", "s__act", {}, redirectFrom, "acted", ["s__act"]],
  ["runs in its program", "run_typescript", { code: "await tools.s__act()" }, redirectFrom, "acted", ["s__act"]],
  ["is declined", "s__act", {}, () => false, "the user declined", ["s__sign_in"]],
])(
  "a call that parked for a sign-in %s in a reopened session, to which the server lists no tools",
  async ([, name, args, answer, outcome, tools]) => {
    const { url, access, refresh } = await protectedServer();
    const options = { mcps: { s: httpMcp({ url }) }, store: fileStore(scratch()), programmaticTools: true };
    const first = drive(options);
    await first.call("s__sign_in", {}, browser);
    access.clear();
    refresh.clear();
    const { callbacks } = await first.call(name, args).catch((error) => error);
    await first.session.close();

    const { session, offered } = drive(options, { id: first.session.id });
    await session.answer(callbacks[0].id, await answer(callbacks[0].input.url));
    const { value, error } = outputsOf(await session.resumeToCompletion()).at(-1);
    expect(value ?? error).toContain(outcome);
    expect(offered()).toEqual([...tools, "run_typescript"]);
  },
);

test.for([
  ["temporarily_unavailable", 503],
  ["too_many_requests", 429],
])("a refresh that meets %s keeps the sign-in", async ([error, status]) => {
  let refusal;
  const { url, access } = await protectedServer({}, () => refusal);
  const { call } = drive({ mcps: { s: httpMcp({ url }) } });
  await call("s__sign_in", {}, browser);
  access.clear();
  refusal = json({ error }, status);
  expect((await call("s__act")).error).toContain("authorization failed");
  refusal = undefined;
  expect((await call("s__act")).value).toBe("acted");
});
