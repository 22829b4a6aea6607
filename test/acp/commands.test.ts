import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { machine } from "../support/vibe";
import { editor } from "./editor";

/** `say` resolves with what the editor shows in answer. */
async function chatIn(host, options = {}) {
  const zed = await editor(host, options);
  const session = await zed.open();
  const say = async (text) => {
    const before = zed.text().length;
    await zed.prompt(session, text);
    return zed.text().slice(before);
  };
  return { zed, session, say };
}

test("/permissions lists grants, and a removed one asks again", { tags: "slow" }, async () => {
  const run = call("bash", { command: "truncate -s 0 a" });
  const { zed, say } = await chatIn(await machine([run, "1", run, "2", run, "3"]), { choose: () => "allow_always" });
  await say("One");
  await say("Two");
  expect(await say("/permissions")).toMatch(/1\. .*truncate.*\(this session\)/);
  await expect(say("/permissions remove 2")).rejects.toThrow("from 1 to 1");
  expect(await say("/permissions remove 1")).toContain("Removed");
  expect(zed.permissions).toHaveLength(1);
  await say("Three");
  expect(zed.permissions).toHaveLength(2);
});

test("/diff shows changes, and /rewind undoes them, but not the user's edit or the cost", {
  tags: "slow",
}, async () => {
  const change = call("bash", { command: "echo '```' > a.txt; echo new > b.txt" });
  const host = await machine(["Hello.", change, "Changed."], { "work/a.txt": "old\n" });
  const { zed, session, say } = await chatIn(host);
  await say("Hi");
  await say("Change things");
  writeFileSync(join(host.cwd, "b.txt"), "mine\n");
  const { cost } = zed.all("usage_update").at(-1);

  expect(await say("/diff")).toMatch(/^````diff\na.txt \(modified\).*-old\n\+```\n````/s);
  await expect(say("/diff a.txt")).rejects.toThrow("takes no argument");
  expect(await say("/rewind")).toContain("1. Hi\n2. Change things");
  expect(await say("/rewind 2")).toMatch(/not by the agent alone.*\/rewind 2 overwrite/s);
  expect(host.read("work/a.txt")).toBe("```\n");
  expect(await say("/rewind 2 files")).toMatch(/Restored 1 file.*Left as they are:\nb.txt/s);
  expect([host.read("work/a.txt"), host.read("work/b.txt")]).toEqual(["old\n", "mine\n"]);

  await zed.agent.request("session/close", session);
  const later = await editor(host);
  await later.agent.request("session/resume", { ...session, cwd: host.cwd });
  await later.prompt(session, "/rewind");
  expect(later.text()).not.toContain("Change things");
  expect(later.all("usage_update").at(-1).cost.amount).toBeCloseTo(cost.amount, 10);
});

test("plan is a mode, thinking is an option, and /compact takes instructions", async () => {
  const host = await machine([call("write_file", { path: "a", content: "" }), "The plan.", "Summary."]);
  const { zed, session, say } = await chatIn(host);
  await zed.agent.request("session/set_mode", { ...session, modeId: "plan" });
  await zed.agent.request("session/set_config_option", { ...session, configId: "thought_level", value: "low" });
  await say("/review");
  expect([readdirSync(host.cwd), zed.permissions, host.body(0).reasoning_effort]).toEqual([[], [], "low"]);
  await say("/compact keep the plan");
  expect(JSON.stringify(host.body(-1).messages.at(-1))).toContain("keep the plan");
});
