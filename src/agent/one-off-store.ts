import { keepNothing, newId } from "../loop/task-record.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { SessionHeader, SessionStore, SessionWriter } from "../stores/store.js";
import { VibeError } from "../support/errors.js";

const ONE_OFF_ID = /^once-[0-9a-f-]{36}$/;

/** For a run whose session nobody will open again unless it parks. It writes nothing until `keepIn`. */
export class OneOffStore implements Pick<SessionStore, "open" | "read"> {
  readonly sessionId: string = `once-${newId()}`;
  #header: SessionHeader | undefined;

  async open(header: SessionHeader): Promise<SessionWriter> {
    const { id, created_at, inputs, metadata } = header;
    this.#header = header;
    return { session: { id, created_at, inputs, metadata, history: [] }, append: keepNothing, close: async () => {} };
  }

  async read(): Promise<undefined> {}

  async keepIn(store: SessionStore, history: HistoryEntry[]): Promise<void> {
    const writer = await store.open(this.#header as SessionHeader);
    await writer.append([{ op: "replace", path: "/history", value: history }]);
    await writer.close();
  }
}

/** Opening a run that was not kept would start an empty session in its name, and the model would have forgotten it. */
export async function refuseUnkept(store: Pick<SessionStore, "read">, id: string): Promise<void> {
  if (!ONE_OFF_ID.test(id) || store instanceof OneOffStore || (await store.read(id))) return;
  const remedy = "To continue a conversation, give its first run an id of your own, or give the agent a store.";
  throw new VibeError("not_found", `Session ${id} was a one-off run, and was not kept. ${remedy}`);
}
