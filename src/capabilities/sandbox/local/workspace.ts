import { delimiter, dirname } from "node:path";
import { Watchdog } from "../../../workspace/process-tree.js";
import type { OpenWorkspace, SandboxContext } from "../sandbox.js";
import type { FolderSandboxOptions } from "../sandboxes.js";
import { localFiles } from "./files.js";
import { grantedEnvironment, hostEnvironment, openFolders, packagedRipgrep } from "./host-setup.js";
import { bashArgv, LocalProcesses } from "./processes.js";

export async function openHostWorkspace(
  options: FolderSandboxOptions,
  context: SandboxContext,
): Promise<OpenWorkspace> {
  const folders = await openFolders(options, context);
  const ripgrep = (await packagedRipgrep()) ?? "rg";
  const watchdog = new Watchdog();
  // Read for each command, since a session can be given a model with another key.
  const env = () => ({
    ...hostEnvironment(context.secretEnvVars),
    // A sandboxTool needs some Node.
    PATH: [process.env.PATH || "/usr/bin:/bin", dirname(process.execPath)].join(delimiter),
    ...grantedEnvironment(options),
    [watchdog.mark]: "1",
  });
  const processes = new LocalProcesses(folders.root, env, (groups) => watchdog.watch(groups));
  return {
    ...folders,
    isolated: false,
    files: localFiles,
    spawn: (command, given) => processes.start(bashArgv(command), given),
    ripgrep: (args, given) => processes.start([ripgrep, ...args], given),
    close: () => processes.close().finally(() => watchdog.close()),
  };
}
