import { isAscii, isUtf8 } from "node:buffer";
import { ToolError } from "../../../../protocol/tool-result.js";
import { binaryRefusal, type Decoded, decode, encode, LEGACY, UTF_8, withLf } from "../../../../workspace/file-text.js";

/** A file's text, and what it takes to turn a changed text back into bytes. */
export interface TextFile extends Decoded {
  readonly path: string;
  /** Whether the call names the encoding, or a byte order mark does. */
  readonly isNamed: boolean;
  /** Whether the call names another encoding for what is plainly UTF-8. */
  readonly isMisnamed: boolean;
  /** Whether `encoding` is only a guess, since the file is not UTF-8 and nothing names its encoding. */
  readonly isGuessed: boolean;
  /** The encoding that the file had, if the call converts it to `encoding`. */
  readonly convertedFrom?: string | undefined;
}

export const ENDINGS_ARE_KEPT = "A file keeps its line endings. To convert them, use a command.";

const NOT_ASCII = /\P{ASCII}/u;
/** How the start of a Python, Ruby, XML, HTML or CSS file declares an encoding other than Unicode. */
const DECLARED_ENCODING =
  /^(?:(?:.*\r?\n)?#.*coding[:=] *|<\?xml .*encoding=|\s*(?=<)[\s\S]*<meta [^>]*charset=|@charset )["']?((?:(?:iso|latin|cp|windows|gb|koi)[-_]?\d|shift.?jis|euc.?[jkc]|gbk|big5)[\w-]*)/i;
const DECLARATION_CHARS = 1024;

/** Refuses a file whose bytes would not survive the trip to text and back. */
export async function parseTextFile(path: string, bytes: Buffer, stated: string | undefined): Promise<TextFile> {
  const file = await decode(bytes, stated);
  const { text, bom, encoding } = file;
  if (file.isBinary) throw binaryRefusal(path, bytes, "is a binary file, so it cannot be changed as text.");
  const isNamed = Boolean(bom || stated);
  if (isNamed && !bytes.equals(await encode(bom + text, encoding))) {
    const remedy = bom ? "Change it with a command." : "Leave out encoding, or name the one that the file has.";
    throw new ToolError(`${path} is not valid ${encoding}, so an edit would damage it. ${remedy}`);
  }
  const isMisnamed = encoding !== UTF_8 && isUtf8BeyondAscii(bytes);
  return { ...file, path, isNamed, isMisnamed, isGuessed: !isNamed && encoding === LEGACY };
}

/** As `parseTextFile`, for a file whose whole text is replaced. If the file is not in `stated`, it is converted. */
export async function parseReplacedFile(path: string, bytes: Buffer, stated: string | undefined): Promise<TextFile> {
  if (!stated) return parseTextFile(path, bytes, stated);
  if (bytes.length > 0 && (await isIn(stated, bytes))) return parseTextFile(path, bytes, stated);
  const file = await parseTextFile(path, bytes, undefined);
  // Only a mark says which byte order plain UTF-16 or UTF-32 has.
  const bom = /^utf-?(?:16|32)$/i.test(stated) ? "\uFEFF" : "";
  const convertedFrom = bytes.length > 0 ? file.encoding : undefined;
  return { ...file, encoding: stated, bom, isNamed: true, isGuessed: false, convertedFrom };
}

/**
 * Whether a file is in `encoding` already. Nearly any bytes are valid Latin-1 or UTF-16, so what the file shows of
 * itself comes first: a mark, the sequences of UTF-8, or the lack of the NULs that a wide encoding has.
 */
async function isIn(encoding: string, bytes: Buffer): Promise<boolean> {
  const own = await decode(bytes);
  if (own.isBinary || (own.encoding === "utf-16be" && /^utf-?16$/i.test(encoding))) return true;
  const isWide = (await encode("a", encoding)).length > 1;
  const { bom, text } = own.bom || isWide || isUtf8BeyondAscii(bytes) ? own : await decode(bytes, encoding);
  return bytes.equals(await encode(bom + text, encoding));
}

function isUtf8BeyondAscii(bytes: Buffer): boolean {
  return !isAscii(bytes) && isUtf8(bytes) && !bytes.includes(0);
}

/**
 * Refuses to add anything but ASCII to a file whose encoding is in doubt. The guess of Windows-1252 is trusted if the
 * bytes above 127 mostly stand alone, as in Western text. In Shift-JIS, Cyrillic or damaged UTF-8 they come in runs.
 */
export function checkAddition({ path, text, isNamed, isMisnamed, isGuessed, encoding }: TextFile, added: string): void {
  if (!NOT_ASCII.test(added)) return;
  if (isMisnamed) {
    const remedy = "Leave out encoding, or convert the whole file with write_file.";
    throw new ToolError(`${path} is UTF-8, so adding ${encoding} would mix two encodings. ${remedy}`);
  }
  if (isNamed) return;
  const declared = DECLARED_ENCODING.exec(text.slice(0, DECLARATION_CHARS))?.[1];
  if (declared && !NOT_ASCII.test(text)) {
    throw new ToolError(`${path} says that it is ${declared}. Pass encoding, or write only ASCII.`);
  }
  if (!isGuessed) return;
  const runs = text.match(/\P{ASCII}+/gu) ?? [];
  if (runs.join("").length < 1.5 * runs.length) return;
  throw new ToolError(`${path} is not UTF-8, and its encoding is unclear. Pass encoding, or write only ASCII.`);
}

export async function serialize({ path, bom, encoding }: TextFile, text: string): Promise<Buffer> {
  const bytes = await encode(bom + text, encoding);
  const read = await decode(bytes, encoding);
  const stored = (read.bom + read.text).slice(bom.length);
  if (stored === text) return bytes;
  let at = 0;
  while (text[at] === stored[at]) at++;
  const [character] = text.slice(at, at + 2);
  const remedy = "Write it another way, or pass the file's encoding if this one is wrong.";
  throw new ToolError(`${path} is taken as ${encoding}, which cannot hold ${JSON.stringify(character)}. ${remedy}`);
}

/** Splits text into lines, each with its line ending. */
export function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** The line ending that most lines have. Undefined if the text has no line break. */
export function endingOf(text: string): string | undefined {
  let crlfLead = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) {
    crlfLead += text[at - 1] === "\r" ? 1 : -1;
  }
  if (crlfLead > 0) return "\r\n";
  return ["\n", "\r"].find((ending) => text.includes(ending));
}

export function hasOnlyCrlf(text: string): boolean {
  return text.includes("\r\n") && !/\r(?!\n)|(?<!\r)\n/.test(text);
}

/**
 * The model sees and writes LF, but a file keeps its endings. Gives `wanted` with the endings that its lines had in
 * `old`, and `ending` on new lines.
 */
export function withEndingsOf(old: string, wanted: string, ending: string | undefined): string {
  if (!ending || !wanted.includes("\n")) return wanted;
  const endings = new Map<string, string[]>();
  for (const line of linesOf(old).reverse()) {
    const key = withLf(line);
    const known = endings.get(key);
    if (known) known.push(line);
    else endings.set(key, [line]);
  }
  return linesOf(withLf(wanted))
    .map((line) => endings.get(line)?.pop() ?? line.replace("\n", ending))
    .join("");
}

/** Gives a function from an offset in `withLf(text)` to the offset in `text`. Call it with rising offsets only. */
export function offsetsIn(text: string): (offset: number) => number {
  let dropped = 0;
  let next = text.indexOf("\r\n");
  return (offset) => {
    for (; next >= 0 && next - dropped < offset; dropped++) next = text.indexOf("\r\n", next + 2);
    return offset + dropped;
  };
}
