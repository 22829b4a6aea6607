/** What a shell word will be when its command runs, as far as the text tells. */
import type { Word, WordPart } from "unbash";

export interface Argument {
  /** Without quotes. If `dynamic`, only the beginning, up to the first expansion. */
  readonly text: string;
  readonly kind: "literal" | "glob" | "dynamic";
  /** For a glob, a pattern whose only wildcard is `*`. Unless it is `exact`, it may match more than bash would. */
  readonly pattern?: { text: string; exact: boolean };
}

/** In `bare`, this stands for each quoted character, so that only the characters that bash interprets are left. */
const QUOTED = "\0";
const LONGEST_GLOB = 4_096;
const WILDCARD = /[*?]|\[.*\]/s;

/** `home` is what `~` stands for, if that is known. */
export function readWord(word: Word, home: string | undefined): Argument {
  let text = "";
  let bare = "";
  const addQuoted = (value: string): void => {
    text += value;
    bare += QUOTED.repeat(value.length);
  };
  const addBare = (source: string): void => {
    for (const [index, piece] of source.split(/\\(.)/s).entries()) {
      const isEscaped = index % 2 === 1;
      if (!isEscaped) {
        text += piece;
        bare += piece;
      } else if (piece !== "\n") addQuoted(piece);
    }
  };
  const add = (part: WordPart): boolean => {
    if (part.type === "Literal" || (part.type === "Glob" && !/["'$`]/.test(part.text))) addBare(part.text);
    else if (part.type === "SingleQuoted") addQuoted(part.value);
    else if (part.type === "AnsiCQuoted" && /^\$'(?:[^\\]|\\[nrt\\']|\\x[2-7][\da-f])*'$/.test(part.text)) {
      addQuoted(part.value);
    } else if (part.type === "DoubleQuoted") {
      for (const inner of part.parts) {
        if (inner.type !== "Literal") return false;
        addQuoted(inner.value);
      }
    } else return false;
    return true;
  };
  if (!word.parts) addBare(word.text);
  const isWhole = word.parts?.every(add) ?? true;

  if (home !== undefined && /^~(\/|$)/.test(bare) && /^~(\/|$)/.test(word.text)) {
    text = home + text.slice(1);
    bare = QUOTED.repeat(home.length) + bare.slice(1);
  }
  if (!isWhole || expandsAtRunTime(bare)) {
    const firstSpecial = bare.search(/[*?[{~$`(]|$/);
    return { kind: "dynamic", text: text.slice(0, firstSpecial) };
  }
  if (!WILDCARD.test(bare)) return { kind: "literal", text };
  const exact = !/[?[]/.test(bare) && text.split("*").length === bare.split("*").length;
  return { kind: "glob", text, pattern: { text: text.replace(/\[[^/]*\]|\?/g, "*"), exact } };
}

function expandsAtRunTime(bare: string): boolean {
  const braced = bare.includes("{") ? bare.slice(bare.indexOf("{"), bare.lastIndexOf("}") + 1) : "";
  const hasBraceList = /,|\.\./.test(braced);
  const hasTilde = /^~|[=:]~/.test(bare);
  // A dollar sign at the end is plain text.
  const hasSubstitution = /[$`(]/.test(bare.replace(/\$$/, ""));
  const isLongGlob = bare.length > LONGEST_GLOB && /[*?[]/.test(bare);
  return hasBraceList || hasTilde || hasSubstitution || isLongGlob;
}
