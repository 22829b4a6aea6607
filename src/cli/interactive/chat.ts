import { join } from "node:path";
import {
  addUsage,
  type ChangedFile,
  type Checkpoints,
  ORDINARY_EDITS,
  type RestoreResult,
  type Session,
  type StoredSession,
  type Usage,
  usageOf,
} from "../../index.js";
import {
  type AgentExtras,
  checkpointsOf,
  createAgent,
  differOnlyInSettings,
  settingsOf,
} from "../coding-agent/create-agent.js";
import { readText, writePrivately } from "../config/files.js";
import { type ConfiguredModel, findModel, requireModel } from "../config/models.js";
import { FolderGrants } from "../config/saved-grants.js";
import { saveTrust } from "../config/trust.js";
import type { Flags } from "../flags.js";
import { keepFlags, withKeptFlags } from "../kept-flags.js";
import { LiveHistory } from "../live-history.js";
import { usageError } from "../problems.js";
import { loadProject, type Project, type Selection } from "../project.js";
import { modelOf, newSessionOptions } from "../sessions.js";

/** With `default`, the model's configuration decides. */
export const THINKING_LEVELS = ["default", "off", "low", "medium", "high", "xhigh", "max"];

export interface Grant {
  name: string;
  /** How long it holds, in words for the user. */
  scope: string;
  remove(): unknown;
}

/**
 * A session as the terminal and editors use it, whose model and profile the user can change. Nothing is stored before
 * its first prompt.
 */
export class Chat {
  readonly id: string;
  project: Project;
  /** A change takes effect at the next turn. */
  model: ConfiguredModel;
  readonly history = new LiveHistory();
  /** Undefined if sessions are not kept. */
  readonly checkpoints: Checkpoints | undefined;
  readonly #rewound: RewoundUsage;
  readonly #extras: AgentExtras;
  readonly #warningsTaken = new Set<string>();
  #session: Session | undefined;
  /** What the open session runs on. */
  #inUse: Selection;
  /** The tool lists that a resumed session is to keep, once a turn has checked them. Undefined for a new session. */
  #newLists: Pick<Flags, "enabledTools" | "disabledTools"> | undefined;

