/** What the user has chosen to allow always. Each folder's list is kept in the home, where no project can write. */
import { join } from "node:path";
import { stringify } from "smol-toml";
import type { SavedGrants } from "../../index.js";
import { hashOfFolder, ownFolder, writePrivately } from "./files.js";
import { listOf, table, text } from "./schema.js";
import { readToml } from "./toml-file.js";

const FILE = table({}, { folder: text, always: listOf(text) });

/** The file is read each time, so that a change made in another window holds at once. */
export class FolderGrants implements SavedGrants {
  readonly #folder: string;
  readonly #home: string;

  constructor({ cwd, home }: { cwd: string; home: string }) {
    this.#folder = cwd;
    this.#home = home;
  }

  list(): string[] {
    return readToml(this.#file, FILE)?.value.always ?? [];
  }

  add(patterns: readonly string[]): void {
    this.#save([...new Set([...this.list(), ...patterns])]);
  }

  remove(pattern: string): void {
    this.#save(this.list().filter((each) => each !== pattern));
  }

  get #file(): string {
    return join(ownFolder(this.#home), "grants", `${hashOfFolder(this.#folder)}.toml`);
  }

  #save(always: string[]): void {
    writePrivately(this.#file, stringify({ folder: this.#folder, always }));
  }
}
