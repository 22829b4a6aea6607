import type { Assessment } from "../../../tools/assessment.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { reviewScript } from "./script-review.js";

/** A command runs unasked only if each part of it is understood, only reads, and reads what `read_file` may. */
export async function assessCommand(command: string, workspace: Workspace): Promise<Assessment> {
  // The review takes paths as POSIX paths. Elsewhere it finds the commands for rules, but vouches for none.
  const vouches = workspace.isolated || workspace.root.startsWith("/");
  const { parts: reviewed, readsOnly } = await reviewScript(command, workspace);
  const parts = vouches ? reviewed : reviewed.map((part) => ({ ...part, decision: "ask" as const }));
  const concern = parts.find(({ decision }) => decision !== "allow");
  return { decision: concern?.decision ?? "allow", reason: concern?.reason, readsOnly: vouches && readsOnly, parts };
}
