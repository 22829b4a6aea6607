/** Shows a model one page of a file of any size, in constant memory. */

import { ToolError, ToolResult } from "../protocol/tool-result.js";
import { MODEL_IMAGE_TYPE, mediaTypeOf, SIGNATURE_BYTES } from "../support/media-types.js";
import type { Secrets } from "../support/secrets.js";
import { characterStart } from "./command-output.js";
import { asBuffer, binaryRefusal, countLines, decode, iconvFor, LEGACY, lineEnd, UTF_8, withLf } from "./file-text.js";

export interface PageRequest {
  /** Lines to skip. */
  offset?: number | undefined;
  /** Bytes to skip in the first line, for a line that is longer than a page. */
  column?: number | undefined;
  limit?: number | undefined;
  encoding?: string | undefined;
}

export type Page = {
  path: string;
  content: string;
  file_size_bytes: number;
  offset: number;
  lines_read: number;
  /** Set only if there is a next page, and the file is small enough that its lines can be counted for every page. */
  total_lines?: number | undefined;
  /** Whether the page holds fewer lines than were asked for, though the file has more. */
  was_truncated: boolean;
  /** The arguments that fetch the next page. */
  next?: { offset: number; column?: number } | undefined;
  note?: string | undefined;
};

interface PagedFile {
  path: string;
  size: number;
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** Keys are hidden before the page is cut out, so that a page cannot end in half a key. */
  secrets?: Secrets;
}

/** Counted as JSON. With the rest of a result, a page stays under the default `maxToolResultChars`. */
export const PAGE_CHARS = 34_000;
const PAGE_LINES = 2000;
const HEAD_BYTES = 8192;
const MOST_IMAGE_BYTES = 10 * 2 ** 20;
const MOST_COUNTED_BYTES = 2 ** 20;
const NEWLINE = 10;

export async function readPage(file: PagedFile, request: PageRequest, signal: AbortSignal): Promise<ToolResult<Page>> {
  const { path, size } = file;
  const { offset = 0 } = request;
  // Lines count from 1, so a model that asks for column 1 means the start.
  const column = request.column === 1 ? 0 : (request.column ?? 0);
  const blank = { path, content: "", file_size_bytes: size, offset, lines_read: 0, was_truncated: false };
  const source = buffersOf(file.chunks, signal);
  try {
    const head = await take(source, HEAD_BYTES);
    const mediaType = mediaTypeOf(head.toString("latin1", 0, SIGNATURE_BYTES)) ?? "";
    if (MODEL_IMAGE_TYPE.test(mediaType)) {
      if (size > MOST_IMAGE_BYTES) throw new ToolError(`${path} is an image over 10 MiB. Scale it down first.`);
      const data = (await take(prepend(head, source), size)).toString("base64");
      const image = { type: "image", image_url: `data:${mediaType};base64,${data}` } as const;
      return new ToolResult({ value: { ...blank, note: "The image is attached." }, images: [image] });
    }

    const start = await decode(head.subarray(0, characterStart(head, HEAD_BYTES - 1)), request.encoding);
    if (start.isBinary) throw binaryRefusal(path, head, `is a binary file of ${size} bytes, not text.`);
    const known = start.bom || request.encoding ? start.encoding : undefined;
    const text =
      known && known !== UTF_8
        ? toUtf8(prepend(head, source), known)
        : prepend(head.subarray(Buffer.byteLength(start.bom)), source);
    const whole = size <= MOST_COUNTED_BYTES ? await take(text, 4 * MOST_COUNTED_BYTES) : undefined;
    // Text grows when it becomes UTF-8, and some files are longer than their size says.
    const isWhole = whole && whole.length < 4 * MOST_COUNTED_BYTES;
    const lines = skipLines(whole ? prepend(whole, text) : text, offset, path);
    const rest = skipBytes(file.secrets ? hideKeys(lines, file.secrets) : lines, column);
    const { encoding, ...page } = await fillPage(
      await take(rest, PAGE_CHARS + 1),
      { ...request, column },
      known && UTF_8,
    );
    const note = encoding === LEGACY ? `Not UTF-8, so read as ${LEGACY}. If garbled, pass encoding.` : undefined;
    const total = isWhole && page.next && { total_lines: countLines(whole) };
    return new ToolResult({ value: { ...blank, ...page, ...total, ...(note && { note }) } });
  } finally {
    await source.return();
  }
}

