import { memoryStore } from "vibe-sdk";
import { call } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { served } from "../support/served.js";
import { as, authenticate, park } from "../support/tenants.js";
import { anyTool } from "../support/tools.js";

const tools = [anyTool("pay", () => "paid", { permission: "ask" })];
const script = ({ messages }) => (JSON.stringify(messages.at(-1)).includes("Go") ? call("pay") : "Hello.");
const shop = (limits) =>
  served(
    script,
    { tools, store: memoryStore(limits), compaction: false },
    { authenticate, limits: { maxOpenSessionsPerCaller: 1 } },
  );
const FULL = { code: "session_full" };

test("a caller with too many unfinished turns is refused until it ends one, and no other is", async () => {
  const { server } = await shop({ maxUnfinished: 3 });
  const heavy = as(server, "acme/heavy");
  for (const id of ["a", "b", "c"]) await park(heavy.session({ id }));
  await expect(heavy.run("Hi")).rejects.toMatchObject(FULL);
  await park(as(server, "acme/light").session());
  await heavy.session({ id: "a" }).cancel();
  expect((await heavy.run("Hi")).text).toBe("Hello.");
});

test("a caller whose unfinished turns fill its share is refused, and can still end and delete them", async () => {
  const { server } = await shop({ maxBytes: 1_000_000 });
  const [heavy, light] = [as(server, "acme/heavy"), as(server, "acme/light")];
  await light.run("Hi", { id: "kept" });
  const upload = (id) => heavy.run(`Go ${"x".repeat(200_000)}`, { id }).catch(({ code }) => code);
  expect([await upload("a"), await upload("b"), await upload("c")]).toEqual([
    "callback_pending",
    "callback_pending",
    FULL.code,
  ]);
  expect((await light.run("y".repeat(50_000), { id: "kept" })).text).toBe("Hello.");
  await heavy.delete("c");
  await heavy.session({ id: "a" }).cancel();
  expect(await upload("d")).toBe("callback_pending");
});

test("a caller's finished sessions make way for its new ones, and another's stay", async () => {
  const { server } = await shop({ maxBytes: 1_000_000 });
  const [heavy, light] = [as(server, "acme/heavy"), as(server, "acme/light")];
  await light.run("Hi", { id: "kept" });
  for (let count = 0; count < 8; count++) await heavy.run("x".repeat(200_000), { id: `s${count}` });
  expect((await heavy.sessions()).map(({ id }) => id)).toEqual(["s7", "s6"]);
  expect(await light.sessions()).toHaveLength(1);
});
