/** The life of a session's workspace: opening, hooks, sharing with subagents and closing. */
import type { CapabilityContext, Provision } from "../../loop/capability.js";
import { NOTE_TYPES } from "../../protocol/record.js";
import { messageOf, VibeError } from "../../support/errors.js";
import type { Tool } from "../../tools/tool.js";
import type { Workspace } from "../../workspace/workspace.js";
import {
  describeLosses,
  hadNothingToLose,
  isEmpty,
  isWorkspaceNote,
  lossesSince,
  pastOf,
  refusingOpenCalls,
} from "./reopening.js";
import { RunningCalls } from "./running-calls.js";
import type { OpenWorkspace, Sandbox, SandboxContext } from "./sandbox.js";

export type ToolsFor = (workspace: Workspace) => Promise<readonly Tool[]>;

/**
 * For each open workspace, what a subagent with the same sandbox is given. That has no `close`, since the parent owns
 * the workspace.
 */
const shares = new WeakMap<Workspace, { sandbox: Sandbox; provision: Provision }>();

export async function provideWorkspace(
  sandbox: Sandbox,
  toolsFor: ToolsFor,
  { sessionId, secretEnvVars, input, history, inherited, note }: CapabilityContext,
): Promise<Provision> {
  const share = inherited && shares.get(inherited);
  if (share?.sandbox === sandbox) return share.provision;

  const past = pastOf(history);
  const calls = new RunningCalls();
  const context = { sessionId, secretEnvVars, input, reopened: past !== undefined, permit: calls.permit };
  const workspace = await sandbox.open(context);
  try {
    let losses = past && (await lossesSince(past, workspace));
    if (!losses || losses.files === "lost") await runHook(sandbox, "onCreate", workspace, context);
    // Decided after the hook, which may also set up what lies outside the root.
    if (past && (await hadNothingToLose(past, workspace))) losses = undefined;

    const place = { root: workspace.root, storage_id: workspace.storageId ?? null };
    const message = describeLosses(losses ?? {});
    const made = calls.watching(await toolsFor(workspace));
    const tools = losses && losses.files !== "kept" ? refusingOpenCalls(made, history, message) : made;
    if (!past) note(NOTE_TYPES.workspaceOpened, { ...place, empty: await isEmpty(workspace) });
    else if (message) note(NOTE_TYPES.workspaceReset, { ...place, ...losses, message });
    // An earlier warning stays, since the model may not have acted on it yet.
    const warning = message || describeLosses(past?.note ?? {});

    const provision = { workspace, tools, instructions: `${describe(workspace)} ${warning}`.trim() };
    shares.set(workspace, { sandbox, provision });
    return {
      ...provision,
      refresh() {
        // A rewind can take the note away, but not the files.
        if (!history.some(isWorkspaceNote)) note(NOTE_TYPES.workspaceOpened, place);
      },
      close: () => runHook(sandbox, "onDestroy", workspace, context).finally(() => workspace.close()),
    };
  } catch (error) {
    await workspace.close();
    throw error;
  }
}

function describe({ root, extraRoots, emulated, rules }: Workspace): string {
  const extras = extraRoots.length > 0 ? ` It also includes ${extraRoots.join(", ")}.` : "";
  const shell = emulated ? " Its shell is emulated: no git, node or network." : "";
  return `The workspace root is ${root}.${extras}${shell}${rules ? ` ${rules}` : ""}`;
}

async function runHook(
  sandbox: Sandbox,
  name: "onCreate" | "onDestroy",
  workspace: OpenWorkspace,
  context: SandboxContext,
): Promise<void> {
  try {
    await sandbox[name]?.(workspace, context);
  } catch (cause) {
    throw new VibeError("hook_failed", `The sandbox's ${name} hook failed: ${messageOf(cause)}`, { cause });
  }
}
