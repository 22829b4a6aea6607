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
