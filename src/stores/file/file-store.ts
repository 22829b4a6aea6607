import { invalidConfig } from "../../support/options.js";
import type { SessionStore } from "../store.js";

/**
 * Keeps each session in `directory` as an append-only journal that only its owner can read.
 *
 * `<id>.jsonl` has mode 0600, in a folder of mode 0700. A capital letter in the id is written as `+` and the small
 * letter. `.waiting/` has an empty file for each session that waits for an approver, and `.replicas/` the messages of
 * running servers. With 500 sessions or more, `.listing` has a copy of their headers, and can be removed at any time.
 *
 * ```text
 * {"format":"vibe-sdk-session","version":1,"session":{"id":"…","created_at":0,"inputs":{},"metadata":{}}}
 * [2914071655,[{"op":"add","path":"/history/-","value":{…}}]]
 * ```
 *
 * Each line after the header is one commit: a checksum and a list of patches to `{ history: [] }`. The checksum is the
 * CRC-32 of the list's JSON, continued from the line before. The file only grows, so text that was rewound stays in it
 * until the session is deleted.
 *
 * - A torn last line: it was never acknowledged, and is dropped.
 * - A BOM, CRLF or blank lines: read as usual.
 * - A changed, lost or moved line: `store_damaged`, with the line's number. The file is left as it is.
 * - A later version: `store_too_new`.
 *
 * Opening reads the whole file, a line at a time. A store keeps up to 32 MiB of the sessions that it has reopened, and
 * if nothing else has touched such a file, reads only its new lines. A server's reader of the latest turns is served
 * from the file's end. Every later release opens version 1; a fixture in the tests holds it to that.
 *
 * Servers that share the folder poll it for each other's messages every 150 ms, and every 10 ms while there is traffic.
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
    readEnd: async (id, turns) => (await folder()).readEnd(id, turns),
    list: async (only) => (await folder()).list(only),
    delete: async (id) => (await folder()).delete(id),
    connect: async (address, hear) => (await folder()).connect(address, hear),
  };
}
