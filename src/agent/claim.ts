/** Opens a session in its store, with its inputs checked. */
import { missingInput } from "../loop/conversation.js";
import type { HistoryEntry } from "../protocol/record.js";
import { refuseChangedInputs } from "../stores/fixed-inputs.js";
import { SESSION_ID, type SessionStore, type SessionWriter } from "../stores/store.js";
import { VibeError } from "../support/errors.js";
import type { JsonObject } from "../support/json.js";
import { copyJson, isJson } from "../support/json.js";
import * as is from "../support/option-rules.js";
import { checkOptions, type Rules } from "../support/options.js";
import type { SessionInput } from "../tools/context.js";
import { validate } from "../tools/schemas/schema.js";
import type { ImportedHistory } from "./import-history.js";
import { refuseUnkept } from "./one-off-store.js";

export interface SessionOptions {
  /** Reopens the session of this id, or creates it. Up to 128 letters, digits and `_.-`. */
  id?: string | undefined;
  /** Values of session inputs, by name. They must be JSON, and are stored with the session. */
  inputs?: Readonly<Record<string, unknown>> | undefined;
  /** The host's own labels, stored when the session is created. */
  metadata?: JsonObject | undefined;
  /** What was said before, for a new session. It cannot set instructions, grant approvals or start tools. */
  history?: ImportedHistory | undefined;
}

export type Claimable = Pick<SessionStore, "open" | "read">;

const RULES: Rules<SessionOptions> = { id: is.ANYTHING, inputs: is.OBJECT, metadata: is.OBJECT, history: is.LIST };

export function checkSessionOptions(options: SessionOptions): void {
  checkOptions("A session", options, RULES, { elsewhere: { sessionId: "id" } });
  const { id = "new" } = options;
  if (typeof id !== "string" || !SESSION_ID.test(id)) {
    throw new VibeError(
      "invalid_input",
      `${JSON.stringify(id)} is no session id. Use up to 128 letters, digits and _.-`,
    );
  }
}

export interface Claim {
  readonly writer: SessionWriter;
  readonly inputs: ReadonlyMap<string, unknown>;
  readonly history: readonly HistoryEntry[];
}

export async function claim(
  store: Claimable,
  id: string,
  { inputs: given, metadata }: SessionOptions,
  declared: readonly SessionInput[],
  seed: readonly HistoryEntry[] | undefined,
): Promise<Claim> {
  const asJson = (value: object | undefined): JsonObject => (value ? copyJson(value as JsonObject) : {});
  const unfit = Object.entries(given ?? {}).find(([, value]) => value !== undefined && !isJson(value));
  if (unfit)
    throw new VibeError(
      "invalid_input",
      `The session input "${unfit[0]}" must be plain JSON, since it is stored. Pass an id in its place.`,
    );
  const inputs = asJson(given);
  await refuseUnkept(store, id);
  // Checked before the store is touched, since a session created with bad inputs could never run.
  if (declared.length > 0) await readInputs(declared, { ...(await store.read(id))?.inputs, ...inputs });
  const writer = await store.open({ id, created_at: Date.now(), inputs, metadata: asJson(metadata) });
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
