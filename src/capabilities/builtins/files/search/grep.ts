import { ToolResult } from "../../../../protocol/tool-result.js";
import type { JsonObject } from "../../../../support/json.js";
import { atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { Tool } from "../../../../tools/tool.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { plainText, renamed } from "../../model-text.js";
import { reading, readRequest } from "../file-access.js";
import { lookAlikePattern } from "../look-alikes.js";
import { AFTER_PATH, describeMatches, resultText } from "./grep-rows.js";
import { findMatches, type Match } from "./matches.js";
import { noteOnIgnored, remainder, SEARCH_TIMEOUT_MS, searchAgain } from "./walk.js";

type Args = {
  pattern: string;
  path?: string;
  glob?: string;
  context?: number;
  max_matches?: number;
  offset?: number;
  include_ignored?: boolean;
};

const MOST_CONTEXT_LINES = 100;
const IGNORE_CASE_NAMES = ["ignore_case", "ignoreCase", "case_insensitive", "-i"];
const NO_MATCHES = { matches: "", match_count: 0, was_truncated: false };
const LOOKS_ALIKE = "These only look like the pattern: a space, a quote, a dash or an accent differs.";
const RESULT_SCHEMA = object(
  { matches: { ...STRING, description: "Lines of path:line:text" }, match_count: INTEGER, was_truncated: BOOLEAN },
  { next: object({ offset: INTEGER }), note: STRING },
);

/**
 * The `grep` tool. Lines of `context` read `path:line-text`. For a long run of such lines, the model is given their
 * range in place of each number. Once a search is approved, the rule or function that asked about it hides no file from
 * it.
 */
export function grep(workspace: Workspace): Tool {
  return tool({
    name: "grep",
    description: "Search files by regex, in smart case.",
    inputSchema: object(
      { pattern: STRING },
      {
        path: STRING,
        glob: STRING,
        context: { ...INTEGER, maximum: MOST_CONTEXT_LINES },
        max_matches: atLeast(1),
        offset: atLeast(0),
        include_ignored: BOOLEAN,
      },
    ),
    repairArguments,
    ...plainText(RESULT_SCHEMA, resultText, { expires: true }),
    timeoutMs: SEARCH_TIMEOUT_MS,
    ...reading(workspace, async (args: Args, target, context) => {
      const { pattern, glob = "", offset = 0, max_matches = 100, include_ignored = false } = args;
      const isCovered = await context.permissions.within(readRequest("grep", args, target.shown));
      const search = async (pattern: string, includeIgnored: boolean, signal: AbortSignal) => {
        const { byPath, isComplete } = await findMatches({ workspace, target, pattern, glob, includeIgnored, signal });
        const found: Match[] = [];
        for (const [path, matches] of [...byPath].sort(([a], [b]) => (a < b ? -1 : 1))) {
          if (path !== target.shown && !(await isCovered(readRequest("grep", args, path)))) continue;
          found.push(...matches);
        }
        return { found, isComplete };
      };

      let { found, isComplete } = await search(pattern, include_ignored, context.signal);
      if (found.length === 0 && !include_ignored && target.kind === "directory") {
        const ignored = async (signal: AbortSignal) =>
          (await search(pattern, true, signal)).found.map(({ path }) => path);
        const { note } = await noteOnIgnored(ignored, context.signal);
        if (note) return { ...NO_MATCHES, note };
      }
      if (found.length === 0 && pattern.includes("\\|"))
        return { ...NO_MATCHES, note: 'Here \\| is a literal bar. For "or", write |.' };
      const loose = found.length === 0 ? lookAlikePattern(pattern) : pattern;
      if (loose !== pattern) {
        const alike = await searchAgain((signal) => search(loose, include_ignored, signal), context.signal);
        if (alike) ({ found, isComplete } = alike);
      }
      const page = found.slice(offset, offset + max_matches);
      const shown = await describeMatches(workspace, page, args.context ?? 0, context.secrets);
      const gotAllItAskedFor = shown.length === args.max_matches;
      const more = remainder(found.length, offset, shown.length, isComplete);
      const value = {
        matches: shown.join("\n"),
        match_count: shown.length,
        ...more,
        ...(loose !== pattern && shown.length > 0 && { note: `${LOOKS_ALIKE} ${more.note ?? ""}`.trim() }),
        was_truncated: more.was_truncated && !gotAllItAskedFor,
      };
      const paths_with_times = [...new Set(page.map(({ path }) => path))].filter((path) => AFTER_PATH.test(path));
      return paths_with_times.length > 0 ? new ToolResult({ value, annotations: { paths_with_times } }) : value;
    }),
  });
}

function repairArguments(given: JsonObject): JsonObject {
  const names = { query: "pattern", include: "glob", limit: "max_matches", context_lines: "context", "-C": "context" };
  const args = renamed(given, names);
  const honoursIgnoreFiles = String(args.use_default_ignore).toLowerCase();
  if (honoursIgnoreFiles === "false") args.include_ignored = true;
  if (["true", "false"].includes(honoursIgnoreFiles)) delete args.use_default_ignore;
  const caseFlag = IGNORE_CASE_NAMES.find((name) => String(args[name]) === "true");
  if (caseFlag && typeof args.pattern === "string") {
    args.pattern = `(?i)${args.pattern}`;
    delete args[caseFlag];
  }
  // Several globs, as a list or as "*.py,*.go".
  const globs = typeof args.glob === "string" && !args.glob.includes("{") ? args.glob.split(/[, ]+/) : args.glob;
  if (Array.isArray(globs) && globs.length > 1 && globs.every((glob) => /^\*\.[\w.]+$/.test(String(glob)))) {
    args.glob = `{${globs.join(",")}}`;
  }
  return args;
}
