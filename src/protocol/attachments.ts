/** Decides how an attached file goes to a model. Its bytes decide, since browsers and editors label files by name. */
import { VibeError } from "../support/errors.js";
import { MODEL_IMAGE_TYPE, mediaTypeAt } from "../support/media-types.js";
import type { DocumentBlock, ImageBlock } from "./record.js";

/**
 * The block as what its file really is, under the right label. An SVG becomes a document, which a model reads as text.
 * Throws for an image that providers refuse. A link stays as it is, since it is never downloaded.
 */
export function sortedByContent(block: ImageBlock | DocumentBlock): ImageBlock | DocumentBlock {
  const [given, name] = block.type === "image" ? [block.image_url] : [block.document_url, block.document_name];
  const mediaType = mediaTypeAt(given);
  if (mediaType === undefined) return block;
  const url = given.startsWith(`data:${mediaType};`)
    ? given
    : given.replace(/^data:[^;,]*/i, () => `data:${mediaType}`);
  if (MODEL_IMAGE_TYPE.test(mediaType)) return { type: "image", image_url: url };
  const isImage = block.type === "image" || mediaType.startsWith("image/");
  if (!isImage || mediaType === "image/svg+xml" || mediaType === "application/pdf")
    return { type: "document", document_url: url, ...(name && { document_name: name }) };
  const problem = `${name ?? "An attached image"} is ${mediaType || "of no known type"}, which models do not take`;
  throw new VibeError("invalid_input", `${problem} as an image. Convert it to PNG, JPEG, GIF or WebP.`);
}
