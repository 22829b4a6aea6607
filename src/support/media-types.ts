/** Recognises images and PDFs by their first bytes. */

/** How the files of each media type start, as Latin-1. */
const SIGNATURES = Object.entries({
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
  "image/heic": /^\0.{3}ftyp(he[iv][cxms]|m[is]f1)/s,
  "image/avif": /^\0.{3}ftypavi[fs]/s,
  "image/tiff": /^(II\*\0|MM\0\*)/,
  "image/bmp": /^BM.{4}\0{4}/s,
  "image/svg+xml": /^(\xef\xbb\xbf)?\s*<svg\b/,
  "application/pdf": /^%PDF-/,
});
export const SIGNATURE_BYTES = 12;
/** The images that every provider takes. */
export const MODEL_IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/i;

/** The media type of an image or a PDF, from its first `SIGNATURE_BYTES` as Latin-1. */
export function mediaTypeOf(start: string): string | undefined {
  return SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
}

/** Whether a file of this type can be sent to a model as it is. */
export function isImageOrPdf(mediaType = ""): boolean {
  return MODEL_IMAGE_TYPE.test(mediaType) || mediaType === "application/pdf";
}

/** The media type of a `data:` URL, from its first bytes or else from its header. Undefined for any other URL. */
export function mediaTypeAt(url: string): string | undefined {
  const [header, label = ""] = /^data:([^;,]*)(?:;[^,]*)?,/i.exec(url) ?? [];
  if (header === undefined) return undefined;
  const base64 = /;base64,$/i.test(header) ? url.slice(header.length, header.length + (SIGNATURE_BYTES * 4) / 3) : "";
  const wholeGroups = /^(?:[\w+/-]{4})*(?:[\w+/-]{2,3})?/.exec(base64)?.[0] ?? "";
  const start = atob(wholeGroups.replaceAll("-", "+").replaceAll("_", "/"));
  return mediaTypeOf(start) ?? label.toLowerCase().replace(/^image\/jpg$/, "image/jpeg");
}
