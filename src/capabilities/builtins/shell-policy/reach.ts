/** The files that a command reaches, each judged as `read_file` would judge it. */
import { posix } from "node:path";
import { text as readText } from "node:stream/consumers";
import { mapInBatches } from "../../../support/async.js";
import { matchesText } from "../../../support/matching.js";
import type { AssessedPart } from "../../../tools/tool.js";
import type { Workspace } from "../../../workspace/workspace.js";
import { assessLocation, type Location, locate, locationOf, namesInRoots } from "../files/path-policy.js";
import type { Findings } from "./findings.js";
import { NotUnderstood } from "./options.js";
import { probe } from "./probe.js";

/** Links such as /proc/self/cwd lead to one place for this process, and to another for the command. */
const PER_PROCESS = /^\/(proc|dev\/(fd|std\w+))(\/|$)/;

interface TreeOptions {
  followsLinks?: boolean;
  skipsFolder?(name: string): boolean;
  skipsFile?(path: string): boolean;
}

/** Resolves paths as a command in `cwd` would, and records in the `Findings` what the command does with them. */
export class Reach {
  readonly workspace: Workspace;
  readonly cwd: string;
  /** Every path that was given to this object to judge. */
  readonly judged = new Set<string>();
  readonly #findings: Findings;

  constructor(workspace: Workspace, cwd: string, findings: Findings) {
    this.workspace = workspace;
    this.cwd = cwd;
    this.#findings = findings;
  }

  absolute(path: string): string {
    return path.startsWith("/") ? path : `${this.cwd}/${path}`;
  }

