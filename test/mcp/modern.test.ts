import { createMcpHandler } from "@modelcontextprotocol/server";
import { httpMcp } from "vibe-sdk";
import { expect, test } from "vitest";
import { serve } from "../support/mcp-double.js";
import { modernServer } from "./modern-server.mjs";
import { drive, nodeMcp } from "./support.js";

const configs = {
  stdio: () => nodeMcp(["test/mcp/modern-server.mjs", "stdio"]),
  async http() {
    const handler = createMcpHandler(modernServer, { legacy: "reject" });
    const { origin } = await serve(({ url, method, headers, raw }) =>
      handler.fetch(new Request(url, { method, headers, body: raw || undefined })),
    );
    return httpMcp({ url: origin });
  },
};

test.for(["stdio", "http"])(
  "a server that speaks only revision 2026-07-28 works over %s",
  { tags: "slow" },
  async (transport) => {
    const { call } = drive({ mcps: { s: await configs[transport]() } });
    const onCallback = () => ({ action: "accept", content: { name: "Ada" } });
    expect(await call("s__greet", { region: "eu" }, { onCallback })).toMatchObject({
      status: "completed",
      value: "Hello Ada of eu",
    });
  },
);
