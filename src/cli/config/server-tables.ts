/** Adds and removes `[[mcp_servers]]` tables. It edits the lines of the file, so that the user's comments stay. */
import { isDeepStrictEqual } from "node:util";
import { parse, stringify } from "smol-toml";
import { configError, usageError } from "../problems.js";
import { readText, rewriteText } from "./files.js";
import { LAYER, type McpServerConfig } from "./schema.js";
import { readToml } from "./toml-file.js";
import { asToolName } from "./tool-names.js";

const SERVER_HEADER = /^\s*\[\[\s*mcp_servers\s*\]\]/;
/** The header of any table, except of one inside a server, such as `[mcp_servers.env]`. */
const OUTER_HEADER = /^\s*\[(?!\s*mcp_servers\s*\.)\[?\s*[\w"'-][^,]*\]\s*(#.*)?$/;
const BLANK_OR_COMMENT = /^\s*(#|$)/;

export function addServer(file: string, server: McpServerConfig): void {
  const { lines, names } = readServers(file);
  if (names.some((name) => asToolName(name) === asToolName(server.name))) {
    throw usageError(`There is already a server "${server.name}". Remove it first: vibe mcp remove ${server.name}`);
  }
  rewriteText(file, `${lines.join("\n").trimEnd()}\n\n${stringify({ mcp_servers: [server] })}`.trimStart());
}

export function removeServer(file: string, name: string): void {
  const { lines, names } = readServers(file);
  const index = names.indexOf(name);
  if (index < 0) throw usageError(`${file} has no server "${name}". It has: ${names.join(", ") || "none"}.`);
  const text = withoutServer(lines, index).join("\n");

  // A line inside a long string can look like a header, so the result is checked against the parsed file.
  const before = parse(lines.join("\n"));
  const expected = { ...before, mcp_servers: (before.mcp_servers as unknown[]).toSpliced(index, 1) };
  if (!isDeepStrictEqual({ mcp_servers: [], ...tryParse(text) }, expected)) {
    throw configError(`Cannot find the lines of "${name}" in ${file}. Remove them in an editor.`);
  }
  rewriteText(file, text);
}

function withoutServer(lines: readonly string[], index: number): string[] {
  const headers = lines.flatMap((line, at) => (SERVER_HEADER.test(line) ? at : []));
  const start = headers[index] ?? 0;
  const nextTable = lines.findIndex((line, at) => at > start && OUTER_HEADER.test(line));
  const upToNextTable = nextTable < 0 ? lines : lines.slice(0, nextTable);
  // Comments just above the next table are about that table, so they stay.
  let end = upToNextTable.findLastIndex((line) => !BLANK_OR_COMMENT.test(line)) + 1;
  if (lines[end] === "") end++;
  return lines.toSpliced(start, end - start);
}

/**
 * The file's lines, and the names of its servers. TOML lets no table be added to a list that is written as
 * `mcp_servers = [...]`, so such a list is rewritten as `[[mcp_servers]]` tables at the end.
 */
function readServers(file: string): { lines: string[]; names: string[] } {
  const names = readToml(file, LAYER)?.value.mcp_servers?.map(({ name }) => name) ?? [];
  const lines = (readText(file) ?? "").split("\n");
  const start = lines.findIndex((line) => /^\s*mcp_servers\s*=/.test(line));
  if (start < 0) return { lines, names };
  const parseUpTo = (end: number) => tryParse(lines.slice(start, end + 1).join("\n"));
  // The list ends on the first line at which it can be parsed.
  const end = lines.findIndex((_, at) => at >= start && parseUpTo(at));
  const tables = names.length > 0 ? ["", ...stringify(parseUpTo(end)).split("\n")] : [];
  return { lines: [...lines.toSpliced(start, end + 1 - start), ...tables], names };
}

function tryParse(text: string): Record<string, unknown> | undefined {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}
