// @module-tag slow
import { existsSync } from "node:fs";
import { join } from "node:path";
import { call, mistralServer } from "vibe-sdk/testing";
import { expect, test } from "vitest";
import { runExample } from "../support/examples";
import { scratch } from "../support/scratch";

const lastRequest = (server) => JSON.stringify(server.requests.at(-1).body.messages);

test("the hooks example masks, refuses and sends back", async () => {
  const refunds = [250, 100].map((euros) => call("refund", { order: "A17", euros }));
  await using server = await mistralServer([...refunds, "Refunded.", "Refunded A17."]);
  expect((await runExample("hooks.ts", { server })).stdout).toBe("Refunded A17.\n");
  expect(lastRequest(server)).toMatch(/at most.*Refunded 100 euros.*Name the order/);
  expect(lastRequest(server)).not.toMatch(/4111|Refunded 250/);
});

test("the session inputs example stays with its tenant", async () => {
  await using server = await mistralServer([
    call("list_invoices", { tenant: "globex" }),
    call("list_invoices"),
    "120 euros.",
  ]);
  expect((await runExample("session-inputs.ts", { server })).stdout).toBe("120 euros.");
  expect(lastRequest(server)).toContain("A-1");
  expect(lastRequest(server)).not.toContain("G-1");
});

test("the permissions example allows, denies and asks", async () => {
  const cwd = scratch({ "customers/list.csv": "Ada Lovelace" });
  const write = (path) => call("write_file", { path, content: "x" });
  const steps = [call("bash", { command: "cat customers/*" }), ...["docs/a.md", "yes.md", "no.md"].map(write), "Done."];
  await using server = await mistralServer(steps);
  const { stdout } = await runExample("permissions.ts", { server, cwd, input: "y\nn\n" });
  expect(stdout.match(/^Allow /gm)).toHaveLength(2);
  expect(["docs/a.md", "yes.md", "no.md"].map((path) => existsSync(join(cwd, path)))).toEqual([true, true, false]);
  expect(lastRequest(server)).toContain("That is personal data.");
  expect(lastRequest(server)).not.toContain("Lovelace");
});
