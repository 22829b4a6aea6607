/** Checks the text, images and documents that a caller or a tool gives, and copies them into blocks for the record. */

import { VibeError } from "../support/errors.js";
import { isObject } from "../support/json.js";
import { mediaTypeAt } from "../support/media-types.js";
import type { ContentBlock, DocumentBlock, ImageBlock, Prompt, PromptBlock } from "./record.js";

const MAX_DOCUMENT_MB = 50;
const FILE_URL = /^(https?:\/\/|data:[^,]*,)/i;
const IMAGE_URL = /^(https?:\/\/|data:image\/)/i;
const BLOCK_FIELDS = {
  text: ["type", "text"],
  image: ["type", "image_url"],
  document: ["type", "document_url", "document_name"],
};

/** Checks a prompt and copies it into blocks. Each file is labelled by what its bytes show it to be. */
export function promptBlocks(prompt: Prompt): ContentBlock[] {
  const blocks = checkedBlocks(prompt, FILE_URL);
  if (typeof prompt !== "string") prompt.forEach(refuseOtherFields);
  return blocks.map((block) => (block.type === "text" ? block : sortedByContent(block)));
}

function refuseOtherFields(block: PromptBlock): void {
  const fields = BLOCK_FIELDS[block.type];
  const [other] = Object.entries(block).find(([name, value]) => value != null && !fields.includes(name)) ?? [];
  if (other)
    throw new VibeError("invalid_input", `A prompt's ${block.type} has no "${other}". It takes ${fields.join(", ")}.`);
}

/** Checks and copies the images of a tool's result. */
export function checkedImages(images: readonly ImageBlock[]): ImageBlock[] {
  return checkedBlocks(images).filter((block) => block.type === "image");
}

/** Checks only the form of the blocks, and keeps their labels. So by default an image must be labelled as an image. */
export function checkedBlocks(prompt: Prompt, imageUrl = IMAGE_URL): PromptBlock[] {
  if (typeof prompt === "string" && prompt.trim()) return [{ type: "text", text: prompt }];
  const given: unknown = typeof prompt === "string" ? [] : prompt;
  const blocks = (Array.isArray(given) ? given : [undefined]).flatMap((block: unknown): PromptBlock[] => {
    const { type, text, image_url, document_url, document_name } = isObject(block)
      ? block
      : ({} as Record<string, unknown>);
    if (type === "text" && typeof text === "string") return text.trim() ? [{ type, text }] : [];
    if (type === "image" && typeof image_url === "string" && imageUrl.test(image_url)) return [{ type, image_url }];
    if (type === "document" && typeof document_url === "string" && FILE_URL.test(document_url)) {
      if (document_url.length > (MAX_DOCUMENT_MB * 2 ** 20 * 4) / 3)
        throw new VibeError("invalid_input", `A document may have ${MAX_DOCUMENT_MB} MB at most. Split it.`);
      if (document_name == null) return [{ type, document_url }];
      if (typeof document_name === "string") return [{ type, document_url, document_name }];
    }
    const forms =
      '{ type: "text", text }, { type: "image", image_url } with an http(s) or data:image/ URL, and { type: "document", document_url, document_name? } with an http(s) or data: URL';
    throw new VibeError("invalid_input", `A prompt is a string, or a list of ${forms}.`);
  });
  if (blocks.length === 0)
    throw new VibeError("invalid_input", "The prompt is empty. To continue a turn, use resume().");
  return blocks;
}

/**
 * Gives the block the type and the media type that its bytes show, since browsers and editors label files by name. An
 * SVG becomes a document, which a model reads as text. A link stays as it is, since it is never downloaded.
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
