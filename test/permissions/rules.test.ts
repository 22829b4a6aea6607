import fc from "fast-check";
import { Agent, Harness, hostSandbox, tool } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { toolTexts } from "../support/events";
import { propertyRuns } from "../support/property";
import { attempt, project, SECRET } from "./project";

const named = (name, permission = undefined) =>
  tool({ name, description: name, inputSchema: { type: "object" }, permission, execute: () => "ran" });

/** The decisions on calls of one tool, which asks by default. */
async function decide(permissions, argumentLists, options = {}) {
  const calls = argumentLists.map((args) => ({ name: "send", arguments: args }));
  const results = await attempt(calls, { tools: [named("send", "ask")], permissions, ...options });
  return results.map(({ decision }) => decision);
}

const send = (args, decision) => ({ tool: "send", arguments: args, decision });

test("the first rule that matches decides, and with none the tool does", async () => {
  const tools = [
    named("github__read"),
    named("github__merge"),
    named("deploy", "ask"),
    named("wipe", "deny"),
    named("x"),
  ];
  const permissions = [
    { tool: ["github__read", "nothing"], decision: "allow" },
    { tool: "github__*", decision: "ask" },
  ];
  const results = await attempt(
    tools.map(({ name }) => ({ name })),
    { tools, permissions },
  );
  expect(results.map(({ decision }) => decision)).toEqual(["allow", "ask", "ask", "deny", "allow"]);
});

test("the model reads the reason for a denial", async () => {
  const model = scriptedModel([call("send"), "Understood."]);
  const permissions = [{ tool: "send", decision: "deny", reason: "Draft it instead." }];
  await new Agent({ model, tools: [named("send")], permissions }).run("Go.");
  expect(toolTexts(model.requests[1])[0]).toContain("Permission denied: Draft it instead.");
});

test("every named argument must match one of its patterns", async () => {
  const rules = [send({ to: ["*@example.com", /^ops$/g], urgent: false }, "allow")];
  const calls = [
    ...["a@example.com", "ops", "ops", "a@example.com.evil"].map((to) => ({ to, urgent: false })),
    ...[{ to: "ops", urgent: "false" }, { to: "ops" }, { to: { name: "ops" }, urgent: false }],
  ];
  expect(await decide(rules, calls)).toEqual(["allow", "allow", "allow", "ask", "ask", "ask", "ask"]);
});

test("a list is allowed if all of it matches, and denied if any does", async () => {
  const calls = [["a@in", "b@in"], ["a@in", "b@out"], ["a@in", "boss@in"], []].map((to) => ({ to }));
  const rules = [send({ to: "boss@*" }, "deny"), send({ to: "*@in" }, "allow")];
  expect(await decide(rules, calls)).toEqual(["allow", "ask", "deny", "ask"]);
});

test.each([
  ["src/**", "src/deep/a.ts", true, true],
  ["src", "src/a.ts", true, true],
  ["src/*.ts", "src/deep/a.ts", false, false],
  ["src/**/a.ts", "src/a.ts", true, true],
  ["src/**", "srcs/a.ts", false, false],
  ["src/**", "src/../a.ts", false, false],
  ["./a.md", "docs/a.md", false, false],
  ["*.md", "docs/a.md", true, true],
  ["*.md", "A.MD", false, true],
  ["*.md", "/elsewhere/a.md", false, true],
  ["**", "../a.md", false, true],
  ["**", ".git/config", false, true],
  [".github/**", ".github/ci.yml", true, true],
  ["/data/**", "/data/a", true, true],
  ["~/notes", `${process.env.HOME}/notes/a`, true, true],
])("the pattern %s and the path %s: allows %s, denies %s", async (pattern, path, allows, denies) => {
  expect(await decide([send({ path: pattern }, "allow")], [{ path }])).toEqual([allows ? "allow" : "ask"]);
  expect(await decide([send({ path: pattern }, "deny")], [{ path }])).toEqual([denies ? "deny" : "ask"]);
});

test("a text pattern matches what its regular expression does", async () => {
  const text = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
  await fc.assert(
    fc.asyncProperty(text("ab*"), fc.array(text("ab\n"), { minLength: 1 }), async (pattern, values) => {
      const expression = new RegExp(`^${pattern.replaceAll("*", ".*")}$`, "s");
      const got = await decide(
        [send({ to: pattern }, "allow")],
        values.map((to) => ({ to })),
      );
      expect(got).toEqual(values.map((value) => (expression.test(value) ? "allow" : "ask")));
    }),
    propertyRuns(),
  );
});

