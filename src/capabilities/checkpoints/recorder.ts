/**
 * Scans the files before and after each call of one session. What changes in between is taken to be the call's work,
 * and goes to the archive. What changes at any other time is somebody else's, and only updates the baseline.
 */
import { mkdirSync, type Stats } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve, sep } from "node:path";
import type { CapabilityContext, WatchedCall } from "../../loop/capability.js";
import { opensTurn } from "../../protocol/history.js";
import { messageOf } from "../../support/errors.js";
import { matchesText } from "../../support/matching.js";
import { Archive } from "./archive.js";
import { Baseline, KERNEL_TICK_MS, type Suspect } from "./baseline.js";
import type { CheckpointOptions } from "./index.js";
import { Listing } from "./listing.js";
import { IGNORED, realPath, statOf } from "./versions.js";

/** The tools that change one file. */
const FILE_TOOLS = ["write_file", "search_replace"];

/**
 * The system does not say who wrote a file. Once a command has run for this long, the user has had time to save one
 * too. The limit is longer for a file that the command `named` as one that it writes.
 */
const TIME_FOR_AN_EDIT_MS = { named: 2000, other: 200 };
/** A program or an option that writes the files that it is given. */
const WRITER = /\b(?:cp|mv|rm|ln|tee|touch|chmod|mkdir)\s|\b(?:sed|perl) -\w*i|fmt -w|\s--(?:write|fix)\b/;
const REST_OF_COMMAND = /(?:'[^']*'|"[^"]*"|[^;&|\n])*/;
const REDIRECTION_TARGET = /(?<=>)\s*[^\s;&|]+/;
/** The parts of a command that name the files that it writes. */
const WRITTEN = new RegExp(`(?<=${WRITER.source})${REST_OF_COMMAND.source}|${REDIRECTION_TARGET.source}`, "g");
const MOST_LABEL_CHARS = 60;

/** A call whose changes are being recorded. */
interface Watch {
  turnFolder: string;
  /** What the user is shown: the start of the command, or else the tool's name. */
  label: string;
  startedAt: number;
  /** The only paths that the call can change. Undefined if it may change anything. */
  paths: string[] | undefined;
  /** The words of its command that seem to name files that it writes. */
  named: string[];
}

export class Recorder {
  readonly #context: CapabilityContext;
  readonly #root: string;
  readonly #roots: readonly string[];
  readonly #archive: Archive;
  readonly #listing: Listing;
  readonly #baseline: Baseline;
  readonly #running = new Set<Watch>();
  /** Settles when all the work that has been queued is done. */
  #queue: Promise<void> = Promise.resolve();
  /** A scan of every folder that is queued and has not started, and the calls that wait for it. */
  #nextFullScan: { watches: Watch[]; done: Promise<void> } | undefined;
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