/** As many whole lines of `window` as fit in a page. If even the first line is too long, the start of that line. */
async function fillPage(
  window: Buffer,
  { offset = 0, column = 0, limit }: PageRequest,
  known: string | undefined,
): Promise<Pick<Page, "content" | "lines_read" | "was_truncated" | "next"> & { encoding: string }> {
  for (let room = PAGE_CHARS; ; room = Math.floor(room * 0.9)) {
    let end = 0;
    let lines = 0;
    for (; lines < (limit ?? PAGE_LINES) && end < window.length; lines++) {
      const next = lineEnd(window, end);
      if (next > room) break;
      end = next;
    }
    const isPartOfLine = lines === 0 && window.length > 0;
    if (isPartOfLine) end = cutInLine(window, room);
    const { bom, text, encoding } = await decode(window.subarray(0, end), known);
    const content = withLf(bom + text);
    if (JSON.stringify(content).length > PAGE_CHARS) continue;
    const next = isPartOfLine ? { offset, column: column + end } : { offset: offset + lines };
    const more = end < window.length;
    return { content, lines_read: lines, was_truncated: more && lines !== limit, ...(more && { next }), encoding };
  }
}

/** Steps back so as to split neither a UTF-8 character nor a CRLF. */
function cutInLine(bytes: Buffer, at: number): number {
  const start = characterStart(bytes, at);
  return bytes[start] === NEWLINE ? start - 1 : start;
}

type Buffers = AsyncGenerator<Buffer, void>;

async function* buffersOf(chunks: PagedFile["chunks"], signal: AbortSignal): Buffers {
  for await (const chunk of chunks) {
    signal.throwIfAborted();
    yield asBuffer(chunk);
  }
}

/** Reads at least `length` bytes, or all that is left. The rest of `source` can still be read. */
async function take(source: Buffers, length: number): Promise<Buffer> {
  const taken: Buffer[] = [];
  for (let missing = length; missing > 0; ) {
    const { value } = await source.next();
    if (!value) break;
    taken.push(value);
    missing -= value.length;
  }
  return Buffer.concat(taken);
}

async function* prepend(head: Buffer, rest: Buffers): Buffers {
  yield head;
  yield* rest;
}

async function* toUtf8(source: Buffers, encoding: string): Buffers {
  const decoder = (await iconvFor(encoding)).getDecoder(encoding);
  for await (const chunk of source) yield Buffer.from(decoder.write(chunk));
  yield Buffer.from(decoder.end() ?? "");
}

/** Latin-1 carries any bytes through unchanged, whatever the file's encoding. */
async function* hideKeys(source: Buffers, secrets: Secrets): Buffers {
  const hider = secrets.hideInStream();
  for await (const chunk of source) yield Buffer.from(hider.push(chunk.toString("latin1")), "latin1");
  yield Buffer.from(hider.end(), "latin1");
}

async function* skipBytes(source: Buffers, count: number): Buffers {
  let left = count;
  for await (const chunk of source) {
    if (chunk.subarray(0, left).includes(NEWLINE)) break;
    if (left < chunk.length) yield chunk.subarray(left);
    left = Math.max(0, left - chunk.length);
  }
  if (left > 0) throw new ToolError(`column ${count} is past the end of the line. Leave it out to read whole lines.`);
}

async function* skipLines(source: Buffers, offset: number, path: string): Buffers {
  let lines = 0;
  let isInLine = false;
  for await (const chunk of source) {
    let at = 0;
    while (lines < offset && at < chunk.length) {
      const end = chunk.indexOf(NEWLINE, at);
      isInLine = end < 0;
      at = isInLine ? chunk.length : end + 1;
      if (!isInLine) lines++;
    }
    if (at < chunk.length) yield chunk.subarray(at);
  }
  if (isInLine) lines++;
  if (lines < offset) throw new ToolError(`Line ${offset + 1} is past the end of ${path}, which has ${lines} lines.`);
}
