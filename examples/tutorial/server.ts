import { serve } from "vibe-sdk/server";
import { agent } from "./agent.js";

const { PORT = "8642", DOMAIN, CHAT_TOKEN } = process.env;
const server = await serve(agent, {
  port: Number(PORT),
  page: true,
  token: CHAT_TOKEN,
  allowedHosts: DOMAIN ? [DOMAIN] : [],
});
console.log(`${DOMAIN ? `https://${DOMAIN}` : server.url}/#token=${server.token}`);
process.once("SIGTERM", () => server.close());
