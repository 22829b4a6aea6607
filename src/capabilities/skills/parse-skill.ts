/** Reads the text of a SKILL.md: YAML front matter, then the instructions. */
import { type Document, isScalar, parseDocument } from "yaml";
import { messageOf } from "../../support/errors.js";
import { isObject, type JsonObject } from "../../support/json.js";
import { faultOf, type SkillDefinition } from "./skill.js";

export class SkillSyntaxError extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

/** Throws a `SkillSyntaxError`. */
export function parseSkill(text: string, folderName: string): SkillDefinition {
  const lines = text.split(/\r\n?|\n/);
  const opening = lines.findIndex((line) => line.trim());
  if (lines[opening]?.trim() !== "---") {
    throw new SkillSyntaxError(Math.max(opening, 0) + 1, "Start the file with front matter: ---, a description, ---.");
  }
  const closing = lines.findIndex((line, index) => index > opening && line.trimEnd() === "---");
  if (closing < 0) throw new SkillSyntaxError(opening + 1, "The front matter never ends. Close it with a line of ---.");

  // Blank lines stand in for the opening, so that the parser counts lines as the file does.
  const front = lines.slice(0, closing).map((line, index) => (index > opening ? line.replaceAll("\u00a0", " ") : ""));
  const fields = fieldsOf(withProseQuoted(outdented(front)));
  const refuse = (key: string, message: string): never => {
    const index = front.findIndex((line) => keyOf(line.split(":", 1)[0] ?? "") === key);
    throw new SkillSyntaxError((index < 0 ? opening : index) + 1, message);
  };
  const textAt = (key: string): string | undefined => {
    const value = fields.get(key) ?? "";
    return typeof value === "string"
      ? value.trim() || undefined
      : refuse(key, `${key} must be text. Put it in quotes.`);
  };
  const flagAt = (key: string): boolean | undefined => {
    const value = textAt(key);
    if (value && !/^(true|yes|on|false|no|off)$/i.test(value)) refuse(key, `${key} must be true or false.`);
    return value === undefined ? undefined : /^(true|yes|on)$/i.test(value);
  };
  const [tools, metadata] = [fields.get("allowed-tools"), fields.get("metadata")];

  const skill = {
    name: textAt("name") ?? folderName,
    description: textAt("description") ?? "",
    content: lines
      .slice(closing + 1)
      .join("\n")
      .trim(),
    userInvocable: flagAt("user-invocable"),
    disableModelInvocation: flagAt("disable-model-invocation"),
    allowedTools: Array.isArray(tools) ? tools.map(String) : textAt("allowed-tools")?.match(TOOL_IN_LIST)?.slice(),
    license: textAt("license"),
    compatibility: textAt("compatibility"),
    metadata: isObject(metadata) ? (metadata as JsonObject) : undefined,
  };
  const fault = faultOf(skill);
  return fault ? refuse(fault.field, fault.message) : skill;
}

