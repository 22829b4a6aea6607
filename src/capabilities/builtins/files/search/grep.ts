import { coverageOf } from "../../../../loop/permissions/permissions.js";
import { atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { type Tool, tool } from "../../../../tools/tool.js";
import { decode } from "../../../../workspace/file-text.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { reading, readRequest } from "../file-access.js";
import { findMatches } from "./matches.js";
import { fitting, remainder, SEARCH_TIMEOUT_MS } from "./walk.js";

type Args = { pattern: string; path?: string; glob?: string; max_matches?: number; offset?: number };

export function grep(workspace: Workspace): Tool {
  return tool({
    name: "grep",
    description: "Search file contents by regex (ripgrep, smart case). Skips ignored, binary and secret files.",
    inputSchema: object(
      { pattern: STRING },
      { path: STRING, glob: STRING, max_matches: atLeast(1), offset: atLeast(0) },
    ),
    outputSchema: object(
      { matches: { ...STRING, description: "Lines of path:line:text" }, match_count: INTEGER, was_truncated: BOOLEAN },
      { next: object({ offset: INTEGER }) },
    ),
    timeoutMs: SEARCH_TIMEOUT_MS,
    ...reading(workspace, async (args: Args, target, context) => {
      const { pattern, glob = "", offset = 0, max_matches = 100 } = args;
      const { byPath, isComplete } = await findMatches({ workspace, target, pattern, glob, signal: context.signal });
      const isCovered = await coverageOf(readRequest("grep", args, target.shown), context);
      const found: { path: string; line: Buffer }[] = [];
      for (const [path, lines] of [...byPath].sort(([a], [b]) => (a < b ? -1 : 1))) {
        if (path !== target.shown && !(await isCovered(readRequest("grep", args, path)))) continue;
        for (const line of lines) found.push({ path, line });
      }
      const page = found.slice(offset, offset + max_matches);
      const texts = page.map(async ({ path, line }) => `${path}:${(await decode(line)).replace(/\r$/, "")}`);
      const shown = fitting(await Promise.all(texts));
      const more = remainder(found.length, offset + shown.length, isComplete);
      return { matches: shown.join("\n"), match_count: shown.length, ...more };
    }),
  });
}
