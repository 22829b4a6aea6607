import { ToolResult } from "../../../../protocol/tool-result.js";
import type { JsonObject } from "../../../../support/json.js";
import { atLeast, BOOLEAN, INTEGER, object, STRING } from "../../../../support/json-schema.js";
import { tool } from "../../../../tools/define.js";
import type { Tool } from "../../../../tools/tool.js";
import type { Workspace } from "../../../../workspace/workspace.js";
import { plainText, renamed } from "../../model-text.js";
import { reading, readRequest } from "../file-access.js";
import { lookAlikePattern } from "../look-alikes.js";
import { globFilter, preferExact } from "./glob-filter.js";
import { AFTER_PATH, describeMatches, resultText } from "./grep-rows.js";
import { BINARY_ADVICE, findMatches, type Match, type Search } from "./matches.js";
import {
  locateFound,
  noteNaming,
  noteOnIgnored,
  noteOnLinks,
  PatternError,
  remainder,
  SEARCH_TIMEOUT_MS,
  searchAgain,
} from "./walk.js";

type Args = {
  pattern: string;
  path?: string;
  glob?: string;
  context?: number;
  max_matches?: number;
  offset?: number;
  include_ignored?: boolean;
};

type Found = { found: Match[]; isComplete: boolean; note?: string | undefined };

const MOST_CONTEXT_LINES = 100;
/** What other agents' search tools call the arguments. */
const OTHER_NAMES = {
  ...{ query: "pattern", regex: "pattern", include: "glob", file_pattern: "glob", context_lines: "context" },
  ...{ limit: "max_matches", head_limit: "max_matches", max_results: "max_matches" },
  ...{ ignore_case: "-i", case_insensitive: "-i", case_sensitive: "case_sensitive" },
  ...{ fixed_strings: "literal", "-F": "literal", line_numbers: "-n" },
};
const AS_PLAIN_TEXT = "The pattern is a regex, and as one it finds nothing. These have it as plain text.";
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
      const filter = globFilter(workspace, target, glob);
      const search = async (signal: AbortSignal, changes: Partial<Search> = {}): Promise<Found> => {
        const asked = { workspace, target, pattern, glob, includeIgnored: include_ignored, signal };
        const { byPath, isComplete, cutShort } = await findMatches({ ...asked, ...changes });
        const found: Match[] = [];
        const paths = preferExact([...byPath.keys()].sort(), (path) => filter.isExact(locateFound(workspace, path)));
        for (const path of paths) {
          if (path !== target.shown && !(await isCovered(readRequest("grep", args, path)))) continue;
          found.push(...(byPath.get(path) ?? []));
        }
        const shown = cutShort.filter((path) => found.some((match) => match.path === path));
        return { found, isComplete, note: noteNaming("Searched only up to a NUL byte", shown, BINARY_ADVICE) };
      };

      const { found, isComplete, note } = await searchAsMeant(search, args, {
        workspace,
        target,
        signal: context.signal,
      });
      const page = found.slice(offset, offset + max_matches);
      const shown = await describeMatches(workspace, page, args.context ?? 0, context.secrets);
      const gotAllItAskedFor = shown.length === args.max_matches;
      const more = remainder(found.length, offset, shown.length, isComplete, note);
      const value = {
        matches: shown.join("\n"),
        match_count: shown.length,
        ...more,
        was_truncated: more.was_truncated && !gotAllItAskedFor,
      };
      const paths_with_times = [...new Set(page.map(({ path }) => path))].filter((path) => AFTER_PATH.test(path));
      return paths_with_times.length > 0 ? new ToolResult({ value, annotations: { paths_with_times } }) : value;
    }),
  });
}

/** Searches as asked. If that finds nothing, it tries other readings of the pattern, or says what hid the matches. */
async function searchAsMeant(
  search: (signal: AbortSignal, changes?: Partial<Search>) => Promise<Found>,
  { pattern, glob, include_ignored }: Args,
  { workspace, target, signal }: Pick<Search, "workspace" | "target" | "signal">,
): Promise<Found> {
  const readAs = async (other: string, note: string): Promise<Found | undefined> => {
    const result = other !== pattern && (await searchAgain((signal) => search(signal, { pattern: other }), signal));
    return result && result.found.length > 0 ? { ...result, note } : undefined;
  };
  // A pattern whose only signs are dots and bars matches its own text already, and one with escapes is meant as a regex.
  const asPlainText = () =>
    /[()[{+?*$^]/.test(pattern) && !pattern.includes("\\") ? readAs(escaped(pattern), AS_PLAIN_TEXT) : undefined;
  const pathsWith = (changes: Partial<Search>) => async (signal: AbortSignal) =>
    (await search(signal, changes)).found.map(({ path }) => path);

  const first = await search(signal).catch(async (error: unknown) => {
    const plain = error instanceof PatternError && !pattern.includes("\n") && (await asPlainText());
    if (!plain) throw error;
    return plain;
  });
  if (first.found.length > 0) return first;
  const plain = await asPlainText();
  if (plain) return plain;
  const isFolder = target.kind === "directory";
  const hidden = isFolder && !include_ignored && (await noteOnIgnored(pathsWith({ includeIgnored: true }), signal));
  if (hidden) return { ...first, note: hidden };
  if (pattern.includes("\\|")) return { ...first, note: 'Here \\| is a literal bar. For "or", write |.' };
  const alike = await readAs(lookAlikePattern(pattern), LOOKS_ALIKE);
  if (alike || !isFolder) return alike ?? first;
  // The emulation of ripgrep reads no binary file.
  const binary = workspace.emulated ? [] : await searchAgain(pathsWith({ includeBinary: true }), signal);
  const note = noteNaming("Files with a NUL byte match", binary ?? [], BINARY_ADVICE);
  const namesFiles = glob && !/^!|^(?:\*\*\/)?\*/.test(glob);
  return { ...first, note: note ?? (namesFiles ? await noteOnLinks(workspace, target, glob, signal) : undefined) };
}

/** A pattern that matches `text` itself. A flag for letter case at its start stays a flag. */
function escaped(text: string): string {
  return text.replace(/^\(\?-?i\)|([\\.+*?()|[\]{}^$])/g, (flag, sign?: string) => (sign ? `\\${sign}` : flag));
}

function repairArguments(given: JsonObject): JsonObject {
  const args = renamed(given, OTHER_NAMES);
  /** Takes out a flag that is true or false. Any other value stays, for validation to refuse. */
  const take = (name: string): boolean | undefined => {
    const value = String(args[name]).toLowerCase();
    if (value !== "true" && value !== "false") return undefined;
    delete args[name];
    return value === "true";
  };
  if (take("use_default_ignore") === false) args.include_ignored = true;
  // A result always has the lines and their numbers.
  take("-n");
  if (args.output_mode === "content") delete args.output_mode;
  if (typeof args.pattern === "string") {
    const pattern = take("literal") ? escaped(args.pattern) : args.pattern;
    const heedsCase = take("case_sensitive");
    const ignoresCase = heedsCase === undefined ? take("-i") : !heedsCase;
    args.pattern = ignoresCase === undefined ? pattern : `(?${ignoresCase ? "" : "-"}i)${pattern}`;
  }
  // Lines after a match, or before it, are among those around it.
  for (const name of ["-A", "-B", "-C"].filter((name) => /^\d+$/.test(String(args[name])))) {
    args.context = Math.max(Number(args.context) || 0, Number(args[name]));
    delete args[name];
  }
  if (Array.isArray(args.glob) && args.glob.every((glob) => typeof glob === "string")) args.glob = args.glob.join(",");
  return args;
}
