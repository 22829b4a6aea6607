/** Reads a TOML file against a schema, and names the line of whatever is wrong. */
import { parse, TomlError } from "smol-toml";
import * as v from "valibot";
import { configError } from "../problems.js";
import { readText } from "./files.js";

type Path = readonly unknown[];

const MAY_END_A_VALUE = /[\]}]\s*(#.*)?$|"""|'''/;
/** Common causes of a syntax error that the parser's own message does not point to. */
const HINTS: [sign: RegExp, hint: string][] = [
  [/^[^#"']*[“”‘’]/, "Replace the curly quotes with straight ones."],
  [/^[^#"']*[\u00a0\u200b\ufeff]/, "Replace the no-break or zero-width space, which looks like a plain one."],
  [/"[^"]*\\[^"\\]/, "Put a Windows path in single quotes, where a backslash is no escape."],
];

export interface TomlFile<Value> {
  readonly file: string;
  /** What the schema has read of `given`. It has no unknown keys. */
  readonly value: Value;
  readonly given: unknown;
  /** `file:line` of the value at this path. */
  locate(path: Path): string;
}

/** Undefined if there is no such file. */
export function readToml<Schema extends v.GenericSchema>(
  file: string,
  schema: Schema,
): TomlFile<v.InferOutput<Schema>> | undefined {
  const text = readText(file);
  if (text === undefined) return undefined;
  const locate = (path: Path): string => `${file}:${lineOf(text, path)}`;
  try {
    const given = parse(text);
    return { file, value: checked(schema, given, locate), given, locate };
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the message quotes the file, which may hold a key.
    const line = text.split("\n")[error.line - 1] ?? "";
    const hint = HINTS.find(([sign]) => sign.test(line))?.[1] ?? "";
    throw configError(`${file}:${error.line}: ${error.message.split("\n")[0]}. ${hint}`.trimEnd());
  }
}

export function checked<Schema extends v.GenericSchema>(
  schema: Schema,
  data: unknown,
  locate: (path: Path) => string,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, data, { abortEarly: true, message: ({ expected }) => `must be ${expected}` });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = issue.path?.map(({ key }) => key) ?? [];
  const name = path.filter((key) => typeof key === "string").join(".");
  const missing = issue.input === undefined;
  throw configError(
    `${locate(missing ? path.slice(0, -1) : path)}: ${name} ${missing ? "is missing" : issue.message}.`,
  );
}

/**
 * The line that sets `path`. The parser keeps no positions, so this is a binary search for the shortest start of the
 * file in which the path exists.
 */
function lineOf(text: string, path: Path): number {
  const lines = text.split("\n");
  /** Whether the path exists once the statement that is on this line has ended. */
  const isSetBy = (line: number): boolean => {
    for (let end = line; end <= lines.length; end++) {
      if (end > line && !MAY_END_A_VALUE.test(lines[end - 1] ?? "")) continue;
      try {
        const data: unknown = parse(lines.slice(0, end).join("\n"));
        return path.reduce((value, key) => (value as Record<string, unknown>)?.[key as string], data) !== undefined;
      } catch {
        // The statement goes on in the next line.
      }
    }
    return true;
  };
  let [low, high] = [1, lines.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isSetBy(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
