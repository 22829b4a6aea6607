import { spawn } from "node:child_process";
import { resolve } from "node:path";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { onTestFinished } from "vitest";

/** An editor that has started `vibe-acp` on `host`, a `machine`. `choose` gives the kind of option that its user picks. */
export async function editor(host, { choose = () => "allow_once", fill, env = {}, args = [] } = {}) {
  const child = spawn(process.execPath, [resolve("dist/cli/vibe-acp.js"), ...args], {
    cwd: host.root,
    env: { ...host.env, ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const [updates, permissions] = [[], []];
  const { agent } = client()
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("elicitation/create", ({ params }) => fill(params))
    .onRequest("session/request_permission", async ({ params }) => {
      permissions.push(params);
      const kind = await choose(params);
      const option = params.options.find((each) => each.kind === kind);
      return { outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" } };
    })
    .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  const clientCapabilities = fill ? { elicitation: { form: {} } } : {};
  const introduction = await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION, clientCapabilities });
  const all = (kind) => updates.filter(({ sessionUpdate }) => sessionUpdate === kind);

  return {
    ...{ child, agent, introduction, updates, permissions, all },
    text: (kind = "agent_message_chunk") =>
      all(kind)
        .map(({ content }) => content.text)
        .join(""),
    /** Each call as the editor would show it now. */
    calls: () =>
      all("tool_call").map((call) =>
        Object.assign({}, call, ...all("tool_call_update").filter(({ toolCallId }) => toolCallId === call.toolCallId)),
      ),
    open: (more = {}) => agent.request("session/new", { cwd: host.cwd, mcpServers: [], ...more }),
    prompt: ({ sessionId }, text, ...blocks) =>
      agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...blocks] }),
  };
}
