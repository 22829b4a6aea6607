import { array, atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { type Tool, tool } from "../../../../tools/tool.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { reading } from "../file-access.js";
import { fitting, globFilter, locateFound, remainder, SEARCH_TIMEOUT_MS, walk } from "./walk.js";

type Args = { pattern: string; path?: string; offset?: number };

const MOST_GATHERED = 200_000;
const PAGE_FILES = 500;

export function glob(workspace: Workspace): Tool {
  return tool({
    name: "glob",
    description: "Find files by a pattern such as *.ts or src/**/test*. Skips ignored files.",
    inputSchema: object({ pattern: STRING }, { path: STRING, offset: atLeast(0) }),
    outputSchema: object({ files: array(STRING), was_truncated: BOOLEAN }, { next: object({ offset: INTEGER }) }),
    timeoutMs: SEARCH_TIMEOUT_MS,
    ...reading(workspace, async ({ pattern, offset = 0 }: Args, target, { signal }) => {
      const isWanted = globFilter(workspace, target, pattern);
      const found: string[] = [];
      const isComplete = await walk(workspace, {
        target,
        args: ["--files"],
        separator: "\0",
        signal,
        onRecord(record) {
          const file = locateFound(workspace, record.toString());
          if (isWanted(file)) found.push(file.shown);
          return found.length < MOST_GATHERED;
        },
      });
      const files = fitting(found.sort().slice(offset, offset + PAGE_FILES));
      return { files, ...remainder(found.length, offset + files.length, isComplete) };
    }),
  });
}
