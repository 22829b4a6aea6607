/** Undo for files: records what each turn's tools change in a folder of the host, and puts it back on request. */
import type { Capability, WatchedCall } from "../../loop/capability.js";
import { callsAtAnyDepth, opensTurn } from "../../protocol/history.js";
import type { AgentSession } from "../../protocol/session.js";
import { VibeError } from "../../support/errors.js";
import * as is from "../../support/option-rules.js";
import { checkOptions, type Rules } from "../../support/options.js";
import type { Tool } from "../../tools/tool.js";
import type { Turns } from "./archive.js";
import type { Recorder } from "./recorder.js";

/** The options of `checkpoints`. */
export interface CheckpointOptions {
  /** The folder to watch: the `root` of the agent's host or isolated sandbox. */
  root: string;
  extraRoots?: readonly string[] | undefined;
  /**
   * Where the copies are kept. Only its owner can read what is put there. The `vibe` command uses
   * `~/.vibe/vibe-sdk/checkpoints`.
   */
  folder: string;
  /** Folders under the roots to leave alone. */
  exclude?: readonly string[] | undefined;
  /** Past this size, the oldest turns lose their copies. Default: 1 GiB. Every turn is forgotten after 30 days. */
  maxBytes?: number | undefined;
}

/** A file that a session's tools have added, modified or deleted. */
export interface ChangedFile {
  /** Relative to `root` if it lies there, and otherwise absolute. */
  path: string;
  kind: "added" | "modified" | "deleted";
  /** Whether restoring it may lose something that the session's tools did not write, such as a later edit by hand. */
  conflict: boolean;
  /**
   * The command that was running when the file changed. Given only if the user may have made that change by hand, and
   * there is no other reason for `conflict`.
   */
  during?: string;
  /** Why it cannot be restored, if it cannot. */
  problem?: string;
  /** A unified diff of the session's change. Undefined for a binary or a large file, or if there is a `problem`. */
  diff(): Promise<string | undefined>;
}

/** Which files `restore` put back, and which it did not. */
export interface RestoreResult {
  restored: string[];
  /** Files that were left as they are, because of a conflict. */
  conflicts: string[];
  failed: { path: string; problem: string }[];
}

type SessionToUndo = Pick<AgentSession, "id" | "state">;

/** A capability that can list and undo what a session did to files. */
export interface Checkpoints extends Capability {
  /** What the session's tools have changed, by path: all of it, or from the turn with this id on. */
  changes(session: SessionToUndo, turnId?: string): Promise<ChangedFile[]>;
  /**
   * Puts the files back as they were before that turn. Call it before `session.rewind`, which forgets the turn.
   * A file with a conflict is restored only if `overwrite` lists its path.
   */
  restore(
    session: SessionToUndo,
    turnId: string,
    options?: { overwrite?: readonly string[] | undefined },
  ): Promise<RestoreResult>;
}

const RULES: Rules<CheckpointOptions> = {
  root: is.TEXT,
  extraRoots: is.STRINGS,
  folder: is.TEXT,
  exclude: is.STRINGS,
  maxBytes: is.AMOUNT,
};

/** A client tool, a handoff and a tool that gives the model what was held back run no code that could write. */
function mayChangeFiles(tool: Tool): boolean {
  return tool.changesFiles !== false && !tool.answeredByHost && !tool.handsTo && !tool.isExemptFromPermissions;
}

/**
 * Keeps copies of the files that an agent changes, so that a turn can be undone. List it under `capabilities`.
 *
 * @example
 * ```ts
 * import { Agent, checkpoints, hostSandbox } from "vibe-sdk";
 *
 * const undo = checkpoints({ root: ".", folder: "/var/lib/my-app/checkpoints" });
 * const agent = new Agent({ model: "mistral-large-4", sandbox: hostSandbox({ root: "." }), capabilities: [undo] });
 * await using session = agent.session();
 * const turn = await session.runToCompletion("Rename the module.", { onApproval: () => "allow" });
 * await undo.restore(session, turn.id);
 * ```
 */
export function checkpoints(options: CheckpointOptions): Checkpoints {
  checkOptions("checkpoints()", options, RULES, { required: ["root", "folder"] });
  /**
   * By session id. The agents of a session that list this capability share one recorder, which is made by the first
   * call that may change a file.
   */
  const open = new Map<string, { agents: number; recorder?: Promise<Recorder> }>();
  /** A call reaches its own agent's watcher, and that of each agent above it. Only the first records it. */
  const watched = new WeakSet<WatchedCall>();

  async function turnsOf(session: SessionToUndo, turnId: string | undefined): Promise<Turns> {
    // A cancelled command's changes may still be on their way to the archive.
    await (await open.get(session.id)?.recorder)?.settled();
    const { history } = await session.state();
    // A subagent whose parent does not list this capability records under its own turn.
    const nested = callsAtAnyDepth(history).flatMap(({ result }) => result.payload.state.history);
    const turns = [...history, ...nested].filter(opensTurn).map(({ annotations }) => annotations.turn);
    const since = turnId === undefined ? 0 : turns.find(({ id }) => id === turnId)?.started_at;
    if (since !== undefined) return { sessionId: session.id, ids: turns.map(({ id }) => id), since };
    const remedy = "Restore the files before you rewind.";
    throw new VibeError("not_found", `This session has no turn ${JSON.stringify(turnId)}. ${remedy}`);
  }

  return {
    open(context) {
      const shared = open.get(context.sessionId) ?? { agents: 0 };
      open.set(context.sessionId, shared);
      shared.agents++;
      return {
        async watchCall(call) {
          if (call.readsOnly || !mayChangeFiles(call.tool) || watched.has(call)) return undefined;
          watched.add(call);
          shared.recorder ??= import("./recorder.js").then(({ Recorder }) => new Recorder(options, context));
          return (await shared.recorder).begin(call, context.history);
        },
        async close() {
          if (--shared.agents > 0) return;
          open.delete(context.sessionId);
          // If the recorder could not be made, the call that needed it has already failed with that error.
          await (await shared.recorder?.catch(() => undefined))?.close();
        },
      };
    },

    async changes(session, turnId) {
      const { listChanges } = await import("./restore.js");
      return listChanges(options, await turnsOf(session, turnId));
    },

    async restore(session, turnId, given = {}) {
      checkOptions("restore()", given, { overwrite: is.STRINGS });
      if (typeof turnId !== "string") throw new VibeError("invalid_input", "restore() needs the id of a turn.");
      if ((await open.get(session.id)?.recorder)?.isWatching)
        throw new VibeError("session_busy", "A tool is at work on the files. Cancel the turn, or let it end.");
      const { restore } = await import("./restore.js");
      return restore(options, await turnsOf(session, turnId), given.overwrite ?? []);
    },
  };
}
