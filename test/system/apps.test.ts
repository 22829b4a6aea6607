// The three example apps, from the packed package. The chat is driven in Chromium, through the AI SDK's own client.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { call, mistralServer } from "vibe-sdk/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { runExample } from "../support/examples";
import { scratch } from "../support/scratch";
import { eventually } from "../support/served";
import { photograph, useBrowser } from "./http/browser";

const folder = mkdtempSync(join(tmpdir(), "vibe-apps-"));
const examples = join(folder, "examples");
const visit = useBrowser("chromium");
const PEERS = ["zod", "hono", "@hono/node-server", "react", "react-dom", "ai", "@ai-sdk/react", "@ag-ui/client"];

beforeAll(async () => {
  const run = async (...args) => (await promisify(execFile)("npm", args, { cwd: folder })).stdout.trim();
  // The package is packed from a copy with no scripts, since a build would disturb the suites that are using dist/.
  const { scripts: _, ...manifest } = JSON.parse(readFileSync("package.json", "utf8"));
  for (const name of ["dist", "examples"]) cpSync(name, join(folder, "package", name), { recursive: true });
  writeFileSync(join(folder, "package/package.json"), JSON.stringify(manifest));
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  await run("install", `./${await run("pack", "--silent", "./package")}`);
  for (const name of PEERS) {
    mkdirSync(dirname(join(folder, "node_modules", name)), { recursive: true });
    symlinkSync(resolve("node_modules", name), join(folder, "node_modules", name));
  }
  cpSync(join(folder, "node_modules/vibe-sdk/examples"), examples, { recursive: true });
  const bundle = { bundle: true, format: "esm", jsx: "automatic", outdir: join(examples, "support-chat/public") };
  await build({ ...bundle, entryPoints: [join(examples, "support-chat/app.tsx")] });
  const stdin = { contents: 'export { HttpAgent } from "@ag-ui/client";', resolveDir: folder };
  await build({ ...bundle, stdin });
}, 600_000);
afterAll(() => rmSync(folder, { recursive: true, force: true }));

