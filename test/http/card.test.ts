import { sessionInput } from "vibe-sdk";
import { expect, test } from "vitest";
import { z } from "zod";
import { as, authenticate, served } from "../support/served";

test("the card lists the session inputs that the caller must give", async () => {
  const inputs = [sessionInput({ name: "user" }), sessionInput({ name: "seats", schema: z.number() })];
  const open = await served([], { inputs });
  expect((await open.remote.definition()).session_inputs).toMatchObject({
    properties: { user: { type: "string" }, seats: { type: "number" } },
    required: ["user", "seats"],
  });
  const guarded = await served([], { inputs }, { authenticate, clientInputs: ["seats"] });
  expect((await as(guarded.server, "ann").definition()).session_inputs.required).toEqual(["seats"]);
  expect(await (await served([])).remote.definition()).not.toHaveProperty("session_inputs");
});
