import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { Agent, askUserQuestion, clientTool, fileStore, hostSandbox, ToolResult } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { toolTexts } from "../../support/events.js";
import { scratch } from "../../support/scratch.js";
import { eventually, served } from "../../support/served.js";
import { anyTool } from "../../support/tools.js";
import { BROWSERS, photograph, useBrowser } from "./browser.js";

const CART = `export function total(items) {
  const cents = items.reduce((sum, item) => sum + item.cents, 0);
  return cents / 100;
}
`;

describe.each(Object.keys(BROWSERS))("in %s", (name) => {
  const visit = useBrowser(name);

  test("a coding session: nested calls, a diff to approve, a question and the timeline", async () => {
    const root = scratch({ "src/cart.js": CART, "src/checkout.js": "total(cart);\n" });
    const priced = (steps) =>
      scriptedModel(
        steps.map((step, index) => ({
          delayMs: 12,
          usage: { input: 2100 + 640 * index, output: 60 + 35 * index },
          ...step,
        })),
        { price: { input: 2, output: 6 } },
      );
    const sandbox = hostSandbox({ root });
    const explore = new Agent({
      name: "explore",
      description: "Reads code.",
      sandbox,
      model: priced([
        call("grep", { pattern: "total\\(" }),
        { text: "`total` is in **src/cart.js**, and only checkout calls it." },
      ]),
    });
    const code = 'for (const path of ["src/cart.js", "src/checkout.js"]) await tools.read_file({ path });';
    const edit = {
      file_path: "src/cart.js",
      content: [{ old_str: "item.cents, 0", new_str: "item.cents * item.quantity, 0" }],
    };
    const options = [{ label: "Add a test", description: "Covers quantities above one" }, { label: "Leave it" }];
    const model = priced([
      { text: "Version 2.4 adds saved carts." },
      {
        thinking: "Find the sum first.",
        text: "I will start with where the total is computed.",
        ...call("explore", { task: "Find where cart totals are computed" }),
      },
      call("run_typescript", { code }),
      {
        text: "The sum ignores `quantity`, so three of an item cost the same as one.",
        ...call("search_replace", edit),
      },
      call("ask_user_question", { questions: [{ question: "Should I add a regression test?", options }] }),
      {
        text: "Fixed.\n\n- `total` now multiplies by **quantity**\n- checkout needed no change\n\n| Cart | Total |\n|-|-|\n| 3 × 4.00 | 12.00 |",
      },
    ]);
    const agent = {
      name: "shop-agent",
      model,
      sandbox,
      subagents: [explore],
      tools: [askUserQuestion()],
      programmaticTools: true,
    };
    const { server, remote } = await served([], agent, { page: true });
    await remote.run("Draft the release notes for 2.4");

    const { page, click, say, status } = await visit(server);
    await say("Cart totals are wrong when someone buys more than one of an item");
    await page.locator(".ask .line.added", { hasText: "item.quantity" }).waitFor();
    expect(page.url()).not.toContain(server.token);
    expect(await page.locator(".call .call .name").allTextContents()).toEqual(["grep", "read_file", "read_file"]);
    await photograph(page, "approval");
    expect(readFileSync(join(root, "src/cart.js"), "utf8")).toBe(CART);

    await page.reload();
    await click("Allow");
    await page.getByLabel("Leave it").check();
    await photograph(page, "question");
    await click("Answer");
    await status("Done");
    expect(readFileSync(join(root, "src/cart.js"), "utf8")).toContain("item.quantity");
    expect(toolTexts(model.requests.at(-1)).at(-1)).toContain("Leave it");
    await eventually(() => page.locator(".timeline .bar.model").count()).toBe(7);
    expect(await page.locator(".timeline header").textContent()).toMatch(/K in, \d+ out · \$0\.05/);
    await page.locator("summary", { hasText: "run_typescript" }).click();
    await photograph(page, "done");

    await page.getByRole("link", { name: "Draft the release notes" }).click();
    await page.getByText("Version 2.4 adds saved carts.").waitFor();
  });

  test("deny, steer, stop, fork and delete", async () => {
    const tools = [anyTool("risky", () => "ran", { permission: "ask" })];
    const endless = { text: "word ".repeat(10_000), delayMs: 20 };
    const { server, model, remote } = await served([call("risky"), endless], { tools }, { page: true });
    const { page, click, say, status } = await visit(server);
    await say("Go");
    await page.getByLabel("Reason to deny").fill("Not today");
    await click("Deny");
    await page.getByText("word word").waitFor();
    expect(toolTexts(model.requests[1])).toEqual([expect.stringContaining("Not today")]);
    await say("Be brief");
    await page.locator(".prompt.queued", { hasText: "Be brief" }).waitFor();
    await click("Stop");
    await status("Stopped");

    await click("Fork");
    await eventually(() => page.locator(".sessions a > span").allTextContents()).toEqual(["Fork of Go", "Go"]);
    await page.getByRole("heading", { name: "Fork of Go" }).waitFor();
    page.once("dialog", (dialog) => dialog.accept());
    await click("Delete");
    await eventually(() => page.locator(".sessions a").count()).toBe(1);
    expect(await remote.sessions()).toMatchObject([{ status: "canceled" }]);
  });

  test("an MCP server's form, and a callback that the page does not know", async () => {
    const properties = { seats: { type: "integer" }, plan: { enum: ["free", "team"] }, note: { type: "string" } };
    const form = {
      name: "mcp_elicitation",
      input: { server: "billing", message: "Which plan?", schema: { properties } },
    };
    const tools = [anyTool("asks", async (_, { ask }) => [await ask(form), await ask({ name: "pick", input: 9 })])];
    const { server, model } = await served([call("asks"), "Over"], { tools }, { page: true });
    const { page, click, say, status } = await visit(server);
    await say("Go");
    await page.getByLabel("seats").fill("3");
    await page.getByLabel("plan").selectOption("team");
    await click("Accept");
    await page.getByLabel("Your answer").fill("7");
    await click("Answer");
    await status("Done");
    expect(JSON.parse(toolTexts(model.requests[1])[0])).toEqual([
      { action: "accept", content: { seats: 3, plan: "team" } },
      7,
    ]);
  });

  test("text from users, models and tools stays text, and loads nothing", async () => {
    const markup = '<img src="/loaded" onerror="document.title=1"><script>document.title=1</script>';
    const result = new ToolResult({ value: markup, annotations: { diff: `+++ ${markup}\n@@ -1 +1 @@\n+${markup}` } });
    const tools = [anyTool("echo", () => result, { permission: "ask" })];
    const text = `${markup}\n\n![x](/loaded) [run](javascript:document.title=1)\n\n${">".repeat(20_000)} end`;
    const { server } = await served(
      [call("echo", { command: `ls \u202e${markup}` }), { text: [text] }],
      { tools },
      { page: true },
    );
    const { page, click, say, status } = await visit(server);
    await say(markup);
    await page.locator(".ask", { hasText: "ls \\u{202e}<img" }).waitFor();
    await click("Allow");
    await status("Done");
    await page.locator("summary", { hasText: "echo" }).click();
    await page.locator(".details pre", { hasText: markup }).last().waitFor();
    expect(await page.locator("main :is(img, script, a)").count()).toBe(0);
    expect([await page.title(), await page.locator(".markdown").last().textContent()]).toEqual([
      "agent",
      expect.stringContaining(markup),
    ]);
  });

  test("without the token it asks for one", async () => {
    const { server } = await served([], {}, { page: true, basePath: "/agent" });
    const { page, click } = await visit(server, { hash: "" });
    await page.getByLabel("Token").fill(server.token);
    await click("Connect");
    await page.getByText("What should it work on?").waitFor();
  });

  test("a long session shows its end, and earlier entries on request", async () => {
    const history = Array.from({ length: 10_000 }, (_, n) => ({
      role: n % 2 ? "assistant" : "user",
      content: `Line ${n}`,
    }));
    const { server, remote } = await served(["The end."], { compaction: false }, { page: true });
    const session = remote.session({ history });
    await session.state();
    const { page, click, say } = await visit(server);
    await page.getByRole("link", { name: "Line 0" }).click();
    await page.getByText("Line 9999").waitFor();
    await say("More");
    await page.getByText("The end.").waitFor();
    expect(await page.locator(".entries > *").count()).toBeLessThan(300);
    await click("Show earlier");
    await page.getByText("Line 9700").waitFor();
  });

  test("of many turns it reads the latest, and earlier ones on request", async () => {
    const { server, remote } = await served((_, index) => `Answer ${index}.`, {}, { page: true });
    const session = remote.session();
    for (let turn = 0; turn < 25; turn++) await session.runToCompletion(`Question ${turn}.`);
    const { page } = await visit(server);
    await page.getByRole("link", { name: "Question 0." }).click();
    const answers = page.locator(".entries").getByText(/^Answer \d+\.$/);
    await page.getByText("Answer 24.").waitFor();
    expect(await answers.count()).toBe(20);
    await page.locator(".transcript").getByRole("button", { name: "Show earlier" }).click();
    await page.getByText("Answer 0.").waitFor();
    await session.runToCompletion("Question 25.");
    await page.getByText("Answer 25.").waitFor();
    expect(await answers.allTextContents()).toEqual(Array.from({ length: 26 }, (_, turn) => `Answer ${turn}.`));
    expect(await page.getByRole("button", { name: "Show earlier", exact: true }).count()).toBe(0);
  });

  test("it carries on through a restart of the server", async () => {
    const agent = { store: fileStore(scratch()), tools: [anyTool("risky", () => "ran", { permission: "ask" })] };
    const { server } = await served([call("risky")], agent, { page: true });
    const { page, click, say, status } = await visit(server);
    await say("Go");
    await status("Needs you");
    await server.close();
    await served(["Back again."], agent, { page: true, token: server.token, port: Number(new URL(server.url).port) });
    await click("Allow");
    await page.getByText("Back again.").waitFor();
  });

  test("the published client bundles for a browser, and runs client tools there", async () => {
    const tools = [
      clientTool({ name: "viewport", description: "The window's width.", inputSchema: { type: "object" } }),
    ];
    const { server, model } = await served([call("viewport"), "Wide."], { tools }, { page: true });
    const bundle = await build({
      entryPoints: ["dist/client/index.js"],
      bundle: true,
      write: false,
      globalName: "client",
      logLevel: "error",
    });
    const { page } = await visit(server);
    const answer = await page.evaluate(`${bundle.outputFiles[0].text};
    client.remoteAgent({ url: "/", token: "${server.token}", tools: { viewport: () => innerWidth } }).run("Size?")`);
    expect([answer.text, toolTexts(model.requests[1])]).toEqual(["Wide.", ["1280"]]);
  });
});

test("the page's code is type-correct", () => {
  expect(execFileSync("npx", ["tsc", "-p", "page"], { encoding: "utf8" })).toBe("");
});
