import {
  addUsage,
  type Checkpoints,
  ORDINARY_EDITS,
  type Session,
  type StoredSession,
  type Usage,
  usageOf,
} from "../../index.js";
import { checkpointsOf } from "../coding-agent/checkpoints.js";
import { type AgentExtras, createAgent, differOnlyInSettings, settingsOf } from "../coding-agent/create-agent.js";
import type { ConfiguredModel } from "../config/models.js";
import { loadProject, type Project, type Selection } from "../project.js";
import { modelOf, newSessionOptions } from "../sessions.js";
import { LiveHistory } from "./live-history.js";
import { RewoundUsage } from "./rewound-usage.js";

/** A session whose user can change its model and profile. Nothing is stored before its first prompt. */
export class Chat {
  readonly id: string;
  project: Project;
  /** A change holds from the next turn on. */
  model: ConfiguredModel;
  readonly history = new LiveHistory();
  /** Undefined if sessions are not kept. */
  readonly checkpoints: Checkpoints | undefined;
  readonly #rewound: RewoundUsage;
  readonly #extras: AgentExtras;
  #session: Session | undefined;
  /** What the open session runs on. */
  #inUse: Selection;

  constructor(project: Project, extras: AgentExtras, model = project.model, id: string = crypto.randomUUID()) {
    this.id = id;
    this.project = project;
    this.model = model;
    this.checkpoints = checkpointsOf(project);
    this.#rewound = new RewoundUsage(project, id);
    this.#extras = { ...extras, checkpoints: this.checkpoints };
    this.#inUse = { project, model };
  }

  /** Rejects if another process has the session open. */
  static async resume(project: Project, extras: AgentExtras, stored: StoredSession): Promise<Chat> {
    const chat = new Chat(project, extras, modelOf(project, stored), stored.id);
    await chat.open();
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

  /** The session, on the latest model and profile. Call it between turns. `title` names a new one. */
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

  /** Resolves with false if there was nothing to summarise. */
  async compact(signal: AbortSignal): Promise<boolean> {
    return this.#session !== undefined && (await this.open()).compact({ signal });
  }

  /** From the next turn on. It ends an auto-approval that came from a flag or a setting, and the session's grant for edits. */
  async useProfile(name: string): Promise<void> {
    const { flags, store } = this.project;
    // The store stays, since it may be in memory.
    this.project = { ...(await loadProject({ ...flags, agent: name, autoApprove: false })), store };
    await this.#session?.revokeGrant(ORDINARY_EDITS);
    if (this.project.profile.overrides.active_model) this.model = this.project.model;
  }

  async rewind(turnId: string): Promise<void> {
    const session = await this.open();
    const { history } = session;
    await session.rewind(turnId);
    this.#rewound.add(usageOf(history, session.history.length));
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
    return session;
  }
}
