/** Finding the command's sessions again. */
import { RecordView, type SessionOptions, type SessionSummary, type StoredSession, VibeError } from "../index.js";
import { BASE_URL_PROVIDER, type ConfiguredModel, findModel } from "./config/models.js";
import { isHeadless } from "./flags.js";
import { configError, usageError } from "./problems.js";
import type { Project } from "./project.js";

const TITLE_CHARS = 100;
const TO_CHANGE_MODEL = "To change this one's, use /model in the terminal, or VIBE_ACTIVE_MODEL with -p.";

/** For `agent.session`. The metadata is `{ cwd, model, provider, title }`, with the model's alias. */
export function newSessionOptions({ cwd }: Project, model: ConfiguredModel, firstPrompt = ""): SessionOptions {
  const title = firstPrompt.trim().slice(0, TITLE_CHARS).replace(/\s+/g, " ").toWellFormed();
  return { metadata: { cwd, model: model.alias, provider: model.provider, title } };
}

/** The working folder's sessions, the latest first. Those of the original `vibe` are among them. */
export async function listSessions(project: Project): Promise<SessionSummary[]> {
  const { originalSessions, summaryOf } = await import("./original/sessions.js");
  const own = await project.store.list();
  const known = new Set(own.map(({ id }) => id));
  const originals = originalSessions(project).filter(({ id, cwd }) => cwd === project.cwd && !known.has(id));
  return [...own.filter(({ metadata }) => metadata.cwd === project.cwd), ...originals.map(summaryOf)].sort(
    (a, b) => b.updated_at - a.updated_at,
  );
}

/** The session that `--continue` or `--resume ID` names. Undefined if the flags name none. */
export async function findSession(project: Project): Promise<StoredSession | undefined> {
  const { flags } = project;
  if (!flags.continue && typeof flags.resume !== "string") return undefined;
  const session = await sessionById(project, typeof flags.resume === "string" ? flags.resume : await latestId(project));
  // A session that has just been imported has not run on any of our models yet, so `--model` may choose one. With
  // `--base-url` the model's name may have to be given again, since no configuration holds it.
  const isNewImport = session.metadata.imported && !lastUsage(session);
  if (flags.model && !flags.baseUrl && !isNewImport && lastModel(project, session))
    throw usageError(`--model only applies to a new session. ${TO_CHANGE_MODEL}`);
  return session;
}

/**
 * The folder's latest session. The original's count only if the folder has none of ours, so that a script does not
 * continue one of them by accident.
 */
async function latestId(project: Project): Promise<string> {
  const [own] = await project.store.list({ metadata: { cwd: project.cwd }, limit: 1 });
  const latest = own ?? (await listSessions(project))[0];
  if (!latest) throw new VibeError("not_found", `No previous sessions found in ${project.cwd}.`);
  return latest.id;
}

/** Finds a session of any folder by its id, or the start of its id. One that only the original has is imported. */
export async function sessionById(project: Project, id: string): Promise<StoredSession> {
  const { store } = project;
  const exact = await store.read(id);
  if (exact) return exact;
  const match = startingWith(id, await store.list()) ?? (await importOriginal(project, id));
  const session = match && (await store.read(match.id));
  if (!session) throw new VibeError("not_found", `Session not found: ${id}`);
  return session;
}

async function importOriginal(project: Project, id: string): Promise<{ id: string } | undefined> {
  const { importSession, originalSessions } = await import("./original/sessions.js");
  const original = startingWith(id, originalSessions(project));
  if (original) await importSession(project, original);
  return original;
}

function startingWith<Session extends { id: string }>(
  start: string,
  sessions: readonly Session[],
): Session | undefined {
  const matches = start ? sessions.filter(({ id }) => id.startsWith(start)) : [];
  if (matches.length > 1) throw usageError(`${matches.length} sessions start with ${start}. Give more of the id.`);
  return matches[0];
}

/**
 * The model to run on. A resumed session keeps the model that it last used, unless a script names another of the same
 * provider. If that model is no longer configured, the default takes its place, but only from the same provider.
 */
export function modelOf(project: Project, session: StoredSession | undefined): ConfiguredModel {
  const { flags, model, warnings } = project;
  if (!session || flags.model) return model;
  const last = lastModel(project, session);
  if (last && isNamedForThisRun(project) && model.alias !== last.alias) {
    if (model.provider === last.provider) return model;
    const problem = `VIBE_ACTIVE_MODEL names ${model.alias}, which is another provider's than this session's.`;
    warnings.push({ message: `${problem} Using ${last.alias}.` });
  }
  if (last) return last;
  const { provider, model: alias } = session.metadata;
  const used = lastUsage(session);
  const problem = `The session's model, ${used?.model ?? alias}, is not configured.`;
  if (provider !== model.provider || (used && used.provider !== model.model.provider)) {
    const remedy = provider === BASE_URL_PROVIDER ? "Pass its --base-url again" : "Configure it";
    throw configError(`${problem} ${remedy}, or choose another with --model.`);
  }
  warnings.push({ message: `${problem} Using ${model.alias}.` });
  return model;
}

/**
 * Programs that wrap the command choose each run's model with `VIBE_ACTIVE_MODEL`. In the terminal, that variable is
 * only the default for new sessions.
 */
function isNamedForThisRun({ flags, model }: Project): boolean {
  const named = process.env.VIBE_ACTIVE_MODEL?.trim();
  return isHeadless(flags) && (named === model.alias || named === model.model.id);
}

/** The configured model that the session last used, if there still is one. */
function lastModel(project: Project, session: StoredSession): ConfiguredModel | undefined {
  const { provider, model: alias } = session.metadata;
  // A local server's model may have the name of one of Mistral's, and must not be taken for it.
  if (provider === BASE_URL_PROVIDER && !project.flags.baseUrl) return undefined;
  const used = lastUsage(session);
  if (!used) {
    // `findModel` would take an alias that is no longer configured for an id of Mistral's, so the provider is checked.
    const found = findModel(project, String(alias));
    return !provider || project.flags.baseUrl || found?.provider === provider ? found : undefined;
  }
  // Several providers may serve a model of that name. The alias that the session began with is tried first, since it
  // has its own settings.
  const namesakes = Object.entries(project.config.models ?? {}).filter(([, { name }]) => name === used.model);
  for (const name of [String(alias), used.model, ...namesakes.map(([each]) => each)]) {
    const found = findModel(project, name);
    if (found?.model.id === used.model && (project.flags.baseUrl || found.model.provider === used.provider))
      return found;
  }
  return undefined;
}

function lastUsage({ history }: StoredSession) {
  const replies = new RecordView(history).items.filter((item) => item.type === "reply");
  return replies.findLast(({ usage }) => usage)?.usage;
}
