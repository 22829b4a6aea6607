// An MCP server with the two tools that a recorded conversation with Mistral calls.
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";

const server = new McpServer({ name: "lookup", version: "1" });
for (const [name, text] of Object.entries({ harbor_label: "crimson-harbor", orchard_label: "silver-orchard" })) {
  server.registerTool(name, { description: "A label." }, () => ({ content: [{ type: "text", text }] }));
}
await server.connect(new StdioServerTransport());
