// A support chat for two shops: uploads, refunds that a manager approves, and card numbers kept out of replies.
// docs/chat.md says how to run it.
import { serve } from "@hono/node-server";
import { serveStatic } from "@hono/node-server/serve-static";
import { Hono } from "hono";
import { setCookie } from "hono/cookie";
import { parse } from "hono/utils/cookie";
import { Agent, clientTool, fileStore, ToolError, tool } from "vibe-sdk";
import { agentHandler, type Caller } from "vibe-sdk/server";
import { z } from "zod";

type Order = { id: string; customer: string; item: string; paid: number; refunded?: number };

declare module "vibe-sdk" {
  interface RunContext {
    shop: string;
    orders: Order[];
  }
}

// These stand in for your accounts and your database.
const users = new Map<string | undefined, Caller>([
  ["ada", { id: "ada", tenant: "Acme" }],
  ["max", { id: "max", tenant: "Acme", roles: ["manager"] }],
  ["gil", { id: "gil", tenant: "Globex", roles: ["manager"] }],
]);
const orders: Record<string, Order[]> = { Acme: [{ id: "A-17", customer: "ada", item: "Kettle", paid: 40 }] };

const listOrders = tool({
  name: "list_orders",
  description: "List the customer's orders.",
  inputSchema: z.object({}),
  execute: (_, { context }) => context.orders,
});

const refund = tool({
  name: "refund",
  description: "Refund an order, in euros.",
  inputSchema: z.object({ order: z.string(), amount: z.number().positive() }),
  approver: "manager",
  execute({ order: id, amount }, { context }) {
    const order = context.orders.find((each) => each.id === id);
    if (!order || order.refunded || amount > order.paid) throw new ToolError("That cannot be refunded.");
    order.refunded = amount;
    return order;
  },
});

const agent = new Agent({
  model: "mistral-large-4",
  instructions: ({ context }) => `You are the support agent of ${context.shop}. Be brief.`,
  tools: [
    listOrders,
    refund,
    clientTool({ name: "time_zone", description: "The customer's time zone.", inputSchema: z.object({}) }),
  ],
  hooks: { redact: [{ pattern: /\b\d(?:[ -]?\d){12,18}\b/, replacement: "[card]" }] },
  store: fileStore("sessions"),
});

const api = agentHandler(agent, {
  authenticate: (request) => users.get(parse(request.headers.get("cookie") ?? "").user),
  // Made for each run and never stored, so it can hold a database handle, or the tenant's own model key.
  context: ({ user, tenant = "" }) => ({
    shop: tenant,
    orders: orders[tenant]?.filter(({ customer }) => customer === user) ?? [],
    keys: { MISTRAL_API_KEY: process.env[`${tenant.toUpperCase()}_KEY`] },
  }),
});

const app = new Hono()
  .mount("/api", api.fetch)
  // Anybody can be anybody here. Put your own sign-in in its place.
  .get("/as/:user", (c) => {
    setCookie(c, "user", c.req.param("user"), { httpOnly: true, sameSite: "Lax" });
    return c.redirect("/");
  })
  .use(serveStatic({ root: "public" }));

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}/as/ada`),
);
