/** Opens a session in its store, with its inputs checked. */
import { missingInput } from "../loop/conversation.js";
import { keepNothing, newId } from "../loop/task-record.js";
import { isUnfinished } from "../protocol/history.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { SessionOptions } from "../protocol/session.js";
import { checkNewSessionSize } from "../session/session-size.js";
import {
  headerIn,
  refuseChangedInputs,
  type SessionHeader,
  type SessionStore,
  type SessionWriter,
} from "../stores/store.js";
import { VibeError } from "../support/errors.js";
import { copyJson, isJson, type JsonObject } from "../support/json.js";
import { validate } from "../tools/schemas/schema.js";
import type { SessionInput } from "../tools/tool.js";

export type Claimable = Pick<SessionStore, "open" | "read" | "readHeader">;

export interface Claim {
  readonly writer: SessionWriter;
  readonly inputs: ReadonlyMap<string, unknown>;
  readonly history: readonly HistoryEntry[];
}

/** Gives the history to store in place of the one that a new session was given, or throws. */
export type ScreenSeed = (header: SessionHeader, inputs: Claim["inputs"]) => Promise<readonly HistoryEntry[]>;

export async function claim(
  store: Claimable,
  id: string,
  { inputs: given, metadata }: SessionOptions,
  declared: readonly SessionInput[],
  seed: readonly HistoryEntry[] | undefined,
  screen?: ScreenSeed,
): Promise<Claim> {
  const asJson = (value: object | undefined): JsonObject => (value ? copyJson(value as JsonObject) : {});
  checkNewSessionSize([given, metadata], seed);
  const inputs = asJson(given);
  await refuseUnkept(store, id);
  // Checked before the store is touched, since a session created with bad inputs could never run.
  if (declared.length > 0) await readInputs(declared, { ...(await headerIn(store, id))?.inputs, ...inputs });
  const header = { id, created_at: Date.now(), inputs, metadata: asJson(metadata) };
  if (screen) seed = await screen(header, await readInputs(declared, inputs));
  const writer = await store.open(header);
  try {
    const { session } = writer;
    refuseChangedInputs(id, session.inputs, inputs);
    if (seed && session.history.length > 0) {
      throw new VibeError("invalid_input", `Session ${id} already has a history. Use a new id.`);
    }
    const values = await readInputs(declared, session.inputs);
    if (!seed?.length) return { writer, inputs: values, history: session.history };
    await writer.append([{ op: "replace", path: "/history", value: seed }]);
    return { writer, inputs: values, history: seed };
  } catch (error) {
    await writer.close();
    throw error;
  }
}

async function readInputs(declared: readonly SessionInput[], stored: JsonObject): Promise<Map<string, unknown>> {
  const values = new Map<string, unknown>(Object.entries(frozen(stored)));
  for (const { name, schema } of declared) {
    if (!values.has(name)) throw missingInput(name);
    if (!schema) continue;
    const result = await validate(schema, stored[name]);
    if (result.problem !== undefined)
      throw new VibeError("invalid_input", `The session input "${name}" is invalid: ${result.problem}.`);
    values.set(name, isJson(result.value) ? frozen(result.value) : result.value);
  }
  return values;
}

function frozen<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

const ONE_OFF_ID = /^once-[0-9a-f-]{36}$/;

/** For a run whose session nobody will open again unless it parks. Only then is it written to `store`, on closing. */
export class OneOffStore implements Claimable {
  readonly sessionId: string = `once-${newId()}`;
  readonly #store: SessionStore;
  readonly #history: () => HistoryEntry[];

  constructor(store: SessionStore, history: () => HistoryEntry[]) {
    this.#store = store;
    this.#history = history;
  }

  async open(header: SessionHeader): Promise<SessionWriter> {
    const { id, created_at, inputs, metadata } = header;
    const session = { id, created_at, inputs, metadata, history: [] };
    return { session, append: keepNothing, close: () => this.#keepIfUnfinished(header) };
  }

  async read(): Promise<undefined> {}

  async #keepIfUnfinished(header: SessionHeader): Promise<void> {
    const history = this.#history();
    if (!isUnfinished(history)) return;
    const writer = await this.#store.open(header);
    await writer.append([{ op: "replace", path: "/history", value: history }]);
    await writer.close();
  }
}

/** Opening a run that was not kept would start an empty session in its name, and the model would have forgotten it. */
async function refuseUnkept(store: Claimable, id: string): Promise<void> {
  if (store instanceof OneOffStore || !ONE_OFF_ID.test(id) || (await store.read(id))) return;
  const remedy = "To continue a conversation, give its first run an id of your own, or give the agent a store.";
  throw new VibeError("not_found", `Session ${id} was a one-off run, and was not kept. ${remedy}`);
}
