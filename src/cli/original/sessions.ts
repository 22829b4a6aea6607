/** The sessions of Mistral's original `vibe`, which shares our home. One is copied into our store when it is resumed. */
import { join } from "node:path";
import { Agent, type ImportedHistory, type JsonObject, type SessionSummary, VibeError } from "../../index.js";
import { messageOf } from "../../support/errors.js";
import { fieldsOf } from "../../support/json.js";
import { namesIn, realFolder, resolvePath } from "../config/files.js";
import { activeModel } from "../config/models.js";
import type { Project } from "../project.js";
import { newSessionOptions } from "../sessions.js";
import { readConversation, readObject } from "./formats.js";

interface OriginalSession {
  id: string;
  folder: string;
  cwd: string;
  meta: JsonObject;
}

/** The original's sessions, whatever their working folder. */
export function originalSessions({ config, home, cwd }: Project): OriginalSession[] {
  const { save_dir } = config.session_logging ?? {};
  const top = save_dir ? resolvePath(save_dir, cwd) : join(home, "logs", "session");
  const folders = [top, join(top, "unified")].flatMap((parent) => namesIn(parent).map((name) => join(parent, name)));
  // Version 3 keeps the id of a session that it takes over from version 2. Its copy is listed last, and so wins.
  return [...new Map(folders.flatMap(sessionIn).map((session) => [session.id, session])).values()];
}

function sessionIn(folder: string): OriginalSession[] {
  let meta: JsonObject;
  try {
    meta = readObject(folder, "meta.json");
  } catch {
    // The original keeps locks and plugins beside its sessions.
    return [];
  }
  const { session_id: id, environment } = meta;
  const cwd = String(fieldsOf(environment).working_directory);
  return typeof id === "string" && /^\w[\w-]{0,127}$/.test(id)
    ? [{ id, folder, cwd: realFolder(cwd) ?? cwd, meta }]
    : [];
}

export function summaryOf(session: OriginalSession): SessionSummary {
  const { id, cwd, meta } = session;
  const timeOf = (text: unknown): number => Date.parse(String(text)) || 0;
  let title = "A session that cannot be read";
  try {
    title = titleOf(session, () => readConversation(session.folder));
  } catch {
    // The user is told the cause if they try to resume it.
  }
  return {
    id,
    created_at: timeOf(meta.start_time),
    updated_at: timeOf(meta.end_time ?? meta.start_time),
    inputs: {},
    metadata: { cwd, title: title.slice(0, 100).toWellFormed(), imported: true },
  };
}

/**
 * Resuming a session of Mistral's own `vibe`, from `~/.vibe/logs/session`, copies its messages, calls and results under
 * the same id. Images, thinking, grants and cost are not copied, and `/rewind` does not reach into the copied part.
 *
 * Sessions written by 3.0.2 and 3.2.10 have been imported. The format of 2.x is read too, but tested only on
 * constructed files. A newer format is refused, with the cause.
 *
 * @reference Imported sessions
 */
export async function importSession(project: Project, original: OriginalSession): Promise<void> {
  const { id, folder, cwd, meta } = original;
  let history: ImportedHistory;
  try {
    history = readConversation(folder);
  } catch (error) {
    const problem = `The session ${id} is the original vibe's, in ${folder}, and cannot be imported.`;
    throw new VibeError("invalid_input", `${problem} ${messageOf(error)} Resume it with the original.`);
  }
  // The model is looked up by the rules for `active_model`, which never send a local model's prompts elsewhere.
  const { active_model } = fieldsOf(meta.config);
  const config = typeof active_model === "string" ? { ...project.config, active_model } : project.config;
  const model = activeModel({ config, flags: project.flags }, project.warnings);
  const title = titleOf(original, () => history);
  const { metadata } = newSessionOptions({ ...project, cwd }, model, title);
  const agent = new Agent({ model: model.model, store: project.store });
  const session = agent.session({ id, history, metadata: { ...metadata, imported: true } });
  await session.saved().finally(() => session.close());
  project.warnings.push({
    message: `Imported ${id.slice(0, 8)} from the original vibe, whose own copy stays as it is.`,
  });
}

function titleOf({ meta }: OriginalSession, history: () => ImportedHistory): string {
  return String(meta.title || (history().find((item) => "role" in item)?.content ?? ""));
}
