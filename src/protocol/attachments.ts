/** Decides how an attached file goes to a model. Its bytes decide, since browsers and editors label files by name. */
import { mediaTypeAt } from "../support/media-types.js";
import type { DocumentBlock, ImageBlock } from "./record.js";

/**
 * The block as what its file really is, under the right label. An SVG becomes a document, which a model reads as text.
 * A link stays as it is, since it is never downloaded.
 */
export function sortedByContent(block: ImageBlock | DocumentBlock): ImageBlock | DocumentBlock {
  const [given, name] = block.type === "image" ? [block.image_url] : [block.document_url, block.document_name];
  const mediaType = mediaTypeAt(given);
  if (mediaType === undefined) return block;
  const url = given.startsWith(`data:${mediaType};`)
    ? given
    : given.replace(/^data:[^;,]*/i, () => `data:${mediaType}`);
  if (mediaType.startsWith("image/") && mediaType !== "image/svg+xml") return { type: "image", image_url: url };
  return { type: "document", document_url: url, ...(name && { document_name: name }) };
}
