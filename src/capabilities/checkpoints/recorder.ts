/**
 * Looks at the files before and after each call of one session. What changes in between is the call's doing and goes
 * to the archive. What changes at any other time is somebody else's, and only updates the baseline.
 */
import { mkdirSync, type Stats } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve, sep } from "node:path";
import type { CapabilityContext, WatchedCall } from "../../loop/capability.js";
import { lastOpening } from "../../protocol/history.js";
import { messageOf } from "../../support/errors.js";
import { matchesText } from "../../support/matching.js";
import { Archive } from "./archive.js";
import { Baseline, KERNEL_TICK_MS, type Suspect } from "./baseline.js";
import type { CheckpointOptions } from "./index.js";
import { Listing } from "./listing.js";
import { realPath, statOf } from "./versions.js";

/** The tools that change one file, and the argument that names it. */
const FILE_ARGUMENTS = new Map(Object.entries({ write_file: "path", search_replace: "file_path" }));

/**
 * Nothing tells who wrote a file. Once a command has run for this long, it may as well have been the user. A command
 * that says which files it writes is believed for longer about those.
 */
const TIME_FOR_AN_EDIT_MS = { named: 2000, other: 200 };
/** What follows a program or an option that writes the files that it is given, and the target of a redirection. */
const WRITTEN =
  /(?<=\b(?:cp|mv|rm|ln|tee|touch|chmod|mkdir)\s|\b(?:sed|perl) -\w*i|fmt -w|\s--(?:write|fix)\b)(?:'[^']*'|"[^"]*"|[^;&|\n])*|(?<=>)\s*[^\s;&|]+/g;
const MOST_LABEL_CHARS = 60;

/** A call that is running. Without `paths`, it may change anything, and `named` has the words for what it says it writes. */
type Watch = { turnFolder: string; label: string; startedAt: number; paths: string[] | undefined; named: string[] };

export class Recorder {
  readonly #context: CapabilityContext;
  readonly #root: string;
  readonly #roots: readonly string[];
  readonly #archive: Archive;
  readonly #listing: Listing;
  readonly #baseline: Baseline;
  readonly #running = new Set<Watch>();
  #last: Promise<void> = Promise.resolve();
  #nextWholeLook: { watches: Watch[]; done: Promise<void> } | undefined;
  #isClosed = false;