  constructor(project: Project, extras: AgentExtras, model = project.model, id: string = crypto.randomUUID()) {
    this.id = id;
    this.project = project;
    this.model = model;
    this.checkpoints = checkpointsOf(project);
    this.#rewound = new RewoundUsage(project, id);
    const onToolsChecked = (): void => keepFlags(this.project, id, this.#newLists ?? {});
    this.#extras = { ...extras, checkpoints: this.checkpoints, onToolsChecked };
    this.#inUse = { project, model };
  }

  /**
   * Rejects if another process has the session open. `given` are the command line's flags, if they have changed since.
   * They hold for this run, and the session keeps them only if they are `meantForIt`.
   */
  static async resume(
    base: Project,
    extras: AgentExtras,
    stored: StoredSession,
    { given = base.flags, meantForIt = true } = {},
  ): Promise<Chat> {
    const project = await withKeptFlags(base, stored.id, given);
    const chat = new Chat(project, extras, modelOf(project, stored), stored.id);
    const { agent, sandbox, enabledTools, disabledTools }: Flags = meantForIt ? given : {};
    chat.#newLists = { enabledTools, disabledTools };
    await chat.open();
    keepFlags(project, chat.id, { agent, sandbox });
    return chat;
  }

  /** Undefined before the first prompt. */
  get session(): Session | undefined {
    return this.#session;
  }

  /** Rewound turns included. */
  get usage(): Usage {
    return addUsage(this.history.usage, this.#rewound.total);
  }

  /**
   * Gives the session, brought up to date with the chosen model and profile. Call it between turns. `title` is used
   * only if the session is new.
   */
  async open(title?: string): Promise<Session> {
    const { project, model } = this;
    const session = this.#session;
    if (!session || !differOnlyInSettings(this.#inUse.project, project)) return this.#start(title);
    if (project !== this.#inUse.project || model !== this.#inUse.model) {
      session.configure(settingsOf({ project, model }, this.#extras));
      this.#inUse = { project, model };
    }
    return session;
  }

  /**
   * The project's warnings that the user has not been given yet. Ask again after `open`, which can add some, as can a
   * change of profile. Reading the configuration again repeats its warnings, so each is given only once.
   */
  takeWarnings(): string[] {
    const messages = this.project.warnings.splice(0).map(({ message }) => message);
    const fresh = messages.filter((message) => !this.#warningsTaken.has(message));
    for (const message of fresh) this.#warningsTaken.add(message);
    return fresh;
  }

  /** Resolves with false if there was nothing to summarise. */
  async compact(instructions: string, signal: AbortSignal): Promise<boolean> {
    return this.#session !== undefined && (await this.open()).compact({ instructions, signal });
  }

  /**
   * Takes effect at the next turn. It ends any auto-approval that came from a flag or a setting, and the session's
   * grant for edits.
   */
  async useProfile(name: string): Promise<void> {
    await this.#reload({ agent: name, autoApprove: false });
    await this.#session?.revokeGrant({ name: ORDINARY_EDITS, scope: "session" });
    if (this.project.profile.overrides.active_model) this.model = this.project.model;
  }

  get thinking(): string {
    return this.project.flags.thinking ?? "default";
  }

  /** Takes effect at the next turn, and stays when the model is changed. */
  useThinking(level: string): void {
    const thinking = level.toLowerCase();
    if (!THINKING_LEVELS.includes(thinking))
      throw usageError(`There is no thinking level "${level}". The levels are: ${THINKING_LEVELS.join(", ")}.`);
    const project = {
      ...this.project,
      flags: { ...this.project.flags, thinking: thinking === "default" ? undefined : thinking },
    };
    this.model = requireModel(project, this.model.alias);
    this.project = project;
  }

  /** Saves the answer for the working folder, and takes up or drops the folder's configuration from the next turn on. */
  async useTrust(trusted: boolean): Promise<void> {
    const { profile } = this.project;
    const wasOnDefault = this.model.alias === this.project.model.alias;
    saveTrust(this.project, trusted);
    const flags = { trust: false, trustedFrom: undefined };
    // A profile that the folder defined is gone once the folder is not trusted. A built-in one then takes its place.
    await this.#reload(flags).catch(() => this.#reload({ ...flags, agent: profile.readsOnly ? "plan" : "ask" }));
    // The folder may have another default model. It is taken up only if the user has neither chosen nor used one.
    const kept = wasOnDefault && !this.#session ? undefined : findModel(this.project, this.model.alias);
    this.model = kept ?? this.project.model;
  }

  /** What the user has allowed: for this session, and for always in this folder. */
  async grants(): Promise<Grant[]> {
    const session = this.#session;
    const saved = new FolderGrants(this.project);
    // There may be no session yet, so the grants for always are read straight from their file.
    const own = (await session?.grants())?.filter(({ scope }) => scope === "session") ?? [];
    return [
      ...own.map((grant) => ({ ...grant, scope: "this session", remove: () => session?.revokeGrant(grant) })),
      ...saved.list().map((name) => ({ name, scope: "always, in this folder", remove: () => saved.remove(name) })),
    ];
  }

  /** The files that a rewind to before this turn could restore. */
  async changesSince(turnId: string): Promise<ChangedFile[]> {
    return (await this.checkpoints?.changes(await this.open(), turnId)) ?? [];
  }

  /** Drops the turn and all after it. With `restore` it first restores the files, and resolves with how that went. */
  async rewind(turnId: string, restore?: { overwrite: string[] }): Promise<RestoreResult | undefined> {
    const session = await this.open();
    const outcome = restore && (await this.checkpoints?.restore(session, turnId, restore));
    const { history } = session;
    await session.rewind(turnId);
    this.#rewound.add(usageOf(history, session.history.length));
    return outcome;
  }

  async fork(): Promise<Chat> {
    const copy = await (await this.open()).fork();
    await copy.close();
    const chat = new Chat(this.project, this.#extras, this.model, copy.id);
    await chat.open();
    return chat;
  }

  async close(): Promise<void> {
    await this.#session?.close();
  }

  /** Reads the configuration again. The store stays, since it may be in memory. */
  async #reload(changes: Partial<Project["flags"]>): Promise<void> {
    const { flags, store, sessionFolder } = this.project;
    this.project = { ...(await loadProject({ ...flags, ...changes })), store, sessionFolder };
    if (this.#session) keepFlags(this.project, this.id, { agent: changes.agent });
  }

  /** Opens the session on a new agent, whose servers and sandbox start afresh. */
  async #start(title: string | undefined): Promise<Session> {
    const { project, model, id } = this;
    const previous = this.#session;
    // If what follows fails, the next call starts over.
    this.#session = undefined;
    this.#inUse = { project, model };
    await previous?.close();
    const agent = createAgent(() => this.#inUse, this.#extras);
    const session = agent.session({ ...newSessionOptions(project, model, title), id });
    await this.history.follow(session);
    this.#session = session;
    if (!this.#newLists) keepFlags(project, id, project.flags);
    return session;
  }
}

/** What a session's rewound turns used. A rewind takes them out of the record, but the money stays spent. */
class RewoundUsage {
  /** Undefined if sessions are not kept. */
  readonly #file: string | undefined;
  #total: Usage | undefined;

  constructor({ keepsSessions, sessionFolder }: Project, sessionId: string) {
    this.#file = keepsSessions ? join(sessionFolder, "..", "rewound", `${sessionId}.json`) : undefined;
  }

  get total(): Usage {
    this.#total ??= this.#saved() ?? usageOf([]);
    return this.#total;
  }

  add(usage: Usage): void {
    this.#total = addUsage(this.total, usage);
    if (this.#file) writePrivately(this.#file, JSON.stringify(this.#total));
  }

  #saved(): Usage | undefined {
    const text = this.#file && readText(this.#file);
    return text ? JSON.parse(text) : undefined;
  }
}
