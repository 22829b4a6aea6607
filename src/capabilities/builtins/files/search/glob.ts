import { array, atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { Tool } from "../../../../tools/tool.js";
import { PAGE_CHARS } from "../../../../workspace/file-page.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { joinLines, plainText, renamed } from "../../model-text.js";
import { reading } from "../file-access.js";
import type { Location } from "../path-policy.js";
import { globFilter, preferExact } from "./glob-filter.js";
import {
  locateFound,
  noteOnIgnored,
  noteOnLinks,
  type Remainder,
  remainder,
  remainderText,
  SEARCH_TIMEOUT_MS,
  walk,
} from "./walk.js";

type Args = { pattern: string; path?: string; offset?: number; include_ignored?: boolean };

const MOST_GATHERED = 200_000;
const PAGE_FILES = 500;
const RESULT_SCHEMA = object(
  { files: array(STRING), was_truncated: BOOLEAN },
  { next: object({ offset: INTEGER }), note: STRING },
);

/**
 * The `glob` tool. A glob without a slash matches names at any depth, and `!` negates it. It can have 1,000 characters,
 * eight `{a,b}` groups, four `**`, and four `*` in each name. It shows the names of files that `grep` leaves out, 500
 * to a page.
 */
export function glob(workspace: Workspace): Tool {
  return tool({
    name: "glob",
    description: "Find files by name.",
    inputSchema: object({ pattern: STRING }, { path: STRING, offset: atLeast(0), include_ignored: BOOLEAN }),
    repairArguments: (given) => renamed(given, { glob: "pattern", glob_pattern: "pattern" }),
    ...plainText(RESULT_SCHEMA, resultText, { expires: true }),
    timeoutMs: SEARCH_TIMEOUT_MS,
    ...reading(workspace, async ({ pattern, offset = 0, include_ignored = false }: Args, target, context) => {
      const filter = globFilter(workspace, target, pattern);
      const list = async (includeIgnored: boolean, signal: AbortSignal) => {
        const found: Location[] = [];
        const onRecord = (record: Buffer): boolean => {
          const file = locateFound(workspace, record.toString());
          if (filter.admits(file)) found.push(file);
          return found.length < MOST_GATHERED;
        };
        const options = { target, args: ["--files"], separator: "\0", includeIgnored, signal, onRecord } as const;
        const isComplete = await walk(workspace, options);
        const files = preferExact(found, filter.isExact).map(({ shown }) => shown);
        return { found: files.sort(), isComplete, hasExact: found.some(filter.isExact) };
      };

      const { found, isComplete, hasExact } = await list(include_ignored, context.signal);
      const ignored = async (signal: AbortSignal) => {
        const all = await list(true, signal);
        return all.hasExact || found.length === 0 ? all.found : [];
      };
      const hidden = !hasExact && !include_ignored && (await noteOnIgnored(ignored, context.signal));
      if (found.length === 0) {
        const isElsewhere = /^(?:\/|~\/|\.\.\/)/.test(pattern) && !pattern.startsWith(`${target.real}/`);
        const note =
          hidden ||
          (await noteOnLinks(workspace, target, pattern, context.signal)) ||
          (isElsewhere && `Only ${target.real} was searched. Pass another folder as path.`);
        return { files: [], was_truncated: false, ...(note && { note }) };
      }
      const files = fitting(found.slice(offset, offset + PAGE_FILES));
      return { files, ...remainder(found.length, offset, files.length, isComplete, hidden || undefined) };
    }),
  });
}

/** The first of `paths` that fit in a result. */
function fitting(paths: readonly string[]): string[] {
  let room = PAGE_CHARS;
  return paths.filter((path) => {
    room -= JSON.stringify(path).length + 1;
    return room >= 0;
  });
}

function resultText(result: Remainder & { files: string[] }): string {
  const paths = result.files.map((path) => (/\p{Cc}/u.test(path) ? JSON.stringify(path) : path));
  return joinLines(paths.join("\n") || "No files.", remainderText(result));
}
