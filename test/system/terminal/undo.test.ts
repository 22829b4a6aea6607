import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { terminal } from "./tmux";

const costOn = (screen) => screen.match(/\$\d+\.\d+/g).at(-1);

test("after a restart, /diff shows a run's changes and /rewind undoes them, but not the user's edit or the cost", async () => {
  const change = call("bash", { command: "echo new > a.txt; echo new > b.txt; rm c.txt; touch d.txt" });
  const t = await terminal([change, "Changed."], { "work/a.txt": "old\n", "work/b.txt": "old\n", "work/c.txt": "c\n" });
  await t.vibe(["-p", "Change things", "--auto-approve"]);
  writeFileSync(join(t.cwd, "b.txt"), "mine\n");
  await t.open(["--continue"], { height: 50, ready: /Changed\..*\$0\.0*[1-9]/s });
  const cost = costOn(await t.text());

  await t.send("/diff");
  await t.sees(/a.txt \(modified\).*- old.*\+ new.*not by the agent alone.*c.txt \(deleted\).*d.txt \(added\)/s);
  await t.send("/rewind");
  for (const question of ["❯ Change things", "Restore the files too?", /not the agent's\s+b.txt/]) {
    await t.sees(question);
    await t.press("Enter");
  }
  await t.sees(/Restored 3\s+files.*Left as they are:\s+b.txt/s);
  expect(readdirSync(t.cwd).map((name) => t.read(`work/${name}`))).toEqual(["old\n", "mine\n", "c\n"]);
  expect(costOn(await t.text())).toBe(cost);
  await t.press("C-c");
  await t.send("/exit");
  await t.sees("exit 0");
  await t.open(["--continue"], { ready: cost });
});

test("under --sandbox, plan mode changes nothing, and /rewind undoes what a command did", async () => {
  const change = call("bash", { command: "echo new > a.txt; mkdir lib; touch lib/b.txt" });
  const t = await terminal([change, "Planned.", change, "Changed."], { "work/a.txt": "old\n" });
  await t.open(["--sandbox", "--agent", "plan", "Plan"], { height: 50, ready: /read-only.*Planned\./s });
  expect(t.read("work/a.txt")).toBe("old\n");
  await t.send("/agent accept-edits");
  await t.sees("The profile is now");
  await t.send("Change things");
  await t.sees("Changed.");
  await t.send("/diff");
  await t.sees(/a.txt \(modified\).*lib\/b.txt \(added\)/s);
  await t.send("/rewind");
  for (const question of ["❯ Change things", "Restore the files too?"]) {
    await t.sees(question);
    await t.press("Enter");
  }
  await t.sees(/Restored 2\s+files/);
  await t.press("C-c");
  await t.send("/exit");
  await t.sees("exit 0");
  expect([readdirSync(t.cwd), t.read("work/a.txt")]).toEqual([["a.txt"], "old\n"]);
});

test("/rewind asks about what changed during a long command", async () => {
  const t = await terminal([call("bash", { command: "sleep 2.1; echo new > a.txt" }), "Changed."], {
    "work/a.txt": "old\n",
  });
  await t.open(["--auto-approve", "Change things"], { height: 50, ready: "Changed." });
  await t.idle();
  await t.send("/rewind");
  for (const question of ["❯ Change things", "Restore the files too?"]) {
    await t.sees(question);
    await t.press("Enter");
  }
  await t.sees(/while the command ran\?\s+a.txt \(modified while `sleep 2.1; echo/);
  await t.press("2");
  await t.sees(/Restored 1\s+file/);
  expect(t.read("work/a.txt")).toBe("old\n");
});

test("/diff spells out a Windows file's marks only where they have changed", async () => {
  const change = call("bash", { command: "sed -i s/old/new/ a.txt; echo same > b.txt" });
  const t = await terminal([change, "Changed."], {
    "work/a.txt": "\uFEFFfirst\r\nold\r\n",
    "work/b.txt": "\uFEFFsame\r\n",
  });
  await t.open(["--auto-approve", "Change things"], { height: 50, ready: /Changed\./ });
  await t.send("/diff");
  await t.sees(/1 +first\s+2 - old\s+2 \+ new\s.*1 - \\u\{feff\}same\\u\{d\}\s+1 \+ same\s/s);
});
