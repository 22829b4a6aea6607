import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { isolatedSandbox } from "vibe-sdk";
import { call } from "vibe-sdk/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { toolSession } from "../../support/sandbox";
import { scratch } from "../../support/scratch";
import { eventually, served } from "../../support/served";

async function listening(server = createServer((request, response) => response.end(`hello ${request.url}`))) {
  server.listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return server.address().port;
}

/** Every name leads to loopback, so no test can reach another machine. */
function sandboxed(network, options = {}, agent = {}) {
  const resolve = vi.fn(() => ["127.0.0.1"]);
  const sandbox = isolatedSandbox({ root: scratch(), network: { ...network, resolve }, ...options });
  const { use, model } = toolSession({ sandbox, ...agent });
  const asked = [];
  async function bash(command, answer = "deny", more = {}) {
    const onApproval = (request) => asked.push([request.tool, request.arguments]) && answer;
    const output = await use("bash", { command, ...more }, { onApproval });
    return output.error ?? output.value.stdout + output.value.stderr;
  }
  return { bash, asked, resolve, model };
}

test.each(["bubblewrap", "sandbox-runtime"])("with %s, listed hosts are reached unasked", async (engine) => {
  const port = await listening();
  const { bash, asked, model } = sandboxed({ allow: ["*.site.test", `127.0.0.1:${port}`] }, { engine });
  const command = `curl -s http://a.site.test:${port}/plain; curl -sp http://B.site.test:${port}/tunnel; curl -s 127.0.0.1:${port}`;
  expect(await bash(command)).toBe("hello /plainhello /tunnelhello /");
  expect(asked).toEqual([]);
  expect(JSON.stringify(model.requests[0])).toContain("*.site.test");
});

test.each(["bubblewrap", "sandbox-runtime"])("with %s, TLS passes through the tunnel untouched", async (engine) => {
  const root = scratch();
  const subject = "-subj /CN=site.test -addext subjectAltName=DNS:site.test";
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert ${subject}`;
  execFileSync("openssl", request.split(" "), { cwd: root, stdio: "ignore" });
  const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(root, name)));
  const port = await listening(createTlsServer({ key, cert }, (request, response) => request.pipe(response)));
  const { bash } = sandboxed({ allow: ["site.test", "other.test", `127.0.0.1:${port}`] }, { root, engine });
  const echo = `seq 500000 > sent; curl -sS --cacert cert --data-binary @sent https://site.test:${port} | cmp - sent`;
  expect(await bash(`${echo} && echo same`)).toBe("same\n");
  expect(await bash(`curl -sS --cacert cert https://other.test:${port}`)).toContain("(60)");
});

test("a new host asks before it is looked up, once a command, or once a session", async () => {
  const port = await listening();
  const { bash, asked, resolve } = sandboxed({ allow: [`127.0.0.1:${port}`] });
  const twice = `curl -sf http://new.test:${port} & curl -sfp http://new.test:${port}; wait`;
  expect(await bash(twice, "deny")).toBe(
    "[sandbox] new.test is not on the sandbox's list of hosts, and was not approved.\n",
  );
  expect(resolve).not.toHaveBeenCalled();
  for (const answer of ["allow", { decision: "allow", scope: "session" }, "deny"]) {
    expect(await bash(twice, answer)).toBe("hello /hello /");
  }
  expect(asked).toEqual(Array(3).fill(["network_access", { host: "new.test" }]));
});

test("a private address is closed unless listed, however it is reached", async () => {
  const [port, listed] = [await listening(), await listening()];
  const { bash } = sandboxed({ allow: ["site.test", `127.0.0.1:${listed}`] });
  for (const host of ["site.test", "approved.test", "localhost", "127.0.0.1", "2130706433", "[::ffff:127.0.0.1]"]) {
    for (const flags of ["-sf", "-sfp"]) {
      expect(await bash(`curl ${flags} --noproxy '' 'http://${host}:${port}'`, "allow")).toMatch(
        /^\[sandbox\].*private/,
      );
    }
  }
  expect(await bash(`curl -s --noproxy '*' 127.0.0.1:${port}`)).toBe("");
});

test("rules answer for the user, and a command may end while its question is open", async () => {
  const port = await listening();
  const permissions = [{ tool: "network_access", arguments: { host: "ruled.test" }, decision: "allow" }];
  const { bash } = sandboxed({ allow: [`127.0.0.1:${port}`] }, {}, { permissions });
  expect(await bash(`curl -s ruled.test:${port}`)).toBe("hello /");
  expect(await bash(`curl -s -m 1 other.test:${port}; echo gave up`, new Promise(() => {}))).toBe("gave up\n");
  expect(await bash(`curl -s other.test:${port}`, "allow")).toContain("hello /");
});

test("over HTTP, the command waits for whoever answers its question", async () => {
  const port = await listening();
  const network = { allow: [`127.0.0.1:${port}`], resolve: () => ["127.0.0.1"] };
  const script = [call("bash", { command: `curl -s new.test:${port}` }), "Done."];
  const { remote, model } = await served(script, { sandbox: isolatedSandbox({ root: scratch(), network }) });
  const session = remote.session();
  await session.send("Go.");
  await eventually(() => session.callbacks()).toMatchObject([{ input: { tool: "network_access" } }]);
  await session.answer((await session.callbacks())[0].id, "allow");
  await eventually(() => JSON.stringify(model.requests.at(-1).messages.at(-1))).toContain("hello /");
});

test("an address in place of a host is refused by name", async () => {
  await expect(sandboxed({ allow: ["https://site.test/"] }).bash("true")).rejects.toThrow(/no scheme or path/);
});

test("one command runs outside once it is approved, whatever allows bash", async () => {
  const permissions = [
    { tool: "bash", arguments: { command: "mkdir *" }, decision: "deny" },
    { tool: "bash", decision: "allow" },
  ];
  const { bash, asked } = sandboxed({}, { askToRunOutside: true }, { permissions });
  const [file, outside] = [join(scratch(), "made"), { outside_sandbox: true }];
  await bash(`touch ${file}`, "deny", outside);
  await bash(`touch ${file}`, "allow");
  await bash(`mkdir ${file}`, "allow", outside);
  expect(existsSync(file)).toBe(false);
  await bash(`touch ${file}`, "allow", outside);
  expect(existsSync(file)).toBe(true);
  expect(asked).toEqual(Array(2).fill(["outside_sandbox", { command: `touch ${file}` }]));
});
