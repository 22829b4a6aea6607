import { isAscii } from "node:buffer";
import { ToolError } from "../../../../protocol/tool-result.js";
import { bomOf, decode, encode, guessEncoding, isBinary, UTF_8, withLf } from "../../../../workspace/file-text.js";

/** A file's text, and what it takes to turn a changed text back into bytes. */
export interface TextFile {
  readonly path: string;
  /** With its own line endings, and without its byte order mark. */
  readonly text: string;
  readonly bom: Buffer;
  readonly encoding: string;
  /** Whether `encoding` is only a guess, since the file is not UTF-8 and nothing names its encoding. */
  readonly isGuessed: boolean;
  /** The encoding that an ASCII file says it has, if that is not UTF-8 and the call names none. */
  readonly declared: string | undefined;
}

/** How a Python, Ruby, XML, HTML or CSS file declares its encoding. */
const DECLARED_ENCODING = /(?:^#.*coding[:=] *|^<\?xml .*encoding=|<meta .*charset=|^@charset )["']?([\w-]+)/im;
const DECLARATION_CHARS = 300;

/** Refuses a file whose bytes would not survive the trip to text and back. */
export async function parseTextFile(path: string, bytes: Buffer, stated: string | undefined): Promise<TextFile> {
  const bom = bomOf(bytes);
  const known = bom.encoding ?? stated;
  if (isBinary(bytes, known)) throw new ToolError(`${path} is a binary file, so it cannot be changed as text.`);
  const body = bytes.subarray(bom.length);
  const encoding = known ?? guessEncoding(body);
  const text = await decode(body, encoding);
  if (known && !body.equals(await encode(text, encoding))) {
    throw new ToolError(`${path} is not valid ${encoding}, so an edit would damage it. Nothing was changed.`);
  }
  const isGuessed = !known && encoding !== UTF_8;
  const declared = known || !isAscii(body) ? undefined : declaredEncoding(text);
  return { path, text, bom: bytes.subarray(0, bom.length), encoding, isGuessed, declared };
}

function declaredEncoding(text: string): string | undefined {
  const name = DECLARED_ENCODING.exec(text.slice(0, DECLARATION_CHARS))?.[1];
  return name && /^(?:iso|latin|cp\d|windows|shift|euc|gb|big5|koi)/i.test(name) ? name : undefined;
}

/**
 * Refuses to add anything but ASCII to a file whose encoding is in doubt. The guess of Windows-1252 is trusted if the
 * bytes above 127 mostly stand alone, as in Western text. In Shift-JIS, Cyrillic or damaged UTF-8 they come in runs.
 */
export function checkAddition({ path, text, isGuessed, declared }: TextFile, added: string): void {
  if (!(isGuessed || declared) || !/\P{ASCII}/u.test(added)) return;
  if (declared) throw new ToolError(`${path} says that it is ${declared}. Pass encoding, or write only ASCII.`);
  const runs = text.match(/\P{ASCII}+/gu) ?? [];
  if (runs.join("").length < 1.5 * runs.length) return;
  throw new ToolError(`${path} is not UTF-8, and its encoding is unclear. Pass encoding, or write only ASCII.`);
}

export async function serialize({ path, bom, encoding }: TextFile, text: string): Promise<Buffer> {
  const body = await encode(text, encoding);
  const stored = await decode(body, encoding);
  if (stored === text) return Buffer.concat([bom, body]);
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
  return text.includes("\n") ? "\n" : undefined;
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
