/**
 * The changes that are kept on disk. Each turn that changed something has a folder named `START-SESSION-TURN`. That
 * folder holds the turn's log, `changes.jsonl`, and a copy of each content that the log names, under its hash. Only the
 * process that holds the session writes to it.
 */

import { hash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join, sep } from "node:path";
import { parseJson } from "../../support/json.js";
import { pacer } from "../../workspace/pacer.js";
import { type Reading, type Version, versionOf } from "./versions.js";

/** `path` is absolute. `during` is set if the user may have made the change, and names the call that was running. */
export type Change = { path: string; before: Version; after: Version; during?: string | undefined };

/** A line of the log. A change with a `key` counts until a later line withdraws it. */
type Line = (Change & { key?: string }) | { withdrawn: string };

/**
 * Selects the turns that began at `since` or later, out of the session's own, rewound ones included, and those with
 * these `ids`, which a fork shares with the session that it was copied from.
 */
export type Turns = { sessionId: string; ids: readonly string[]; since: number };

const DEFAULT_MAX_BYTES = 2 ** 30;
const LIFETIME_MS = 30 * 24 * 3600_000;
/** A file's new content is needed only to show a diff, so a larger one is not kept. */
export const MOST_DIFFED_BYTES = 2 ** 20;
const BLOCK_BYTES = 4096;
const LOG = "changes.jsonl";
const TURN_FOLDER = /^(\d+)-([\da-f]{16})-([\da-f]{16})$/;

const shortHash = (id: string): string => hash("sha256", id).slice(0, 16);
const sizeOnDisk = (bytes: number): number => Math.ceil(bytes / BLOCK_BYTES) * BLOCK_BYTES;

export class Archive {
  readonly #folder: string;
  readonly #maxBytes: number;
  /** How many more bytes may be written. Undefined until `makeRoom` has measured the archive. */
  #room: number | undefined;
  /** The folder of the turn that last got a provisional change. It may hold nothing but withdrawn ones. */
  #maybeEmpty: string | undefined;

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

  /** The contents are written first, so that a crash cannot leave a line in the log that names a missing content. */
  add(folder: string, path: string, before: Reading | undefined, after: Reading | undefined, during?: string): void {
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    const change: Change = { path, before: versionOf(before), after: versionOf(after), during };
    if (change.before && before?.content) this.#saveContent(folder, change.before.id, before.content);
    if (change.after && after?.content && after.content.length <= MOST_DIFFED_BYTES)
      this.#saveContent(folder, change.after.id, after.content);
    append(folder, change);
  }

  /** Logs `change`, and returns a function that withdraws it. If the process crashes first, the change stays. */
  addProvisional(folder: string, change: Change): () => void {
    if (folder !== this.#maybeEmpty) this.removeEmptyTurn();
    this.#maybeEmpty = folder;
    const key = randomUUID();
    append(folder, { ...change, key });
    return () => append(folder, { withdrawn: key });
  }

  /** Removes the latest turn's folder if its calls changed nothing. */
  removeEmptyTurn(): void {
    const folder = this.#maybeEmpty;
    if (folder && namesIn(folder).length === 1 && this.changesIn(folder).length === 0) this.keepOnly(folder, new Set());
  }

  changesIn(folder: string): Change[] {
    const text = this.has(folder, LOG) ? fs.readFileSync(join(folder, LOG), "utf8") : "";
    const lines = text.split("\n").flatMap((line) => (parseJson(line) as Line | undefined) ?? []);
    const withdrawn = new Set(lines.flatMap((line) => ("withdrawn" in line ? line.withdrawn : [])));
    return lines.filter((line) => "path" in line).filter(({ key = "" }) => !withdrawn.has(key));
  }

  /** Keeps the changes to `paths` and forgets the rest, which have been undone. */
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

  /** Undefined if the content has been removed to make room, or is damaged. */
  content(folder: string, id: string): Buffer | undefined {
    const content = this.has(folder, id) ? fs.readFileSync(join(folder, id)) : undefined;
    return content && hash("sha256", content) === id ? content : undefined;
  }

  /**
   * Removes the turns that are over 30 days old. Then removes the oldest turns' contents until half of `maxBytes` is
   * free. Their logs stay, so that a restore can say which files it cannot bring back. After the first time, it does
   * nothing until less than a quarter is free.
   */
  async makeRoom(): Promise<void> {
    if (this.#room !== undefined && this.#room > this.#maxBytes / 4) return;
    const pace = pacer();
    const sizeOf = (file: string): number => sizeOnDisk(fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0);
    let used = 0;
    let isFull = false;
    for (const { folder, start } of this.#turns().reverse()) {
      if (start < Date.now() - LIFETIME_MS) fs.rmSync(folder, { recursive: true, force: true });
      const files = namesIn(folder).map((name) => join(folder, name));
      const size = files.reduce((sum, file) => sum + sizeOf(file), 0);
      // The latest turn keeps its contents in any case.
      isFull ||= used > 0 && used + size > this.#maxBytes / 2;
      if (isFull) for (const file of files) if (!file.endsWith(LOG)) fs.rmSync(file, { force: true });
      used += isFull ? sizeOf(join(folder, LOG)) : size;
      await pace();
    }
    this.#room = this.#maxBytes - used;
  }

  #saveContent(folder: string, id: string, content: Buffer): void {
    const size = sizeOnDisk(content.length);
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

/** The line break is written first, so that a line that a crash cut short does not run into the next one. */
function append(folder: string, line: Line): void {
  if (!fs.existsSync(folder)) fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.appendFileSync(folder + sep + LOG, `\n${JSON.stringify(line)}`, { mode: 0o600 });
}

function namesIn(folder: string): string[] {
  return fs.existsSync(folder) ? fs.readdirSync(folder) : [];
}
