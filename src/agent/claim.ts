/** Opens a session in its store, checks its inputs and any imported history, and builds what its turns share. */

import { Callbacks } from "../loop/callbacks.js";
import { editSchemaOf } from "../loop/calls/tool-pipeline.js";
import { Conversation, missingInput } from "../loop/conversation.js";
import { screenHistory } from "../loop/guardrails.js";
import type { Setup } from "../loop/setup.js";
import { Journal, keepNothing, newId, TaskRecord } from "../loop/task-record.js";
import { isUnfinished, snapshot } from "../protocol/history.js";
import type { HistoryEntry } from "../protocol/record.js";
import type { RunContext, SessionOptions } from "../protocol/session.js";
import { checkNewSessionSize } from "../session/session-size.js";
import {
  headerIn,
  refuseChangedInputs,
  type SessionHeader,
  type SessionStore,
  type SessionWriter,
} from "../stores/store.js";
import type { MaybePromise } from "../support/async.js";
import { VibeError } from "../support/errors.js";
import { copyJson, isJson, type JsonObject } from "../support/json.js";
import { validate } from "../tools/schema.js";
import type { SessionInput } from "../tools/tool.js";
import { Listeners } from "./listeners.js";

export type Claimable = Pick<SessionStore, "open" | "read" | "readHeader">;

/** What a session holds from when it is claimed in its store until it closes. */
export interface Claim {
  readonly writer: SessionWriter;
  readonly record: TaskRecord;
  readonly conversation: Conversation;
  readonly callbacks: Callbacks;
  readonly listeners: Listeners;
}

interface ClaimOptions extends Pick<SessionOptions, "inputs" | "metadata"> {
  id: string;
  setup: Setup;
  /** The history that a new session starts with: an imported one, or a fork's. */
  seed: readonly HistoryEntry[] | undefined;
  /** Given if `seed` is imported, and so must pass the `beforeTurn` hooks. It makes the context for those hooks. */
  screeningContext: ((header: SessionHeader) => MaybePromise<RunContext | undefined>) | undefined;
}

export async function claim(store: Claimable, options: ClaimOptions): Promise<Claim> {
  const { id, setup, metadata, screeningContext } = options;
  let { seed } = options;
  const asJson = (value: object | undefined): JsonObject => (value ? copyJson(value as JsonObject) : {});
  checkNewSessionSize([options.inputs, metadata], seed);
  const given = asJson(options.inputs);
  if (!(store instanceof OneOffStore) && ONE_OFF_ID.test(id)) await refuseUnkept(store, id);
  // Checked before the store is touched, since a session created with bad inputs could never run.
  if (setup.inputs.length > 0) await readInputs(setup.inputs, { ...(await headerIn(store, id))?.inputs, ...given });
  const header = { id, created_at: Date.now(), inputs: given, metadata: asJson(metadata) };
  if (seed && screeningContext && setup.hooks.some((hooks) => hooks.beforeTurn)) {
    const inputs = await readInputs(setup.inputs, given);
    const conversation = new Conversation({ id, sessionId: id, inputs, setup, history: seed });
    const context = conversation.context(new AbortController().signal, await screeningContext(header));
    seed = await screenHistory(seed, setup.hooks, context);
  }

  const writer = await store.open(header);
  try {
    const { session } = writer;
    refuseChangedInputs(id, session.inputs, given);
    if (seed && session.history.length > 0) {
      throw new VibeError("invalid_input", `Session ${id} already has a history. Use a new id.`);
    }
    const inputs = await readInputs(setup.inputs, session.inputs);
    if (seed?.length) await writer.append([{ op: "replace", path: "/history", value: seed }]);

    const history = snapshot(seed ?? session.history);
    const record = new TaskRecord(history, new Journal(writer, history));
    const conversation = new Conversation({ id, sessionId: id, inputs, setup, history });
    const callbacks = new Callbacks(
      record,
      () => conversation.currentSecrets(),
      (approval) => editSchemaOf(approval, conversation),
    );
    return { writer, record, conversation, callbacks, listeners: new Listeners(record) };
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

/** The store of an `agent.run` without an id. It keeps nothing, unless the turn is unfinished when the session closes. */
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

/** Refuses the id of a one-off run that was not kept. Opening it would silently start an empty conversation. */
async function refuseUnkept(store: Claimable, id: string): Promise<void> {
  if (await store.read(id)) return;
  const remedy = "To continue a conversation, give its first run an id of your own, or give the agent a store.";
  throw new VibeError("not_found", `Session ${id} was a one-off run, and was not kept. ${remedy}`);
}
