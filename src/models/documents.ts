/** Reads the `document` blocks of a prompt. */

import type { DocumentBlock } from "../protocol/record.js";
import { memoized } from "../support/json.js";

const DATA_URL = /^data:([^;,]*)([^,]*),/i;
/** PDF and RTF can look like plain text, but a model cannot read them as text. */
const NEVER_TEXT = /^(%PDF-|\{\\rtf)/;

/** The media type and the bytes in a `data:` URL. */
function dataOf(url: string): { mediaType: string; charset: string | undefined; bytes: Buffer } | undefined {
  const [header, mediaType = "", parameters = ""] = DATA_URL.exec(url) ?? [];
  if (header === undefined) return undefined;
  const data = url.slice(header.length);
  const bytes = /;base64$/i.test(parameters) ? Buffer.from(data, "base64") : percentDecoded(data);
  return { mediaType: mediaType.toLowerCase(), charset: /charset="?([\w-]+)/i.exec(parameters)?.[1], bytes };
}

/** Unlike `decodeURIComponent`, it takes a bare "%" and bytes that are not UTF-8. */
function percentDecoded(data: string): Buffer {
  const byte = (_: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16));
  return Buffer.from(
    Buffer.from(data)
      .toString("latin1")
      .replace(/%([\da-f]{2})/gi, byte),
    "latin1",
  );
}

/**
 * A CSV or other text document as text with its name, which every model can read. Undefined for a link or a binary
 * format. The bytes decide, since browsers label a CSV as anything from `text/plain` to an Excel sheet.
 */
export const documentText: (block: DocumentBlock) => string | undefined = memoized((block) => {
  const text = decode(block.document_url);
  const name = block.document_name ? ` name=${JSON.stringify(block.document_name)}` : "";
  return text === undefined ? undefined : `<document${name}>\n${text}\n</document>`;
});

function decode(url: string): string | undefined {
  const data = dataOf(url);
  if (!data || data.mediaType === "application/pdf") return undefined;
  const { bytes, charset = "utf-8" } = data;
  const marked = { fffe: "utf-16le", feff: "utf-16be", efbb: "utf-8" }[bytes.toString("hex", 0, 2)];
  let text: string;
  try {
    text = new TextDecoder(marked ?? charset, { fatal: true }).decode(bytes);
  } catch {
    // Excel saves this encoding in western Europe and the Americas. Node 20 and 22 decode it rightly only with
    // `stream`.
    text = new TextDecoder("windows-1252").decode(bytes, { stream: true });
  }
  return text.includes("\0") || NEVER_TEXT.test(text) ? undefined : text;
}
