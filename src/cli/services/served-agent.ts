/** The agent that `vibe serve` and `vibe worker` run. */
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Command } from "commander";
import type { Agent } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import { createAgent } from "../coding-agent/create-agent.js";
import { realFile } from "../config/files.js";
import { requireKey } from "../config/keys.js";
import { type Flags, nonEmpty } from "../flags.js";
import { report, usageError } from "../problems.js";
import { loadProject, unattendedWarnings } from "../project.js";
import { enterWorkspace } from "../workspace.js";

/** Nobody may be watching a served turn, so it gets the SDK's default limit. In the terminal a turn has none. */
const MAX_STEPS = 100;

export function withAgentArguments(command: Command): Command {
  return command
    .argument("[module]", "a file that exports an Agent (default: the coding agent, in this folder)")
    .optionsGroup("The coding agent (see vibe --help):")
    .option("--model <alias>", "its model", nonEmpty)
    .option("--agent <name>", "its profile")
    .option("--workdir <dir>", "its folder", nonEmpty)
    .option("--sandbox", "isolate its tools")
    .option("--trust", "use the folder's configuration");
}

/** The agent that the arguments of `withAgentArguments` name. */
export function servedAgent(module: string | undefined, flags: Flags): Promise<Agent> {
  if (module === undefined) return codingAgent(flags);
  const [flag] = Object.keys(flags);
  if (flag) throw usageError(`--${flag} sets up the coding agent. With a module, set it up there.`);
  return importAgent(module);
}

/** The coding agent of the current folder, as the user's configuration and these flags make it. */
async function codingAgent(flags: Flags): Promise<Agent> {
  const project = await loadProject(await enterWorkspace({ maxTurns: MAX_STEPS, ...flags }));
  const agent = createAgent(() => ({ project, model: project.model }));
  for (const { message } of unattendedWarnings(project)) report("Warning", message);
  requireKey(project.model);
  return agent;
}

/** Imports a module whose default export, or whose export `agent`, is an `Agent`. */
async function importAgent(path: string): Promise<Agent> {
  const file = resolve(path);
  if (!realFile(file)) throw usageError(`There is no module ${file}.`);
  const module = await import(pathToFileURL(file).href).catch((error: NodeJS.ErrnoException) => {
    const remedy =
      error.code === "ERR_UNKNOWN_FILE_EXTENSION" ? ' Use Node 22.18 or later, or NODE_OPTIONS="--import tsx".' : "";
    throw usageError(`Cannot load ${file}: ${messageOf(error)}.${remedy}`);
  });
  // The module may use another copy of this package, which `instanceof` would not recognise.
  const agent = [module.default, module.agent].find((value) => typeof value?.session === "function");
  if (!agent) throw usageError(`${file} exports no agent. End it with: export default new Agent({ ... })`);
  return agent;
}
