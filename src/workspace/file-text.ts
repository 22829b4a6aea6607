/** Converts between a file's bytes and its text. */
import { isUtf8 } from "node:buffer";
import { ToolError } from "../protocol/tool-result.js";

export const UTF_8 = "utf-8";
/** Assumed for bytes that are not UTF-8. Every byte has a character in it, so none is lost. */
export const LEGACY = "windows-1252";

/** Byte order marks, in hex. UTF-32 is tried first, since its mark starts with that of UTF-16. */
const BOMS = { fffe0000: "utf-32le", fffe: "utf-16le", feff: "utf-16be", efbbbf: UTF_8 };
const SNIFFED_BYTES = 8192;

/** The byte order mark that starts `bytes`: its length, and the encoding that it names. */
export function bomOf(bytes: Buffer): { length: number; encoding: string | undefined } {
  const start = bytes.toString("hex", 0, 4);
  const [hex = "", encoding] = Object.entries(BOMS).find(([hex]) => start.startsWith(hex)) ?? [];
  return { length: hex.length / 2, encoding };
}

/** As in git, a file with a NUL near its start is binary. The exception is a file known to be UTF-16 or UTF-32. */
export function isBinary(bytes: Buffer, encoding: string | undefined): boolean {
  return !/^utf.?(16|32)/i.test(encoding ?? "") && bytes.subarray(0, SNIFFED_BYTES).includes(0);
}

export function guessEncoding(bytes: Buffer): string {
  return isUtf8(bytes) ? UTF_8 : LEGACY;
}

export async function decode(bytes: Buffer, encoding = guessEncoding(bytes)): Promise<string> {
  if (encoding === UTF_8) return bytes.toString();
  return (await iconvFor(encoding)).decode(bytes, encoding, { stripBOM: false });
}

/** A whole file's text, without its byte order mark. Undefined if it is binary. */
export async function decodeFile(bytes: Buffer): Promise<string | undefined> {
  const { length, encoding } = bomOf(bytes);
  return isBinary(bytes, encoding) ? undefined : decode(bytes.subarray(length), encoding);
}

export async function encode(text: string, encoding: string): Promise<Buffer> {
  if (encoding === UTF_8) return Buffer.from(text);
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
