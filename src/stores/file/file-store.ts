import { invalidConfig } from "../../support/options.js";
import type { SessionStore } from "../store.js";

/**
 * Keeps each session in `directory` as an append-only journal that only its owner can read.
 *
 * @example
 * ```ts
 * import { Agent, fileStore } from "vibe-sdk";
 *
 * const agent = new Agent({ model: "mistral-large-4", store: fileStore("sessions") });
 * // The same id continues the conversation, in this process or a later one.
 * await agent.run("Where is my order?", { id: "ticket-42" });
 * ```
 */
export function fileStore(directory: string): SessionStore {
  if (typeof directory !== "string" || !directory)
    throw invalidConfig('fileStore needs a folder, as in fileStore("sessions").');
  const absolute = process.getBuiltinModule("node:path").resolve(directory);
  let loading: Promise<Required<SessionStore>> | undefined;
  const folder = () =>
    (loading ??= import("./session-folder.js").then(({ SessionFolder }) => new SessionFolder(absolute)));
  return {
    open: async (header) => (await folder()).open(header),
    read: async (id) => (await folder()).read(id),
    readHeader: async (id) => (await folder()).readHeader(id),
    list: async (only) => (await folder()).list(only),
    delete: async (id) => (await folder()).delete(id),
    connect: async (address, hear) => (await folder()).connect(address, hear),
  };
}
