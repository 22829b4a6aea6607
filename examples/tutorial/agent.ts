import { Agent, fileStore, tool } from "vibe-sdk";
import { z } from "zod";
import { findOrder } from "./find-order.js";

const refund = tool({
  name: "refund",
  description: "Refund an order.",
  inputSchema: z.object({ id: z.string() }),
  permission: "ask",
  execute: ({ id }) => `Refunded ${id}.`,
});

export const agent = new Agent({
  name: "support",
  model: "mistral-large-4",
  instructions: "You answer a shop's customers. Be brief.",
  tools: [findOrder, refund],
  limits: { maxCostUsd: 0.1 },
  store: fileStore("sessions"),
});
