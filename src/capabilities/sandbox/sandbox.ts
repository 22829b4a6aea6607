import type { Capability, CapabilityContext } from "../../loop/capability.js";
import type { MaybePromise } from "../../support/async.js";
import type { JsonObject } from "../../support/json.js";
import type { SessionInput } from "../../tools/tool.js";
import type { Workspace } from "../../workspace/workspace.js";
import type { ToolsFor } from "./session-workspace.js";

/**
 * Where an agent's files live and its commands run. One sandbox serves many sessions, and opens a workspace for each.
 *
 * Set `isolated` only if nothing in it can reach the host. Set `storageId` to a name for the place where its files are
 * kept, or they count as lost on reopening. Its `context.permit` asks the user in the middle of a command.
 */
export interface Sandbox<Opened extends OpenWorkspace = OpenWorkspace> extends SandboxHooks<Opened> {
  open(context: SandboxContext): Promise<Opened>;
}

/**
 * Your code for the start and the end of a workspace. Every sandbox takes these options.
 *
 * If `onCreate` throws, the turn fails with `hook_failed`. If `onDestroy` does, `close()` rejects, and `agent.run` with
 * `cleanup_failed`. The workspace is closed either way.
 *
 * When a session is reopened, its files are `kept` in the same folder, `moved` in another folder or machine that has
 * files, and otherwise `lost`. `onCreate` runs again only if they are lost, or if the workspace was empty when it first
 * opened, is still empty and in the same place, and no tool call has started since. In that second case, the files
 * count as kept.
 *
 * Unless the files were kept and no background process had been started, the model is told in its instructions. The
 * host gets a `state` entry of type `workspace_reset`, with `{ root, files, processes, message }`. A session's first
 * workspace is recorded as `workspace_opened`.
 */
export interface SandboxHooks<Opened extends Workspace = Workspace> {
  /** The session inputs that the sandbox or its hooks read. */
  readonly inputs?: readonly SessionInput[] | undefined;
  /** Seeds a workspace before the session's first step. A reopened session runs it only if its files are gone. */
  onCreate?(workspace: Opened, context: SandboxContext): MaybePromise<unknown>;
  /** Collects results each time the session closes, while the workspace still works. */
  onDestroy?(workspace: Opened, context: SandboxContext): MaybePromise<unknown>;
}

/** What a sandbox knows of the session that it opens a workspace for. */
export interface SandboxContext extends Pick<CapabilityContext, "sessionId" | "secretEnvVars" | "input"> {
  /** The session had a workspace before, perhaps in another process. */
  readonly reopened: boolean;
  /**
   * Asks whether a running command may do something more, such as reach a host. The agent's permissions judge it as a
   * call of `tool`, and by default the user is asked. Gives false if none of the workspace's tools is running.
   */
  permit?(request: SandboxRequest): Promise<boolean>;
}

/** Something more that a running command needs permission for, such as reaching a host. */
export interface SandboxRequest {
  tool: string;
  arguments: JsonObject;
  /** For the user. */
  reason: string;
  /** A name under which the user can allow such requests for the session, or always. */
  pattern?: string | undefined;
}

/** What a sandbox opens for a session: a workspace that can also be closed. */
export interface OpenWorkspace extends Workspace {
  /**
   * Names the place where the files are kept, so that a reopened session can tell whether it has the same files. Leave
   * it unset if the files do not outlast the workspace.
   */
  readonly storageId?: string | undefined;
  /** Ends every process. */
  close(): Promise<void>;
}

export function sandboxCapability(sandbox: Sandbox, toolsFor: ToolsFor): Capability {
  return {
    inputs: sandbox.inputs,
    open: async (context) => (await import("./session-workspace.js")).provideWorkspace(sandbox, toolsFor, context),
  };
}