  constructor(
    { root, extraRoots = [], folder, exclude = [], maxBytes }: CheckpointOptions,
    context: CapabilityContext,
  ) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.#context = context;
    this.#root = realPath(root);
    this.#roots = [this.#root, ...extraRoots.map(realPath)];
    this.#archive = new Archive(resolve(folder), maxBytes);
    this.#listing = new Listing(this.#roots, [folder, ...exclude].map(realPath));
    this.#baseline = new Baseline(folder, this.#root);
  }

  get isWatching(): boolean {
    return this.#running.size > 0;
  }

  /** Resolves with the function to call once the tool has stopped. */
  async begin({ tool, arguments: args }: WatchedCall): Promise<(() => Promise<void>) | undefined> {
    const turn = lastOpening(this.#context.history)?.annotations.turn;
    if (!turn) return undefined;
    const file = Object(args)[FILE_ARGUMENTS.get(tool.name) ?? ""];
    const watch: Watch = {
      turnFolder: this.#archive.turnFolder(this.#context.sessionId, turn),
      label: String(Object(args).command ?? tool.name)
        .slice(0, MOST_LABEL_CHARS)
        .toWellFormed(),
      startedAt: Date.now(),
      paths: typeof file === "string" ? this.#pathsDownTo(file) : undefined,
      named: (String(Object(args).command).match(WRITTEN) ?? []).flatMap((text) => text.split(/[\s"']+/)),
    };
    await this.#lookFor(watch);
    // Without a first look, a second would take every file for a new one.
    if (!this.#running.has(watch)) return undefined;
    const problem = `the changes of \`${watch.label}\` are not recorded: it is still running, or a crash cut it short`;
    const gap = { path: this.#root, before: { mode: 0, id: "before", problem }, after: { mode: 0, id: "after" } };
    let closeGap = (): void => {};
    await this.#inOrder(watch, async () => {
      closeGap = this.#archive.addForNow(watch.turnFolder, gap);
    });
    return () => {
      void this.#lookFor(watch);
      return this.#inOrder(watch, async () => closeGap());
    };
  }

  /**
   * The look before a call, or after one that is running. Calls that may change anything share the look that has yet
   * to start, so that a hundred at once do not go through the whole folder a hundred times.
   */
  #lookFor(watch: Watch): Promise<void> {
    const waiting = watch.paths ? undefined : this.#nextWholeLook;
    if (waiting) {
      waiting.watches.push(watch);
      return waiting.done;
    }
    const watches = [watch];
    const done = this.#inOrder(watch, async () => {
      if (!watch.paths) this.#nextWholeLook = undefined;
      const starting = watches.filter((each) => !this.#running.has(each));
      try {
        if (!this.isWatching && this.#baseline.reclaim()) this.#listing.forget();
        if (starting.length > 0) await this.#archive.makeRoom();
        await this.#look(watch.paths);
      } finally {
        for (const each of watches) this.#running.delete(each);
      }
      for (const each of starting) this.#running.add(Object.assign(each, { startedAt: Date.now() }));
    });
    if (!watch.paths) this.#nextWholeLook = { watches, done };
    return done;
  }

  /** Resolves once every look that has been asked for is over. */
  async settled(): Promise<void> {
    await this.#last;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#last;
    this.#baseline.close();
    this.#archive.tidy();
  }

  /** One look at a time. A failure does not stop the call: it is archived, so that a restore can tell of the gap. */
  #inOrder({ turnFolder }: Watch, work: () => Promise<void>): Promise<void> {
    if (this.#isClosed) return this.#last;
    this.#last = this.#last
      .then(work)
      .catch((error: unknown) => {
        const problem = `a call's changes were not recorded: ${messageOf(error)}`;
        this.#archive.add(turnFolder, this.#root, { mode: 0, stamp: "before", problem }, { mode: 0, stamp: "after" });
      })
      .catch((error: unknown) => this.#context.note("checkpoint_failed", messageOf(error)));
    return this.#last;
  }

  async #look(only: readonly string[] | undefined): Promise<void> {
    const running = [...this.#running];
    const command = running.find(({ paths }) => !paths);
    const endedAt = Date.now();
    const take = (path: string, stats: Stats | undefined): void => {
      // An ignored file that is looked at for the first time is not new, whatever else is running.
      const isNews = !only || this.#baseline.has(path);
      const watch = running.find(({ paths }) => paths?.includes(path)) ?? (isNews ? command : undefined);
      this.#baseline.update(path, stats, watch && this.#suspect(watch, endedAt, path, stats));
    };
    if (!only) return this.#listing.look(command !== undefined, take);
    for (const path of only) {
      this.#listing.follow(path);
      take(path, statOf(path));
    }
  }

  #suspect(watch: Watch, endedAt: number, path: string, stats: Stats | undefined): Suspect {
    return {
      startedAt: watch.startedAt,
      report: (before, after) => {
        const isInDoubt = !watch.paths && mayBeByHand(watch, endedAt, path, stats?.ctimeMs);
        this.#archive.add(watch.turnFolder, path, before, after, isInDoubt ? watch.label : undefined);
      },
    };
  }

  /** A file and the folders above it, which a write may make. None if it is outside the roots or in a repository's `.git`. */
  #pathsDownTo(file: string): string[] {
    const paths: string[] = [];
    const real = realPath(isAbsolute(file) ? file : this.#root + sep + file);
    for (let path = real; !this.#roots.includes(path); path = dirname(path)) {
      if (path === dirname(path) || basename(path) === ".git") return [];
      paths.unshift(path);
    }
    return paths;
  }
}

/** Whether a change that was found after a command may be the user's. */
function mayBeByHand({ startedAt, named }: Watch, endedAt: number, path: string, changedAt = endedAt): boolean {
  const isNamed = named.some((word) => /\w/.test(word) && matchesText(`*${join(sep, word, sep)}*`, path + sep));
  if (isNamed) return endedAt - startedAt > TIME_FOR_AN_EDIT_MS.named;
  // In a large folder, the looks before and after a command take longer than it does.
  const isOutsideRun = changedAt < startedAt - KERNEL_TICK_MS || changedAt > endedAt + KERNEL_TICK_MS;
  return isOutsideRun || endedAt - startedAt > TIME_FOR_AN_EDIT_MS.other;
}
