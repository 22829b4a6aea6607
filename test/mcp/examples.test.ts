// @module-tag slow
import { call, mistralServer } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { runExample } from "../support/examples.js";
import { json, mcpDouble, says, serve } from "../support/mcp-double.js";

const repeatResult = ({ body }) => `Result: ${body.messages.at(-1).content}`;
const tools = [{ name: "ask", inputSchema: { type: "object" } }];

async function outputOf(example, calls, options) {
  await using server = await mistralServer((request, index) => (index % 2 ? repeatResult(request) : calls[index / 2]));
  return (await runExample(example, { server, ...options })).stdout;
}

test("the REPL talks to its stdio server", async () => {
  const calls = [call("demo__add", { a: 2, b: 3 }), call("demo__whoami")];
  const options = { input: "Add 2 and 3\n\nWho am I?\n", env: { MY_SERVER_TOKEN: "token" } };
  expect(await outputOf("mcp-repl.ts", calls, options)).toMatch(/Result: 5\n.*Result: a member\n/s);
});

test("the HTTP example sends its token", async () => {
  const { url, requests } = await mcpDouble();
  expect(await outputOf("mcp-http.ts", [call("remote__act")], { args: [url], env: { MCP_TOKEN: "t" } })).toBe(
    "Result: acted\n",
  );
  expect(requests[0].headers.authorization).toBe("Bearer t");
});

test("the connector example calls through the API", async () => {
  const { origin } = await serve(({ method }) => json(method === "GET" ? tools : says("a test runner")));
  expect(await outputOf("connector.ts", [call("deepwiki__ask")], { args: [origin] })).toBe("Result: a test runner\n");
});

test("the direct connector example calls its service", async () => {
  const { origin } = await serve(({ body }) =>
    json({ result: body.method === "tools/list" ? { tools } : says("a test runner") }),
  );
  expect(await outputOf("connector-direct.ts", [call("wiki__ask")], { args: [origin] })).toBe(
    "Result: a test runner\n",
  );
});
