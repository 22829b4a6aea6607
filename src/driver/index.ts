/** Chat through an installed `vibe` command: this package's, or Mistral's original. */
export { vibeCliChat } from "./chat.js";
export { VibeCliError } from "./errors.js";
export type {
  ChatMessage,
  ReplyMetadata,
  VibeCliCommand,
  VibeCliOptions,
  VibeCliReply,
  VibeCliResult,
} from "./options.js";