/** One tool in a list such as `read_file, Bash(git log *)`. */
const TOOL_IN_LIST = /[^\s,(]+(?:\([^)]*\))?/g;
/** YAML forbids `argument-hint: [a] [b]` and a second colon in a line, yet many skills have them. */
const UNQUOTED_VALUE = /^([\w-]+:\s+)([^\s"'|>{].*)$/;

const PROSE_FIELD = /^(["']?(?:description|compatibility)["']?\s*:)(.*)/i;

/** A comment, YAML's end mark or a key. Only a line such as `Use when: …` goes on with the text above it. */
const NEXT_FIELD = /^(?:#|\.{3}\s*$|[^\s:]+:(?!\/\/)|(?!Use )\S.*:(?:\s|$))/;
/** A path from drive C or D, or an escape for a character that no description has: `"src\bin"`, `"src\test"`. */
const LITERAL_BACKSLASH = /\b[CD]:\\\w\w|\\(?:[0abefvLNP]|[rt]\w)/;
/** An escape that no path has by chance, so its writer meant the others too. */
const DELIBERATE_ESCAPE = /\\["\\ux\n]/;

/** Removes the first field's indent from every line, since a pasted block may be indented as a whole. */
function outdented(front: readonly string[]): string[] {
  const indent = /^[ \t]*(?=[^\s#])/m.exec(front.join("\n"))?.[0] ?? "";
  return front.map((line) => (line.startsWith(indent) ? line.slice(indent.length) : line));
}

/**
 * People write a description as a sentence, in which YAML would take `#` for a comment, `&` or `!` for an anchor or
 * a tag, and brackets for a list. Unless it is in YAML's own quotes or block form, it is taken as written.
 */
function withProseQuoted(front: readonly string[]): string[] {
  const lines = [...front];
  for (const [start, line] of front.entries()) {
    const [, key, first] = PROSE_FIELD.exec(line) ?? [];
    if (first === undefined) continue;
    let end = start + 1;
    while (end < front.length && !NEXT_FIELD.test(front[end] as string)) end++;
    const value = [first, ...front.slice(start + 1, end)].join("\n").trim();
    const isList = !first.trim() && value.startsWith("- ");
    if (isList || isMeantAsYaml(value)) continue;
    // As in YAML, a line break is a space, and an empty line is a line break.
    // A block that YAML refuses, for its tabs, is read in the same way without its sign.
    const paragraphs = value
      .replace(/^[|>][+-]?\n\s*/, "")
      .split(/\n\s*\n/)
      .map((each) =>
        each
          .split("\n")
          .map((part) => part.trim())
          .join(" "),
      );
    const text = paragraphs.join("\n").replace(/^(["'])(.*)\1$/s, "$2");
    lines.fill("", start, end)[start] = `${key} ${JSON.stringify(text)}`;
  }
  return lines;
}

/** Whether a value is in YAML's quotes or block form, and YAML would lose nothing that was meant as text. */
function isMeantAsYaml(value: string): boolean {
  if (!/^["'|>]/.test(value)) return false;
  const document = parseDocument(`key: ${value}`);
  const node = document.get("key", true);
  if (document.errors.length > 0 || !isScalar(node)) return false;
  if (value.startsWith('"') && LITERAL_BACKSLASH.test(value) && !DELIBERATE_ESCAPE.test(value)) return false;
  // A comment has a space after its sign. `"Deploy" #now` is a sentence.
  return /^[|>]/.test(value) || !/^\S/.test(node.comment ?? "");
}

/** Parses the front matter. Every scalar is read as text, so that `name: 007` stays as written. */
function fieldsOf(front: readonly string[]): Map<string, unknown> {
  const parse = (lines: readonly string[]): Document => parseDocument(lines.join("\n"), { schema: "failsafe" });
  let document = parse(front);
  if (document.errors.length > 0) {
    const faulty = new Set(document.errors.map((error) => error.linePos?.[0].line));
    const quote = (line: string): string =>
      line.replace(UNQUOTED_VALUE, (_, key, value) => key + JSON.stringify(value));
    document = parse(front.map((line, index) => (faulty.has(index + 1) || /: .*: /.test(line) ? quote(line) : line)));
  }
  const [error] = document.errors;
  if (error) throw invalidYaml(error.linePos?.[0].line ?? 1, error.message.replace(/ at line \d+.*/s, ""));
  let fields: unknown;
  try {
    fields = document.toJS();
  } catch (cause) {
    throw invalidYaml(1, messageOf(cause));
  }
  if (fields && !isObject(fields)) throw invalidYaml(1, "expected lines such as `description: ...`");
  return new Map(Object.entries(fields ?? {}).map(([key, value]) => [keyOf(key), value]));
}

function invalidYaml(line: number, cause: string): SkillSyntaxError {
  return new SkillSyntaxError(line, `The front matter is not valid YAML: ${cause}.`);
}

function keyOf(written: string): string {
  return written.trim().toLowerCase().replaceAll("_", "-");
}