  /** Records a call of the last turn in `history`. Resolves with the function to call once the tool has stopped. */
  async begin(
    { tool, arguments: args, parts, workspace }: WatchedCall,
    history: CapabilityContext["history"],
  ): Promise<(() => Promise<void>) | undefined> {
    const turn = history.findLast(opensTurn)?.annotations.turn;
    if (!turn) return undefined;
    const { command } = Object(args);
    // The arguments may not name the file that is written, since a tool takes a look-alike name for the real one.
    const file = FILE_TOOLS.includes(tool.name) && parts[0]?.arguments.path;
    // A subagent's sandbox may have another root. One that is not the host's may show this root under another name.
    const bases = [...new Set([this.#root, workspace?.root ?? this.#root])];
    const watch: Watch = {
      turnFolder: this.#archive.turnFolder(this.#context.sessionId, turn),
      label: String(command ?? tool.name)
        .slice(0, MOST_LABEL_CHARS)
        .toWellFormed(),
      startedAt: Date.now(),
      paths: typeof file === "string" ? bases.flatMap((base) => this.#pathsDownTo(file, base)) : undefined,
      named: (String(command).match(WRITTEN) ?? []).flatMap((text) => text.split(/[\s"']+/)),
    };
    // A full scan passes over ignored files, so those that the command names are copied first.
    const targets = bases.flatMap((base) => watch.named.flatMap((word) => this.#fileNamed(word, base)));
    if (targets.length > 0) void this.#enqueue(watch, () => this.#scan(targets));
    await this.#scanFor(watch);
    // The first scan has failed, and without it a second would take every file for a new one.
    if (!this.#running.has(watch)) return undefined;
    // Until the call has ended, the log says that its changes are missing, in case the process crashes meanwhile.
    const problem = `the changes of \`${watch.label}\` are not recorded: it is still running, or a crash cut it short`;
    const gap = { path: this.#root, before: { mode: 0, id: "before", problem }, after: { mode: 0, id: "after" } };
    let withdrawGap = (): void => {};
    await this.#enqueue(watch, async () => {
      withdrawGap = this.#archive.addProvisional(watch.turnFolder, gap);
    });
    return () => {
      void this.#scanFor(watch);
      return this.#enqueue(watch, async () => withdrawGap());
    };
  }

  /**
   * Queues the scan that comes before a call, or after it if the call is running. Calls that may change anything share
   * a scan that has not started yet, so that a hundred calls at once do not cause a hundred scans.
   */
  #scanFor(watch: Watch): Promise<void> {
    const waiting = watch.paths ? undefined : this.#nextFullScan;
    if (waiting) {
      waiting.watches.push(watch);
      return waiting.done;
    }
    const watches = [watch];
    const done = this.#enqueue(watch, async () => {
      if (!watch.paths) this.#nextFullScan = undefined;
      const starting = watches.filter((each) => !this.#running.has(each));
      try {
        if (!this.isWatching && this.#baseline.reclaim()) this.#listing.forget();
        if (starting.length > 0) await this.#archive.makeRoom();
        await this.#scan(watch.paths);
      } finally {
        for (const each of watches) this.#running.delete(each);
      }
      for (const each of starting) this.#running.add(Object.assign(each, { startedAt: Date.now() }));
    });
    if (!watch.paths) this.#nextFullScan = { watches, done };
    return done;
  }

  /** Resolves once every scan that has been queued is over. */
  async settled(): Promise<void> {
    await this.#queue;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#queue;
    this.#baseline.close();
    this.#archive.removeEmptyTurn();
  }

  /**
   * Runs `work` after what is already queued. If it fails, the call goes on, and the failure is archived, so that a
   * restore can say that changes are missing.
   */
  #enqueue({ turnFolder }: Watch, work: () => Promise<void>): Promise<void> {
    if (this.#isClosed) return this.#queue;
    this.#queue = this.#queue
      .then(work)
      .catch((error: unknown) => {
        const problem = `a call's changes were not recorded: ${messageOf(error)}`;
        this.#archive.add(turnFolder, this.#root, { mode: 0, stamp: "before", problem }, { mode: 0, stamp: "after" });
      })
      .catch((error: unknown) => this.#context.note("checkpoint_failed", messageOf(error)));
    return this.#queue;
  }

  /** Updates the baseline for these paths, or for all. A change goes to the running call that may have made it. */
  async #scan(only: readonly string[] | undefined): Promise<void> {
    const running = [...this.#running];
    const command = running.find(({ paths }) => !paths);
    const endedAt = Date.now();
    const take = (path: string, stats: Stats | undefined): void => {
      // A path that a file tool names may be missing from the baseline just because it is ignored. A command that is
      // running at the same time must not be taken to have created it.
      const mayBeByCommand = !only || this.#baseline.has(path);
      const watch = running.find(({ paths }) => paths?.includes(path)) ?? (mayBeByCommand ? command : undefined);
      this.#baseline.update(path, stats, watch && this.#suspect(watch, endedAt, path, stats));
    };
    const reportLoss = (path: string): void => {
      if (command && !this.#baseline.hasFile(path)) this.#archive.add(command.turnFolder, path, IGNORED, undefined);
    };
    if (!only) return this.#listing.scan(command !== undefined, take, reportLoss);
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

  /** The file that a word of a command names, if there is one and it is not in an excluded folder. */
  #fileNamed(word: string, base: string): string[] {
    const paths = statOf(resolve(base, word)) ? this.#pathsDownTo(word, base) : [];
    const file = paths.at(-1);
    return file && statOf(file)?.isFile() && !paths.some((path) => this.#listing.isExcluded(path)) ? [file] : [];
  }

  /** A file and the folders above it, which a write may create. Empty if the file is outside the roots or in `.git`. */
  #pathsDownTo(file: string, base: string): string[] {
    const paths: string[] = [];
    const real = realPath(isAbsolute(file) ? file : base + sep + file);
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
  // In a large folder the scans take longer than the command, so a file may have changed just before or after it.
  const isOutsideRun = changedAt < startedAt - KERNEL_TICK_MS || changedAt > endedAt + KERNEL_TICK_MS;
  return isOutsideRun || endedAt - startedAt > TIME_FOR_AN_EDIT_MS.other;
}