/** Starts the chat's server on a model with this script. `restart` kills it, and starts another on the same port. */
async function supportChat(script, options = {}) {
  const model = await mistralServer(script, { apiKey: "acme-key", ...options });
  const cwd = scratch();
  symlinkSync(join(examples, "support-chat/public"), join(cwd, "public"));
  let child;
  const start = async (port) => {
    const env = { MISTRAL_BASE_URL: model.url, MISTRAL_API_KEY: "shared-key", ACME_KEY: "acme-key", PORT: port };
    const args = ["--import", import.meta.resolve("tsx"), join(examples, "support-chat/server.ts")];
    child = spawn(process.execPath, args, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
    return new URL(String((await once(child.stdout, "data"))[0]));
  };
  const stop = () => child.kill("SIGKILL") && once(child, "close");
  onTestFinished(() => Promise.all([stop(), model.close()]));
  const { origin: url, port } = await start("0");
  const as = async (user) => {
    const browsing = await visit({ url }, { hash: `as/${user}` });
    const said = () => browsing.page.locator("article p").allTextContents();
    const idle = () => browsing.button("Regenerate").waitFor();
    return { ...browsing, said, idle };
  };
  return { model, as, restart: () => stop().then(() => start(port)) };
}

const file = (name, mimeType, text) => ({ name, mimeType, buffer: Buffer.from(text) });
const RECEIPT = file("receipt.pdf", "application/pdf", "%PDF-1.4\n");
const STORY = { text: Array.from({ length: 40 }, (_, at) => `word${at} `), delayMs: 100 };

test("a refund with uploads waits through a restart for a manager of its own shop", async () => {
  const { model, as, restart } = await supportChat([
    { thinking: "First the order.", calls: [{ name: "list_orders" }, { name: "time_zone" }] },
    call("refund", { order: "A-17", amount: 40 }),
    { text: ["€40 is on its way to 4242 4242 ", "4242 4242."] },
  ]);
  const ada = await as("ada");
  await ada.page.getByLabel("Attach").setInputFiles([RECEIPT, file("items.csv", "text/csv", "item\nKettle;broken\n")]);
  await ada.say("My kettle arrived broken.");
  await ada.page.getByText("waits for a manager").waitFor();
  expect(model.requests[0].raw).toMatch(/agent of Acme.*document_url.*Kettle;broken/s);
  expect(model.requests[1].raw).toContain("A-17");
  await photograph(ada.page, "chat-waiting");

  await restart();
  await ada.click("Reconnect");
  const [gil, max] = [await as("gil"), await as("max")];
  await max.page.getByText("ada asks for").waitFor();
  expect(await gil.page.evaluate(async () => (await fetch("/api/approvals")).json())).toEqual({ approvals: [] });
  await max.click("Approve");
  await ada.idle();
  const conversation = [
    "Attached receipt.pdf",
    "Attached items.csv",
    "My kettle arrived broken.",
    "First the order.",
    "list_orders {} done",
    "time_zone {} done",
    'refund {"order":"A-17","amount":40} done',
    "€40 is on its way to [card].",
  ];
  await eventually(ada.said).toEqual(conversation);
  await ada.page.reload();
  await eventually(ada.said).toEqual(conversation);
  await photograph(ada.page, "chat");
});

test("a reply goes on through a reload and a crash, and can be stopped, regenerated and edited", async () => {
  const { model, as, restart } = await supportChat([STORY, STORY, STORY, STORY, "Again.", "Edited."]);
  const ada = await as("ada");
  const whole = STORY.text.join("");
  const midStream = () => eventually(async () => (await ada.said()).at(-1)).toMatch(/^word0 (?!.*word39)/);
  await ada.say("One");
  await midStream();
  await ada.page.reload();
  await eventually(ada.said).toEqual(["One", whole]);
  await ada.idle();

  await ada.say("Two");
  await midStream();
  await restart();
  await ada.click("Reconnect");
  await eventually(ada.said).toEqual(["One", whole, "Two", whole]);
  await ada.idle();

  await ada.click("Regenerate");
  await midStream();
  await ada.click("Stop");
  await ada.click("Regenerate");
  await eventually(ada.said).toEqual(["One", whole, "Two", "Again."]);
  await ada.idle();
  ada.page.on("dialog", (dialog) => dialog.accept("Three"));
  await ada.button("Edit").first().click();
  await eventually(ada.said).toEqual(["Three", "Edited."]);
  expect(model.requests.at(-1).body.messages).toHaveLength(2);
});

test("a model that cannot read an attachment says so, and the chat goes on, with AG-UI's client too", async () => {
  const { as } = await supportChat(() => "Tell me more.", { maxImages: 0 });
  const ada = await as("ada");
  await ada.page.getByLabel("Attach").setInputFiles(file("kettle.png", "image/png", "\x89PNG"));
  await ada.say("Look");
  const alert = await ada.page.getByRole("alert").textContent();
  expect(alert).toContain("could not read the prompt's image");
  expect(alert).not.toContain("127.0.0.1");
  await ada.say("It is dented");
  await eventually(ada.said).toEqual(["Attached kettle.png", "Look", "It is dented", "Tell me more."]);
  await ada.idle();

  const roles = await ada.page.evaluate(`import("/stdin.js").then(async ({ HttpAgent }) => {
    const client = new HttpAgent({ url: "/api/ag-ui", threadId: location.hash.slice(1) });
    client.addMessage({ id: "m", role: "user", content: "Badly" });
    await client.runAgent();
    return client.messages.map(({ role }) => role);
  })`);
  expect(roles).toEqual(["user", "user", "assistant", "user", "assistant"]);
});

test("the batch extracts each file", async () => {
  await using server = await mistralServer(() => '{"vendor":"Acme","total":12}');
  const cwd = scratch();
  mkdirSync(join(cwd, "invoices"));
  for (const name of ["a.txt", "b.txt"]) writeFileSync(join(cwd, "invoices", name), "Acme, 12 euros");
  const { stdout } = await runExample(join(examples, "batch.ts"), { server, cwd });
  expect(stdout).toMatch(/^a\.txt: Acme 12\nb\.txt: Acme 12\nSpent/);
});

test("triage hands over to a specialist, who keeps the conversation", async () => {
  await using server = await mistralServer([call("transfer_to_billing"), "Hello.", "Again."]);
  const options = { server, cwd: scratch(), args: ["Ada", "one", "My invoice"] };
  for (const answer of ["Hello.", "Again."])
    expect((await runExample(join(examples, "triage.ts"), options)).stdout).toBe(`billing: ${answer}\n`);
});
