import { dirname, join } from "node:path";
import { type HistoryEntry, type Hooks, isNote, type JsonObject, toolCallsIn, type Workspace } from "../../index.js";
import {
  contains,
  decode,
  GUIDANCE_FILES,
  pathAndParents,
  plainText,
  realFolder,
  resolvePath,
} from "../config/files.js";
import { isDistrusted } from "../config/trust.js";
import type { Project } from "../project.js";
import { guidance } from "./instructions.js";

/** Hands the model a subfolder's AGENTS.md with the first file that it reads beneath it. */
export function nestedGuidance({ cwd, home }: Project): Hooks {
  /** For each folder, the ids of the calls whose results have included its AGENTS.md. */
  const deliveredBy = new Map<string, Set<string>>();
  return {
    async afterTool({ id, name, arguments: args, output }, { history, workspace }) {
      if (name !== "read_file" || output.status !== "completed" || output.images || !workspace) return undefined;
      const folder = realFolder(dirname(resolvePath(`${args.path}`, cwd))) ?? cwd;
      const instructions: string[] = [];
      for (const each of pathAndParents(folder).filter((each) => each !== cwd && contains(cwd, each))) {
        const text = await nestedGuidanceIn(each, workspace);
        const calls = deliveredBy.get(each) ?? new Set();
        if (!text || seesAnyOf(calls, history) || isDistrusted(each, cwd, home)) continue;
        deliveredBy.set(each, calls.add(id));
        instructions.unshift(text);
      }
      if (instructions.length === 0) return undefined;
      return { value: { ...(output.value as JsonObject), instructions: instructions.join("\n\n") } };
    },
  };
}

/**
 * Whether the model can still see one of these calls. It cannot see its subagents' calls, nor those that a compaction
 * or a rewind has taken away.
 */
function seesAnyOf(calls: ReadonlySet<string>, history: readonly HistoryEntry[]): boolean {
  const summaries = history.flatMap((entry) => (isNote(entry, "compaction") && entry.payload.content) || []);
  return toolCallsIn(history, summaries.at(-1)?.keep_from).some(({ call }) => calls.has(call.payload.id));
}

/** Reads through the workspace, so that it can reach nothing that the agent's tools cannot. */
async function nestedGuidanceIn(folder: string, { root, files }: Workspace): Promise<string | undefined> {
  for (const file of GUIDANCE_FILES.map((name) => join(folder, name))) {
    if ((await files.stat(file))?.kind !== "file") continue;
    if (!contains(root, await files.resolve(file))) return undefined;
    const bytes = await process.getBuiltinModule("node:stream/consumers").buffer(files.read(file));
    return guidance(file, plainText(decode(bytes), file));
  }
  return undefined;
}
