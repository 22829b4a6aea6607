/** `vibe serve`: an agent over HTTP, with the page. */

import { Command, InvalidArgumentError } from "commander";
import { type AgentServer, serve } from "../../server/index.js";
import { realFolder, resolvePath } from "../config/files.js";
import { collect, type Flags } from "../flags.js";
import { report } from "../problems.js";
import { servedAgent, withAgentArguments } from "./served-agent.js";

type ServeFlags = Flags & { port: number; host: string; allowHost?: string[]; allowOrigin?: string[] };

const DEFAULT_PORT = 8642;

/** `argv` is what follows `vibe serve`. The process lives on after this resolves; a rejection is printed and exits 1. */
export async function runServe(argv: readonly string[]): Promise<void> {
  const command = describeCommand().parse(argv, { from: "user" });
  const { port, host, allowHost, allowOrigin, ...flags } = command.opts<ServeFlags>();
  const [module] = command.args;

  const token = process.env.VIBE_SERVER_TOKEN?.trim() || undefined;
  // A command that the agent runs must not be able to approve its own calls.
  delete process.env.VIBE_SERVER_TOKEN;
  const agent = await servedAgent(module, flags);
  const server = await serve(agent, {
    port,
    host,
    token,
    allowedHosts: allowHost,
    allowedOrigins: allowOrigin,
    // The coding agent keeps every folder's sessions in one store, and only this folder's are to be served.
    namespace: module ? undefined : realFolder(resolvePath(flags.workdir || ".")),
    // The user may have stopped the server to stop a turn, so no turn resumes by itself. The page offers to resume it.
    limits: module ? undefined : { resumeWithinMs: 0 },
    page: true,
  });
  drainOnSignal(server);

  if (!["127.0.0.1", "localhost", "::1"].includes(host))
    report(
      "Warning",
      `Listening on ${host} without TLS. Put a proxy with TLS in front, and name it with --allow-host.`,
    );
  const access = token ? "/ with the token in VIBE_SERVER_TOKEN" : `/#token=${server.token}`;
  process.stdout.write(`Serving ${agent.name ?? "the agent"} at ${server.url}${access}\n`);
}

function drainOnSignal(server: AgentServer): void {
  let draining = false;
  const stop = (): void => {
    if (draining) process.exit(1);
    draining = true;
    process.stderr.write("Waiting for running turns. Press Ctrl+C again to quit now.\n");
    void server.close().then(() => process.exit(0));
  };
  process.on("SIGINT", stop).on("SIGTERM", stop);
}

function describeCommand(): Command {
  const command = new Command("vibe serve")
    .description("Serve an agent over HTTP, with a page to watch and approve its work.")
    .option("--port <n>", "0 picks a free one", portNumber, DEFAULT_PORT)
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--allow-host <name>", "also answer to this host name; repeatable", collect)
    .option("--allow-origin <url>", "let this site's pages call; repeatable", collect);
  return withAgentArguments(command).addHelpText("after", "\nThe token is random unless VIBE_SERVER_TOKEN is set.");
}

function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("Give a port from 0 to 65535.");
  return Number(text);
}
