/**
 * What is kept on disk. Each turn that changed something has a folder, named `START-SESSION-TURN`, that holds
 * `changes.jsonl` and the contents that it names, by hash. Only the process that holds the session adds to it.
 */

import { hash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join, sep } from "node:path";
import { parseJson } from "../../support/json.js";
import { pacer, type Reading, type Version, versionOf } from "./versions.js";

/** `path` is absolute. `during` names a call that ran for so long that the user may have made the change meanwhile. */
export type Change = { path: string; before: Version; after: Version; during?: string | undefined };

/** A line of the log. A change with a `key` counts until a later line withdraws it. */
type Line = (Change & { key?: string }) | { withdrawn: string };

/** The turns that began at `since` or later: a session's own, rewound ones included, and those it was forked from. */
export type Turns = { sessionId: string; ids: readonly string[]; since: number };

const DEFAULT_MAX_BYTES = 2 ** 30;
const LIFETIME_MS = 30 * 24 * 3600_000;
/** A new content serves only to show a diff. */
export const MOST_DIFFED_BYTES = 2 ** 20;
const BLOCK_BYTES = 4096;
const LOG = "changes.jsonl";
const TURN_FOLDER = /^(\d+)-([\da-f]{16})-([\da-f]{16})$/;

const shortHash = (id: string): string => hash("sha256", id).slice(0, 16);
const onDisk = (bytes: number): number => Math.ceil(bytes / BLOCK_BYTES) * BLOCK_BYTES;

export class Archive {
  readonly #folder: string;
  readonly #maxBytes: number;
  /** What may be written before the size is looked at again. Undefined until it first has been. */
  #room: number | undefined;
  /** The turn that was last given a change for now. Its log may hold nothing that counts. */
  #untidy: string | undefined;

  constructor(folder: string, maxBytes = DEFAULT_MAX_BYTES) {
    this.#folder = folder;
    this.#maxBytes = maxBytes;
  }

  turnFolder(sessionId: string, turn: { id: string; started_at: number }): string {
    return join(this.#folder, `${turn.started_at}-${shortHash(sessionId)}-${shortHash(turn.id)}`);
  }

  /** The oldest first. */
  foldersOf({ sessionId, ids, since }: Turns): string[] {
    const [own, inherited] = [shortHash(sessionId), new Set(ids.map(shortHash))];
    return this.#turns()
      .filter(({ start, session, turn }) => start >= since && (session === own || inherited.has(turn)))
      .map(({ folder }) => folder);
  }

  /** The contents go first, so that a crash leaves no line that names a missing one. */
  add(folder: string, path: string, before: Reading | undefined, after: Reading | undefined, during?: string): void {
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    const change: Change = { path, before: versionOf(before), after: versionOf(after), during };
    if (change.before && before?.content) this.#keep(folder, change.before.id, before.content);
    if (change.after && after?.content && after.content.length <= MOST_DIFFED_BYTES)
      this.#keep(folder, change.after.id, after.content);
    append(folder, change);
  }

  /** Keeps `change` until the returned function is called, so that it is still there after a crash. */
  addForNow(folder: string, change: Change): () => void {
    if (folder !== this.#untidy) this.tidy();
    this.#untidy = folder;
    const key = randomUUID();
    append(folder, { ...change, key });
    return () => append(folder, { withdrawn: key });
  }

  /** Leaves no folder for a turn whose calls changed nothing. */
  tidy(): void {
    const folder = this.#untidy;
    if (folder && namesIn(folder).length === 1 && this.changesIn(folder).length === 0) this.keepOnly(folder, new Set());
  }

  changesIn(folder: string): Change[] {
    const text = this.has(folder, LOG) ? fs.readFileSync(join(folder, LOG), "utf8") : "";
    const lines = text.split("\n").flatMap((line) => (parseJson(line) as Line | undefined) ?? []);
    const withdrawn = new Set(lines.flatMap((line) => ("withdrawn" in line ? line.withdrawn : [])));
    return lines.filter((line) => "path" in line).filter(({ key = "" }) => !withdrawn.has(key));
  }

  /** Forgets the changes of all other paths, once they have been undone. */
  keepOnly(folder: string, paths: ReadonlySet<string>): void {
    const left = this.changesIn(folder).filter(({ path }) => paths.has(path));
    if (left.length === 0) fs.rmSync(folder, { recursive: true, force: true });
    else {
      const draft = join(folder, `${LOG}.tmp`);
      fs.writeFileSync(draft, left.map((change) => JSON.stringify(change)).join("\n"), { mode: 0o600 });
      fs.renameSync(draft, join(folder, LOG));
    }
  }

  has(folder: string, id: string): boolean {
    return fs.existsSync(join(folder, id));
  }

  /** Undefined if it has been removed to make room, or is damaged. */
  content(folder: string, id: string): Buffer | undefined {
    const content = this.has(folder, id) ? fs.readFileSync(join(folder, id)) : undefined;
    return content && hash("sha256", content) === id ? content : undefined;
  }

  /**
   * Removes the turns that are over 30 days old, and the contents of the oldest until half of the room is free.
   * Their lists of changes stay, so that a restore can say which files it cannot bring back.
   */
  async makeRoom(): Promise<void> {
    if (this.#room !== undefined && this.#room > this.#maxBytes / 4) return;
    const pace = pacer();
    let [used, isFull] = [0, false];
    for (const { folder, start } of this.#turns().reverse()) {
      if (start < Date.now() - LIFETIME_MS) fs.rmSync(folder, { recursive: true, force: true });
      const files = namesIn(folder).map((name) => join(folder, name));
      const sizeOf = (file: string): number => onDisk(fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0);
      const size = files.reduce((sum, file) => sum + sizeOf(file), 0);
      // The latest turn keeps its contents in any case.
      isFull ||= used > 0 && used + size > this.#maxBytes / 2;
      if (isFull) for (const file of files) if (!file.endsWith(LOG)) fs.rmSync(file, { force: true });
      used += isFull ? sizeOf(join(folder, LOG)) : size;
      await pace();
    }
    this.#room = this.#maxBytes - used;
  }

  #keep(folder: string, id: string, content: Buffer): void {
    const size = onDisk(content.length);
    if (size > (this.#room ?? 0) || this.has(folder, id)) return;
    fs.writeFileSync(join(folder, id), content, { mode: 0o600 });
    this.#room = (this.#room ?? 0) - size;
  }

  #turns(): { folder: string; start: number; session: string; turn: string }[] {
    const turns = namesIn(this.#folder).flatMap((name) => {
      const [, start, session = "", turn = ""] = TURN_FOLDER.exec(name) ?? [];
      return start ? { folder: join(this.#folder, name), start: Number(start), session, turn } : [];
    });
    return turns.sort((a, b) => a.start - b.start);
  }
}

/** The line break comes first, so that a line that a crash has torn spoils no other. */
function append(folder: string, line: Line): void {
  if (!fs.existsSync(folder)) fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.appendFileSync(folder + sep + LOG, `\n${JSON.stringify(line)}`, { mode: 0o600 });
}

function namesIn(folder: string): string[] {
  return fs.existsSync(folder) ? fs.readdirSync(folder) : [];
}