test("a rule on a path holds for every way to read it", async () => {
  const { root } = project();
  const reads = ["README.md", "./src/../README.md", `${root}/README.md`].map((path) => ({
    name: "read_file",
    arguments: { path },
  }));
  const searches = ["README.md", "."].map((path) => ({ name: "grep", arguments: { pattern: "TODO|KEY", path } }));
  const asFunction = ({ tool, arguments: { path }, assessment }) =>
    tool === "read_file" && (assessment.parts?.[0].arguments.path ?? path) === "README.md" ? "deny" : undefined;
  const asRule = (path) => [{ tool: "read_file", arguments: { path }, decision: "deny" }];
  for (const permissions of [asRule("*.md"), asRule(`${root}/README.md`), asFunction]) {
    const results = await attempt([...reads, ...searches], { sandbox: hostSandbox({ root }), permissions });
    expect(results.map(({ decision }) => decision)).toEqual(["deny", "deny", "deny", "deny", "allow"]);
    const found = JSON.stringify(results.at(-1).output);
    expect(found).toContain("src/a.ts");
    expect(found).not.toMatch(new RegExp(`TODO: write|${SECRET}`));
  }
});

test("a function decides, or leaves the call to what follows", async () => {
  const policy = async ({ arguments: { size } }) => (size > 9 ? { decision: "deny", reason: "Too big." } : undefined);
  const calls = [{ size: 10 }, { size: 1 }, { size: 2 }];
  expect(await decide([policy, send({ size: 1 }, "allow")], calls)).toEqual(["deny", "allow", "ask"]);
});

test.each([[() => true], [() => null], [() => "yes"], [() => ({})], [() => Promise.reject(new Error("down"))]])(
  "a function that gives no decision lets nothing run (%#)",
  async (permissions) => {
    const model = scriptedModel([call("send"), "Done."]);
    await new Agent({ model, tools: [named("send")], permissions }).run("Go.");
    expect(toolTexts(model.requests[1])[0]).toMatch(/fail/i);
  },
);

test("a call gets the stricter of its agent's verdict and its harness's", async () => {
  const order = ["allow", "ask", "deny"];
  const rules = (decision) => (decision ? [{ tool: "send", decision }] : []);
  for (const shared of [undefined, ...order]) {
    for (const own of [undefined, ...order]) {
      const harness = new Harness({ permissions: rules(shared) });
      const expected = order[Math.max(order.indexOf(shared), order.indexOf(own))] ?? "ask";
      expect(await decide(rules(own), [{}], { harness }), `${shared} and ${own}`).toEqual([expected]);
    }
  }
});

test("a subagent's call gets the strictest of its parent's verdict and its own", async () => {
  const order = ["allow", "ask", "deny"];
  for (const above of [undefined, ...order]) {
    for (const below of order) {
      const model = scriptedModel([call("send"), "Done."]);
      const rules = (decision) => (decision ? [{ tool: "send", decision }] : []);
      const child = new Agent({
        name: "child",
        description: "Helps.",
        model,
        tools: [named("send", "ask")],
        permissions: rules(below),
      });
      await attempt([{ name: "child", arguments: { task: "Send." } }], {
        subagents: [child],
        permissions: rules(above),
      });
      const expected = Math.max(order.indexOf(above ?? "ask"), order.indexOf(below));
      expect(toolTexts(model.requests[1])[0]).toMatch([/^ran$/, /asked/, /denied\.$/][expected]);
    }
  }
});

test.each([
  ["allow", /must be a function, or a list/],
  [{ bash: "deny" }, /must be a function, or a list/],
  [["bash"], /permissions\[0\] must be a function, or a rule/],
  [[{ decision: "deny" }], /needs the option tool/],
  [[{ tool: "bash(rm:*)", decision: "deny" }], /needs tool to be a name/],
  [[send({ path: "*.{pem,key}" }, "deny")], /Give a list of patterns/],
  [[{ tool: "bash", decision: "never" }], /needs decision to be "allow"/],
  [[{ tool: "bash", args: { command: "ls" }, decision: "allow" }], /no option "args"/],
  [[{ tool: "bash", arguments: "ls", decision: "allow" }], /patterns by name/],
  [[{ tool: "bash", arguments: /ls/, decision: "allow" }], /patterns by name/],
  [[{ tool: "bash", arguments: { command: undefined }, decision: "allow" }], /patterns by name/],
  [[{ tool: "*", decision: "allow" }, send({ to: "x" }, "deny")], /Move it before permissions\[0\]/],
])("refuses the permissions %j", (permissions, message) => {
  const make = () => new Agent({ model: scriptedModel([]), permissions });
  expect(make).toThrow(message);
  expect(make).toThrow(expect.objectContaining({ code: "invalid_config" }));
});
