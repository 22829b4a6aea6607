/** The sandbox's question about a new host, where it is not the terminal that asks. */
import { once } from "node:events";
import { createServer } from "node:http";
import { call } from "vibe-sdk/testing";
import { expect, onTestFinished, test } from "vitest";
import { editor } from "../../acp/editor";
import { machine } from "../../support/vibe";
import { photograph, useBrowser } from "../http/browser";

const visit = useBrowser("chromium");
const FOR_THE_SESSION = "Allow network access to localhost for the session";

/** A machine whose model fetches a page in each of three turns. The page's address is open, and its name is new. */
async function fetcher() {
  const site = createServer((_, response) => response.end("the page"));
  onTestFinished(() => void site.close());
  await once(site.listen(0, "127.0.0.1"), "listening");
  const { port } = site.address();
  const fetching = call("bash", { command: `NO_PROXY= no_proxy= curl -sS http://localhost:${port}` });
  const script = ["First.", "Second.", "Third."].flatMap((answer) => [fetching, answer]);
  return machine(script, { "home/config.toml": `[sandbox]\nallowed_hosts = ["127.0.0.1:${port}"]\n` });
}

test("an editor is asked once, and again when the grant has been removed", async () => {
  const host = await fetcher();
  const zed = await editor(host, { args: ["--sandbox"], choose: () => "allow_always" });
  const session = await zed.open();
  for (const prompt of ["Fetch", "Again"]) await zed.prompt(session, prompt);
  expect(zed.permissions.map(({ options }) => options[1].name)).toEqual([FOR_THE_SESSION]);
  expect(host.results()).toEqual([expect.stringContaining("the page"), expect.stringContaining("the page")]);
  for (const prompt of ["/permissions remove 1", "Once more"]) await zed.prompt(session, prompt);
  expect(zed.permissions).toHaveLength(2);
});

test("so is the page", async () => {
  const host = await fetcher();
  const { child } = host.start(["serve", "--sandbox", "--port", "0"]);
  const [, url, token] = /(http\S+)\/#token=(\w+)/.exec(String((await once(child.stdout, "data"))[0]));
  const { page, button, click, say } = await visit({ url, token });
  await say("Fetch");
  await button(FOR_THE_SESSION).waitFor();
  await photograph(page, "host");
  await click("Always allow network access to localhost");
  await button("Regenerate").waitFor();
  await say("Again");
  await page.getByText("Second.").waitFor();
  expect(host.results()).toEqual([expect.stringContaining("the page"), expect.stringContaining("the page")]);
  await click("Permissions");
  await click("Remove");
  await page.getByText("You have allowed nothing").waitFor();
  await say("Once more");
  await button(FOR_THE_SESSION).waitFor();
});
