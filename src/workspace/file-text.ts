/** Converts between a file's bytes and its text. */
import { isUtf8 } from "node:buffer";
import { ToolError } from "../protocol/tool-result.js";

export const UTF_8 = "utf-8";
/** Assumed for bytes that are not UTF-8. Every byte has a character in it, so none is lost. */
export const LEGACY = "windows-1252";

const NAMES_UTF_8 = /^utf-?8$/i;
const SNIFFED_CHARS = 8192;
const UTF_32_MARKS: Record<string, string> = { fffe0000: "utf-32le", "0000feff": "utf-32be" };

export interface Decoded {
  /** With its own line endings, and without the byte order mark. */
  readonly text: string;
  /** The byte order mark as a character, or "". */
  readonly bom: string;
  readonly encoding: string;
  /** As in git, text with a NUL near its start is binary. */
  readonly isBinary: boolean;
}

/**
 * Reads bytes in the encoding that their byte order mark names, else in `stated`, else as UTF-8 if they are valid, else
 * as Windows-1252. UTF-8 loads no library.
 */
export async function decode(bytes: Buffer, stated?: string): Promise<Decoded> {
  let encoding = stated ?? UTF_8;
  const isPlain = NAMES_UTF_8.test(encoding) && isUtf8(bytes);
  if (isPlain) encoding = UTF_8;
  // The sniffer knows no UTF-32, and would take its mark for that of UTF-16.
  else if (/^utf-?32/i.test(encoding)) encoding = UTF_32_MARKS[bytes.toString("hex", 0, 4)] ?? encoding;
  else {
    const sniffed = (await import("encoding-sniffer")).getEncoding(bytes, { maxBytes: 3 }).toLowerCase();
    encoding = sniffed === LEGACY ? (stated ?? LEGACY) : sniffed;
  }
  const whole = isPlain ? bytes.toString() : (await iconvFor(encoding)).decode(bytes, encoding, { stripBOM: false });
  const bom = whole.startsWith("\uFEFF") ? "\uFEFF" : "";
  return { text: whole.slice(bom.length), bom, encoding, isBinary: whole.slice(0, SNIFFED_CHARS).includes("\0") };
}

/** The error for a file that `decode` found to be binary. `problem` is what to say of it, unless it is UTF-32. */
export function binaryRefusal(path: string, bytes: Buffer, problem: string): ToolError {
  const marked = UTF_32_MARKS[bytes.toString("hex", 0, 4)];
  return new ToolError(`${path} ${marked ? `starts as UTF-32 text does. Pass encoding "${marked}".` : problem}`);
}

export async function encode(text: string, encoding: string): Promise<Buffer> {
  if (NAMES_UTF_8.test(encoding)) return Buffer.from(text);
  return asBuffer((await iconvFor(encoding)).encode(text, encoding, { addBOM: false }));
}

export async function iconvFor(encoding: string): Promise<typeof import("iconv-lite").default> {
  const { default: iconv } = await import("iconv-lite");
  if (iconv.encodingExists(encoding)) return iconv;
  throw new ToolError(`Unknown encoding ${JSON.stringify(encoding)}. Use a name such as windows-1252 or shift_jis.`);
}

/** The same bytes as a `Buffer`, without a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function withLf(text: string): string {
  return text.replaceAll("\r\n", "\n");
}

/** The offset just after the line that holds `from`. */
export function lineEnd(text: string | Buffer, from: number): number {
  return (typeof text === "string" ? text.indexOf("\n", from) : text.indexOf(10, from)) + 1 || text.length;
}

export function countLines(text: string | Buffer): number {
  let count = 0;
  for (let at = 0; at < text.length; at = lineEnd(text, at)) count++;
  return count;
}
