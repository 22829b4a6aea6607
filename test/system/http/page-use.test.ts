// What people do in the page beyond a plain chat, and whether what it shows them is true.
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, clientTool, fileStore, hostSandbox, ModelError, sessionInput } from "vibe-sdk";
import { call, scriptedModel } from "vibe-sdk/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { toolTexts } from "../../support/events.js";
import { scratch } from "../../support/scratch.js";
import { eventually, served } from "../../support/served.js";
import { anyTool, risky } from "../../support/tools.js";
import { BROWSERS, PHONE, photograph, useBrowser } from "./browser.js";

const PAGE = { page: true };

const echo = ({ messages }) => `Heard ${messages.length}`;
const prompts = (page) => page.locator(".prompt").allTextContents();
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.className);
const milliseconds = (text) => Number(/([\d.]+) m?s$/.exec(text)[1]) * (text.endsWith("ms") ? 1 : 1000);
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

describe.each(Object.keys(BROWSERS))("in %s", (name) => {
  const visit = useBrowser(name);

  test("asks for the session's inputs, and keeps the message if they are refused", async () => {
    const customer = sessionInput({ name: "customer" });
    const plan = sessionInput({
      name: "plan",
      schema: z.object({ seats: z.int().refine((n) => n !== 13, "Unlucky") }),
    });
    const tools = [anyTool("who", (_, { input }) => [input(customer), input(plan)], { inputs: [customer, plan] })];
    const { server, model, remote } = await served([call("who"), "Hello."], { tools }, PAGE);
    const { page, click, say, status } = await visit(server);
    await say("Who am I?");
    await page.getByLabel("customer").fill("0042");
    await page.getByLabel("seats").fill("13");
    await photograph(page, "inputs");
    await click("Send");
    await page.getByRole("alert").getByText("Unlucky").waitFor();
    expect([await page.getByLabel("Message").inputValue(), await remote.sessions()]).toEqual(["Who am I?", []]);
    for (const key of ["End", "Backspace"]) await page.getByLabel("seats").press(key);
    await click("Send");
    await status("Done");
    expect(JSON.parse(toolTexts(model.requests[1])[0])).toEqual(["0042", { seats: 1 }]);
  });

  test("shows a manager's approval as waiting for someone else, and then who gave it", async () => {
    const tools = [anyTool("refund", () => "refunded", { approver: "manager" })];
    const { server, remote } = await served([call("refund"), "Refunded."], { tools }, PAGE);
    const { page, say, status } = await visit(server);
    await say("Refund me");
    await status("Waiting for someone else");
    await page.getByText("refund needs approval by manager").waitFor();
    expect(await page.locator("form.ask").count()).toBe(0);
    await remote.decide((await remote.approvals())[0], "allow", { by: { id: "max", roles: ["manager"] } });
    await status("Done");
    for (const summary of await page.locator("summary").all()) await summary.click();
    await page.getByText("Allowed by max").waitFor();
  });

  test("makes a client tool's form from its schema", async () => {
    const address = z.object({
      floor: z.int().nullable(),
      kind: z.enum(["home", "work"]),
      note: z.string().optional(),
      lift: z.boolean(),
      days: z.array(z.enum(["Mon", "Tue"])),
      people: z.array(z.object({ name: z.string() })),
    });
    const tools = Object.entries({ postcode: z.string(), address }).map(([name, outputSchema]) =>
      clientTool({ name, description: name, inputSchema: z.object({}), outputSchema }),
    );
    const { server, model } = await served([call("postcode"), call("address"), "Thanks."], { tools }, PAGE);
    const { page, click, say, status } = await visit(server);
    await say("Go");
    await page.getByLabel("Your answer").fill("75001");
    await click("Answer");
    await page.getByLabel("kind").selectOption("work");
    await page.getByLabel("Tue").check();
    await click("Add to people");
    await page.getByLabel("name").fill("007");
    await photograph(page, "form");
    await click("Answer");
    await status("Done");
    const [postcode, filled] = toolTexts(model.requests[2]);
    expect([postcode, JSON.parse(filled)]).toEqual([
      "75001",
      { floor: null, kind: "work", lift: false, days: ["Tue"], people: [{ name: "007" }] },
    ]);
  });

  test("attaches files, regenerates, edits, and searches the list", async () => {
    const { server, remote } = await served(echo, {}, PAGE);
    await remote.run("Le café est prêt");
    const { page, button, click, say, status } = await visit(server);
    await page.locator("input[type=file]").setInputFiles([
      { name: "dot.png", mimeType: "image/png", buffer: Buffer.from(PIXEL, "base64") },
      { name: "sales.csv", mimeType: "text/csv", buffer: Buffer.from("a,b\n1,2\n") },
    ]);
    await page.getByText("sales.csv").waitFor();
    await say("First");
    await status("Done");
    const session = remote.session({ id: new URL(page.url()).hash.slice(1) });
    const firstId = (await session.state()).id;
    await click("Regenerate");
    await eventually(async () => (await session.state()).id).not.toMatch(new RegExp(`^(${firstId})?$`));
    await button("Regenerate").waitFor();
    const { input, history } = await session.state();
    expect([input.map(({ type }) => type), history.length]).toEqual([["text", "image", "document"], 2]);

    await say("Second");
    await eventually(() => page.locator(".markdown").count()).toBe(2);
    await button("Regenerate").waitFor();
    await button("Edit").last().click();
    await page.getByLabel("Edited prompt").fill("Second, better");
    await page.keyboard.press("Enter");
    await eventually(() => prompts(page)).toEqual(["Firstsales.csv", "Second, better"]);
    await button("Regenerate").waitFor();
    await button("Edit").first().click();
    await page.getByLabel("Edited prompt").fill("Other");
    await click("Send in a fork");
    await eventually(() => prompts(page)).toEqual(["Othersales.csv"]);
    expect((await session.state()).history).toHaveLength(4);

    await page.getByLabel("Search sessions").fill("PRET cafe");
    await eventually(() => page.locator(".sessions a > span").allTextContents()).toEqual(["Le café est prêt"]);
  });

  test("keeps drafts across sessions and reloads, and messages while the server is away", async () => {
    const agent = { store: fileStore(scratch()) };
    const { server } = await served(echo, agent, PAGE);
    const { page, say, status } = await visit(server);
    const box = page.getByLabel("Message");
    await say("One");
    await status("Done");
    await box.fill("Half a thought");
    await page.getByRole("link", { name: "New session" }).click();
    await eventually(() => box.inputValue()).toBe("");
    await page.getByRole("link", { name: "One" }).click();
    await page.reload();
    await status("Done");
    expect(await box.inputValue()).toBe("Half a thought");

    await server.close();
    await say("Two");
    await page.locator(".prompt.pending", { hasText: "Two" }).waitFor();
    await served(["Back."], agent, { ...PAGE, token: server.token, port: Number(new URL(server.url).port) });
    await page.getByText("Back.").waitFor();
    await eventually(() => prompts(page)).toEqual(["One", "Two"]);
  });

  test("takes files that are pasted, or dropped anywhere on the page", async () => {
    const { server, model } = await served(echo, {}, PAGE);
    const { page, say, status } = await visit(server);
    const hand = (target, type, name, mime, base64) =>
      target.evaluate(
        (element, [type, name, mime, base64]) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], name, { type: mime }));
          const event = new Event(type, { bubbles: true, cancelable: true });
          return !element.dispatchEvent(Object.assign(event, { clipboardData: transfer, dataTransfer: transfer }));
        },
        [type, name, mime, base64],
      );
    expect(await hand(page.getByLabel("Message"), "paste", "image.png", "image/png", PIXEL)).toBe(true);
    await page.locator(".attached").waitFor();
    for (const type of ["dragover", "drop"])
      expect(await hand(page.locator(".welcome"), type, "notes.md", "", btoa("# Notes"))).toBe(true);
    await page.locator(".attached", { hasText: "notes.md" }).waitFor();
    await say("Look");
    await status("Done");
    expect(JSON.stringify(model.requests[0].messages.at(-1))).toMatch(/Look.*image\/png;base64,iVBOR.*notes\.md/);
  });

  test("a wrong token locks no tab out, and a restarted server's reaches the tabs that are open", async () => {
    const agent = { store: fileStore(scratch()) };
    const { server } = await served(echo, agent, PAGE);
    const { page, say, status } = await visit(server);
    await say("One");
    await status("Done");
    const tab = await page.context().newPage();
    await tab.goto(`${server.url}/#token=wrong`);
    await tab.getByRole("link", { name: "One" }).waitFor();

    await server.close();
    await say("Two");
    const restarted = await served(echo, agent, { ...PAGE, port: Number(new URL(server.url).port) });
    await page.getByLabel("Token").waitFor();
    await tab.getByLabel("Token").fill(restarted.server.token);
    await tab.keyboard.press("Enter");
    await status("Done");
    expect([await prompts(page), await page.getByLabel("Message").inputValue()]).toEqual([["One"], "Two"]);
  });

  test("says that a token is wrong, and takes one as people paste it", async () => {
    const { server } = await served(echo, {}, { ...PAGE, token: "a+b/c==" });
    for (const pasted of [`Bearer ${server.token}`, `${server.url}/#token=${server.token}`]) {
      const { page, click } = await visit(server, { hash: "#token=wrong" });
      await page.getByRole("alert").getByText("did not accept that token").waitFor();
      await page.getByLabel("Token").fill(pasted);
      await click("Connect");
      await page.getByText("What should it work on?").waitFor();
    }
  });

  test("a double click makes one fork", async () => {
    const { server, remote } = await served(echo, {}, PAGE);
    const { page, button, say, status } = await visit(server);
    await say("One");
    await status("Done");
    // Firefox's driver does not count the clicks of its `dblclick`.
    for (const detail of [1, 2]) await button("Fork").dispatchEvent("click", { detail });
    await page.getByRole("heading", { name: "Fork of One" }).waitFor();
    expect(await remote.sessions()).toHaveLength(2);
  });

  test("a second tab follows a session while the first has its stream open", async () => {
    const { server } = await served(echo, {}, PAGE);
    const { page, say, status } = await visit(server);
    await say("One");
    await status("Done");
    const tab = await page.context().newPage();
    // As in two windows side by side. A hidden tab would close its stream.
    await page.evaluate(() => Object.defineProperty(document, "hidden", { value: false }));
    await tab.goto(page.url());
    // Firefox's cache would hold the second stream back for 20 seconds.
    await tab.locator(".status", { hasText: "Done" }).waitFor({ timeout: 15_000 });
    await say("Two");
    await eventually(() => prompts(tab)).toEqual(["One", "Two"]);
  });

  test("lists grants and takes them back", async () => {
    const always = new Set(["npm run deploy *"]);
    const savedGrants = { list: () => [...always], add() {}, remove: (pattern) => void always.delete(pattern) };
    const check = call("bash", { command: "sh check.sh" });
    const sandbox = hostSandbox({ root: scratch({ "check.sh": "" }) });
    const { server } = await served([check, "Checked.", check], { sandbox, savedGrants }, PAGE);
    const { page, button, click, say, status } = await visit(server);
    const listed = () => page.locator(".grants code").allTextContents();
    await say("Check");
    await click("Permissions");
    await click("Allow sh check.sh * for the session");
    await status("Done");
    await eventually(listed).toEqual(["sh check.sh *", "npm run deploy *"]);
    await photograph(page, "grants");
    await page.setViewportSize(PHONE);
    const { x, width } = await button("Delete").boundingBox();
    expect(x + width).toBeLessThanOrEqual(PHONE.width);
    for (const left of [["npm run deploy *"], []]) {
      await button("Remove").first().click();
      await eventually(listed).toEqual(left);
    }
    await say("Again");
    await status("Needs you");
    expect(always.size).toBe(0);
  });

  test("says which agent speaks after a handoff", async () => {
    const billing = new Agent({ name: "billing", description: "Invoices", model: scriptedModel(["Paid.", "Yes."]) });
    const script = [{ text: "One moment.", ...call("transfer_to_billing") }];
    const { server } = await served(script, { name: "triage", handoffs: [billing] }, PAGE);
    const { page, say, status } = await visit(server);
    await say("Is it paid?");
    await status("Done");
    await say("Sure?");
    await page.getByText("Yes.").waitFor();
    await photograph(page, "handoff");
    expect(await page.locator(".speaker").allTextContents()).toEqual(["triage", "billing", "billing"]);
  });

  test("quick messages all arrive, once and in order", async () => {
    const { server, remote } = await served(() => ({ text: "Fine so far.", delayMs: 50 }), {}, PAGE);
    const { page, say } = await visit(server);
    for (const text of ["A", "B", "C"]) await say(text);
    await eventually(async () => (await prompts(page)).map((text) => text.replace("steering", ""))).toEqual([
      "A",
      "B",
      "C",
    ]);
    expect([await page.getByRole("alert").count(), (await remote.sessions()).length]).toEqual([0, 1]);
  });

  test("looking never creates a session, and a link opens in a new tab", async () => {
    const { server, remote } = await served(echo, {}, PAGE);
    const { page, click, say, status } = await visit(server);
    await say("Hello");
    await status("Done");
    const address = page.url();
    const tab = await page.context().newPage();
    await tab.goto(address);
    await tab.getByText("Heard").waitFor();
    await tab.close();
    await page.bringToFront();

    page.once("dialog", (dialog) => dialog.accept());
    await click("Delete");
    for (const gone of [address, `${server.url}/#-x`]) {
      await page.getByText("What should it work on?").waitFor();
      await page.evaluate((url) => location.assign(url), gone);
      await page.getByText("No such session").waitFor();
      await page.getByRole("link", { name: "New session" }).click();
    }
    expect(await remote.sessions()).toEqual([]);
  });

  test("streamed Markdown ends as it does after a reload, with whole words in its tables", async () => {
    const text = `1. One\n\n1. Two\n\n1. Three\n\nSee [the guide][g] &amp; caf&eacute; \`&amp;\`.

| Item | Notes | Units | Price |\n|:-|-|:-:|-:|\n| Widget | ${"A long remark about it. ".repeat(12)}| 1450 | 12.50 |

\`\`\`py\ndef total(x):\n    return "done"  # as asked\n\`\`\`\n\nLast.\n\n[g]: https://example.com/guide\n`;
    const { server } = await served([{ text: text.match(/.{1,12}/gs), delayMs: 15 }], {}, PAGE);
    const { page, click, say, status } = await visit(server);
    await say("Go");
    await status("Done");
    const reply = page.locator(".markdown");
    const streamed = await reply.innerHTML();
    await page.reload();
    expect(await reply.innerHTML()).toBe(streamed);
    expect(await reply.locator("ol > li").count()).toBe(3);
    expect(await reply.locator("p", { has: page.getByRole("link") }).textContent()).toBe("See the guide & café &amp;.");
    expect(await reply.locator(".token-keyword").allTextContents()).toEqual(["def", "return"]);
    expect(await reply.locator("pre").textContent()).toBe('def total(x):\n    return "done"  # as asked');
    await photograph(page, "markdown");
    await click("Copy");
    await page.getByText(/^(Copied|Selected)$/).waitFor();

    const height = async (word) => (await page.getByText(word, { exact: true }).boundingBox()).height;
    expect(await height("1450")).toBeCloseTo(await height("Units"));
    await page.setViewportSize(PHONE);
    expect(await height("1450")).toBeLessThan(30);
    const overflows = (selector) => page.locator(selector).evaluate((box) => box.scrollWidth > box.clientWidth);
    expect([await overflows(".table"), await overflows(".scroller")]).toEqual([true, false]);
    expect(
      await reply
        .locator("td")
        .last()
        .evaluate((cell) => getComputedStyle(cell).textAlign),
    ).toBe("right");
  });

  test("each failure keeps its own cause, and retries and silences are shown", async () => {
    const failure = (code, message, retryable = false) => ({ error: new ModelError(code, message, { retryable }) });
    let answer;
    const silence = new Promise((resolve) => (answer = resolve));
    const steps = [
      failure("authentication", "Refused with 401."),
      failure("invalid_request", "Refused with 400."),
      failure("network", "Dropped.", true),
      failure("network", "Dropped again.", true),
    ];
    const { server } = await served((_, index) => steps[index] ?? silence, {}, PAGE);
    const { page, say, status } = await visit(server);
    const causes = () => page.locator(".ending").allTextContents();
    await say("One");
    await status("Failed");
    await say("Two");
    await eventually(causes).toEqual([expect.stringContaining("401"), expect.stringContaining("400")]);
    await say("Three");
    await page.getByText(/^Retry 2, .*Dropped again/).waitFor();
    await page.getByText(/^Waiting for the model · \d/).waitFor();
    await photograph(page, "failures");
    answer(failure("invalid_request", "Gave up."));
    await eventually(causes).toHaveLength(3);
    expect(milliseconds(await page.locator(".timeline h3 .time").first().textContent())).toBeGreaterThanOrEqual(2000);
  });

  test("a call's time covers what it waited for, and a command that fails is marked", async () => {
    const child = new Agent({
      name: "child",
      description: "Helps.",
      tools: [risky()],
      model: scriptedModel([call("risky"), "Over."]),
    });
    const tools = [anyTool("bash", () => ({ stdout: "", stderr: "No.", returncode: 1 }))];
    const { server } = await served(
      [call("child", { task: "Go" }), call("bash", { command: "false" }), "Done."],
      { tools, subagents: [child] },
      PAGE,
    );
    const { page, click, say, status } = await visit(server);
    await say("Go");
    await status("Needs you");
    await sleep(500);
    await click("Allow");
    await status("Done");
    expect(milliseconds(await page.locator(".call .time").first().textContent())).toBeGreaterThanOrEqual(500);
    await page.locator('.call[data-status="failed"]', { hasText: "exit 1" }).waitFor();
  });

  test("works from the keyboard, and the tab says that an approval waits", async () => {
    const { server, model, remote } = await served(
      [call("risky", { path: "a\u3164\ufe0f" }), call("risky"), "Over.", "Other."],
      { tools: [risky()] },
      PAGE,
    );
    const { page, button, say, status } = await visit(server);
    await say("Go");
    await page.locator(".ask", { hasText: "a\\u{3164}\\u{fe0f}" }).waitFor();
    expect(await page.title()).toContain("Needs you");
    await page.getByLabel("Reason to deny").fill("Not that");
    await page.keyboard.press("Enter");
    await eventually(() => model.requests.length).toBe(2);
    expect(toolTexts(model.requests[1])[0]).toContain("Not that");
    await eventually(() => page.locator(".call").count()).toBe(2);
    await eventually(() => button("Allow").isEnabled()).toBe(true);
    await button("Allow").press("Enter");
    await status("Done");
    await eventually(() => focused(page)).toBe("Message");
    await eventually(() => page.title()).toBe("agent");

    await page.getByRole("link", { name: "Go" }).focus();
    await remote.run("Another");
    await eventually(() => page.locator(".sessions a").count()).toBe(2);
    expect(await page.evaluate(() => document.activeElement.textContent)).toMatch(/^Go/);
  });

  test("on a phone the list closes, buttons fit a finger, and the timeline hides no approval", async () => {
    const { server } = await served(() => call("risky"), { tools: [risky()] }, PAGE);
    const { page, button, click, say } = await visit(server, { viewport: PHONE });
    await say("One");
    await click("Timeline");
    await button("Allow").waitFor();
    const heights = await page.locator("button:visible").evaluateAll((all) => all.map((each) => each.offsetHeight));
    expect(Math.min(...heights)).toBeGreaterThanOrEqual(44);
    await click("Sessions");
    await click("Close");
    await click("Sessions");
    await page.getByRole("link", { name: "New session" }).click();
    await page.getByText("What should it work on?").waitFor();
    await say("Two");
    await page.getByText("Waiting for approval").waitFor();
    expect(await page.locator(".timeline").isVisible()).toBe(false);
  });
});