  within(folder: string): Reach {
    return new Reach(this.workspace, this.absolute(folder), this.#findings);
  }

  async exists(path: string): Promise<boolean> {
    return (await this.#kindOf(path)) !== undefined;
  }

  async isFolder(path: string): Promise<boolean> {
    return (await this.#kindOf(path)) === "directory";
  }

  /** Runs a command of our own in this folder, to learn what the model's would reach. Resolves with its output. */
  probe(command: string): Promise<string> {
    return probe(this.cwd, (options) => this.workspace.spawn(command, options));
  }

  /** Whether a path that one of the host's variables gives could lead to a file of the workspace. */
  mayBeInWorkspace(path: string): boolean {
    return !this.workspace.isolated && (!path.startsWith("/") || namesInRoots(this.workspace, path).length > 0);
  }

  /** Whether the PATH finds a program of this name in the workspace, as it may through `.` or `node_modules/.bin`. */
  async holdsProgram(name: string): Promise<boolean> {
    const folders = (process.env.PATH ?? "/").split(":").filter((folder) => this.mayBeInWorkspace(folder));
    return (await this.#existing(folders.map((folder) => posix.join(folder, name)))).length > 0;
  }

  /** The command reads the content of these files. */
  async reads(paths: Iterable<string>): Promise<void> {
    for (const path of paths) {
      if (path !== "-" && path !== "/dev/null") this.#add(await this.#locate(path));
    }
  }

  /** For a program that we do not know: those of its words that name existing files count as read. */
  async mentions(words: Iterable<string>): Promise<void> {
    await this.reads(await this.#existing([...words].filter((word) => word !== "")));
  }

  /** The command learns only names and sizes. Resolves with whether all the paths are in the workspace. */
  async lists(paths: Iterable<string>): Promise<boolean> {
    let inside = true;
    for (const path of paths) {
      const location = await this.#locate(path);
      if (!this.#isOutside(location)) continue;
      this.#add(location);
      inside = false;
    }
    return inside;
  }

  async writes(path: string): Promise<void> {
    this.#findings.add("write_file", (await this.#locate(path)).shown, { decision: "allow" });
  }

  /** How `write_file` would judge this path. */
  async edits(path: string): Promise<readonly AssessedPart[]> {
    return assessLocation(this.workspace, await this.#locate(path), "write").parts ?? [];
  }

  /** The command reads these files, and all that is in those that are folders. */
  async readsTrees(paths: readonly string[], options: TreeOptions): Promise<void> {
    const seen = new Set<string>();
    /** Resolves with what is to be entered next. */
    const enter = async (location: Location): Promise<Location[]> => {
      this.#add(location);
      if (seen.has(location.real) || this.#leavesUnchecked(location)) return [];
      seen.add(location.real);
      const inner: Location[] = [];
      const prefix = posix.join(location.real, "/");
      for (const { name, kind } of await this.#entriesOf(location.real)) {
        const entry = locationOf(this.workspace, prefix + name);
        if (kind === "directory") {
          if (!options.skipsFolder?.(name)) inner.push(entry);
        } else if (kind !== "file") {
          if (options.followsLinks) inner.push(await this.#locate(entry.real));
        } else if (!options.skipsFile?.(entry.real)) {
          const isHarmless = name === "config" && (await this.isPlainGitConfig(entry.real));
          if (!isHarmless) this.#add(entry);
        }
      }
      return inner;
    };
    let level = await Promise.all(paths.filter((path) => path !== "-").map((path) => this.#locate(path)));
    while (level.length > 0) level = (await mapInBatches(level, enter)).flat();
  }

  /** The command reads these files, which a program has listed without following links. */
  async readsListed(folder: string, names: readonly string[]): Promise<void> {
    this.#findings.spend(names.length);
    const { real } = await this.#locate(folder);
    for (const name of new Set(names)) this.#add(locationOf(this.workspace, posix.resolve(real, name)));
  }

  /**
   * Whether `path` is a `.git/config` with no credentials in it. Every repository has this file, so its name alone does
   * not make it a secret.
   */
  async isPlainGitConfig(path: string): Promise<boolean> {
    if (!path.endsWith("/.git/config")) return false;
    const content = await readText(this.workspace.files.read(path)).catch(() => undefined);
    return (
      content !== undefined && !/:\/\/(?!git@)[^/\s]*@|^\s*[\w-]*(header|token|pass|secret|key)\w*\s*=/im.test(content)
    );
  }

  /** The paths that a pattern of `*` wildcards expands to. */
  async expand(pattern: string): Promise<string[]> {
    let found = [""];
    for (const piece of pattern.split(/(?<=\/)/)) {
      const [, wanted = "", slash] = /^([^/]*)(\/?)$/.exec(piece) ?? [];
      const next: string[] = [];
      for (const folder of found) {
        if (!wanted.includes("*")) next.push(folder + piece);
        else {
          await this.lists([folder || "."]);
          const names = await this.#namesIn(folder);
          // Before version 5.2, bash lets `.*` match `..`.
          const visible = wanted.startsWith(".") ? ["..", ...names] : names.filter((name) => !name.startsWith("."));
          for (const name of visible) if (matchesText(wanted, name)) next.push(folder + name + slash);
        }
      }
      found = next;
    }
    return /\*[^/]*$/.test(pattern) ? found : this.#existing(found);
  }

  async #existing(paths: readonly string[]): Promise<string[]> {
    const isPresent = await mapInBatches(paths, (path) => this.exists(path));
    return paths.filter((_, index) => isPresent[index]);
  }

  async #kindOf(path: string): Promise<string | undefined> {
    return (await this.workspace.files.stat(this.absolute(path)).catch(() => undefined))?.kind;
  }

  /** `folder` is empty, or ends in a slash. */
  async #namesIn(folder: string): Promise<string[]> {
    const entries = await this.#entriesOf(this.absolute(folder));
    const { real } = await this.#locate(folder || ".");
    // Such a folder is taken as written, so its real path is not known.
    const listed = PER_PROCESS.test(real) ? [] : entries.filter(({ kind }) => kind !== "other");
    for (const { name } of listed) this.#findings.realPaths.set(this.absolute(folder + name), posix.join(real, name));
    return entries.map(({ name }) => name);
  }

  async #entriesOf(folder: string): ReturnType<Workspace["files"]["list"]> {
    const entries = await this.workspace.files.list(folder).catch(() => []);
    this.#findings.spend(entries.length);
    // Such a name cannot be looked up again, so where it leads cannot be checked.
    if (entries.some(({ name }) => name.includes("\uFFFD")))
      throw new NotUnderstood("reaches a name that is not UTF-8");
    return entries;
  }

  async #locate(path: string): Promise<Location> {
    this.judged.add(path);
    const written = posix.resolve(this.absolute(path));
    if (PER_PROCESS.test(written)) return locationOf(this.workspace, written);
    const real = this.#findings.realPaths.get(this.absolute(path).replace(/\/$/, ""));
    if (real) return { ...locationOf(this.workspace, real), given: written };
    return locate(this.workspace, this.absolute(path)).catch(() => {
      throw new NotUnderstood("names a path that cannot be resolved");
    });
  }

  #isOutside({ real }: Location): boolean {
    return namesInRoots(this.workspace, real).length === 0;
  }

  /**
   * Whether a folder is outside the workspace, and so is not walked. Its files are then recorded as unknown, so that
   * any rule that might cover one of them applies.
   */
  #leavesUnchecked(location: Location): boolean {
    if (!this.#isOutside(location)) return false;
    this.#findings.addUnknown("read_file");
    return true;
  }

  #add(location: Location): void {
    const { decision, reason } = assessLocation(this.workspace, location, "read");
    this.#findings.add("read_file", location.shown, { decision, reason });
  }
}
