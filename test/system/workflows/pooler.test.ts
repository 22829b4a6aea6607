import { Agent } from "vibe-sdk";
import { postgresStore } from "vibe-sdk/postgres";
import { scriptedModel } from "vibe-sdk/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startPgBouncer, startPostgres } from "../../support/services.mjs";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

async function answerBehind(mode) {
  const { url, stop } = await startPgBouncer(postgres, mode);
  const store = postgresStore({ url });
  onTestFinished(() => store.close().finally(stop));
  return (await new Agent({ model: scriptedModel(["Hello."]), store }).run("Hi")).text;
}

test("the store works behind PgBouncer in session mode", async () => {
  expect(await answerBehind("session")).toBe("Hello.");
});

test.each(["transaction", "statement"])("PgBouncer in %s mode is named as the cause", async (mode) => {
  await expect(answerBehind(mode)).rejects.toThrow(/PgBouncer.*pool_mode = session/);
});
