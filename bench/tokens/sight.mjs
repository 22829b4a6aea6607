// What the model can see in a request, and what it saw in earlier ones. README.md says how a replay uses this.

/** A result of which this share was seen before counts as fetching that text again. It errs in the others' favour. */
const SEEN_SHARE = 0.5;

export function textOf(content) {
  return Array.isArray(content) ? content.map((part) => part.text ?? "[image]").join("") : (content ?? "");
}

const stringsIn = (value) =>
  typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap((inner) => stringsIn(inner));

/** Without the notes and line numbers that tools add, and without lines too short to tell apart. */
const linesOf = (text) =>
  text
    .split("\n")
    .map((line) => line.replace(/^\d+[:-]/, "").trim())
    .filter((line) => line.length > 3 && !/^\[.*\]$/.test(line));

function textsOf({ content, tool_calls }) {
  return [textOf(content), ...(tool_calls ?? []).flatMap((call) => stringsIn(JSON.parse(call.function.arguments)))];
}

export class Sight {
  #now = "";
  #ever = "";
  #messages = [];
  /** Whether anything has left the request yet. */
  hasLost = false;

  /** Takes in the next request. Says of each new result whether it mostly showed text that had been seen before. */
  look(messages) {
    const added = messages.slice(this.#messages.length);
    const areOld = added
      .filter(({ role }) => role === "tool")
      .map(({ content }) => {
        const lines = linesOf(textOf(content));
        return lines.filter((line) => this.#ever.includes(line)).length >= SEEN_SHARE * lines.length;
      });
    this.hasLost ||= this.#messages.some((old, at) => JSON.stringify(old) !== JSON.stringify(messages[at]));
    this.#messages = messages;
    this.#now = messages.flatMap(textsOf).join("\n");
    this.#ever += added.flatMap(textsOf).join("\n");
    return areOld;
  }

  /** For each of these calls that quotes a line that has left the request, its file and the first such line. */
  lostQuotes(calls) {
    const hasLeft = (line) => !this.#now.includes(line) && this.#ever.includes(line);
    return calls.flatMap(({ name, arguments: args }) => {
      const line = name === "search_replace" && args.content.flatMap(({ old_str }) => linesOf(old_str)).find(hasLeft);
      return line ? [{ path: args.file_path, line }] : [];
    });
  }
}
