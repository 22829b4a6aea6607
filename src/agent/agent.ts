import type { Setup } from "../loop/setup.js";
import { readTypedAnswer } from "../loop/typed-answer.js";
import { answerOf, turnError } from "../protocol/errors.js";
import type { AnswerValue, Prompt, TurnState, Usage } from "../protocol/record.js";
import type { RunOptions } from "../protocol/session.js";
import { memoryStore } from "../stores/memory-store.js";
import type { SessionStore } from "../stores/store.js";
import { messageOf } from "../support/errors.js";
import type { Json } from "../support/json.js";
import { isJson } from "../support/json.js";
import type { Infer, Schema } from "../tools/schemas/schema.js";
import type { AgentOptions } from "./agent-options.js";
import { assemble } from "./assemble.js";
import type { SessionOptions } from "./claim.js";
import { OneOffStore } from "./one-off-store.js";
import { Session } from "./session.js";

export interface Answer<Output = unknown> {
  text: string;
  /** The validated answer, if the agent has an `outputSchema`. */
  output: Output;
  usage: Usage;
  state: TurnState;
  sessionId: string;
}

type OutputOf<S> = S extends Schema ? Infer<S, Json> : unknown;
/** The record holds JSON, so an output that is more, such as a date, loses its type there. */
type ValueOf<S> = S extends Schema
  ? { response: string; output: OutputOf<S> extends Json ? OutputOf<S> : Json }
  : AnswerValue;

/** A model, instructions and slots. It holds no conversation, so one agent serves any number of sessions. */
export class Agent<OutputSchema = unknown> {
  readonly name: string | undefined;
  readonly description: string | undefined;
  readonly store: SessionStore;
  /** What it was made from. Spread them into a new agent to vary it. */
  readonly options: Readonly<AgentOptions<OutputSchema>>;
  /** @internal */
  readonly setup: Setup;
  readonly #keyedRuns = new Map<string, Promise<unknown>>();

  constructor(options: AgentOptions<OutputSchema>) {
    this.setup = assemble(options);
    this.options = { ...options };
    this.name = options.name;
    this.description = options.description;
    this.store = options.store ?? memoryStore();
  }

  /** Opens a new session, or reopens the one that `id` names in the agent's store. */
  session(options: SessionOptions = {}): Session<ValueOf<OutputSchema>> {
    return new Session(this, this.store, options);
  }

  /**
   * Runs one turn in a new session, or in the one that `id` names or that an `idempotencyKey` stands for.
   * Resolves only with a real answer; otherwise rejects with a `RunError`.
   */
  async run(prompt: Prompt, options: RunOptions & SessionOptions = {}): Promise<Answer<OutputOf<OutputSchema>>> {
    if (options.idempotencyKey === undefined) return this.#run(prompt, options);
    // A repeat waits for the first, which holds the session, and then finds its turn there.
    const key = `${options.id} ${options.idempotencyKey}`;
    while (this.#keyedRuns.has(key)) await this.#keyedRuns.get(key)?.catch(() => {});
    const running = this.#run(prompt, options).finally(() => this.#keyedRuns.delete(key));
    this.#keyedRuns.set(key, running);
    return running;
  }

  async #run(prompt: Prompt, options: RunOptions & SessionOptions): Promise<Answer<OutputOf<OutputSchema>>> {
    const { id = sessionIdFor(options.idempotencyKey), inputs, metadata, history, ...runOptions } = options;
    const oneOff = this.options.store || id ? undefined : new OneOffStore();
    const isRepeat = id && options.idempotencyKey && history && (await this.store.read(id));
    const session = new Session(this, oneOff ?? this.store, {
      id: oneOff?.sessionId ?? id,
      inputs,
      metadata,
      history: isRepeat ? undefined : history,
    });

    const { state, cause } = await session.execute(prompt ?? "", runOptions).catch(async (error: unknown) => {
      await session.close().catch(() => {});
      throw error;
    });
    if (state.output.status === "running") await oneOff?.keepIn(this.store, session.history);
    await session.close().catch((error: unknown) => {
      throw turnError(
        "cleanup_failed",
        `Closing the session failed: ${messageOf(error)}. error.state has the turn.`,
        state,
        session.id,
        error,
      );
    });

    const { text, output: stored, usage } = answerOf(state, session.id, cause);
    const output = this.setup.outputSchema && (await typedOutput(this.setup.outputSchema, text, stored));
    return { text, output: output as OutputOf<OutputSchema>, usage, state, sessionId: session.id };
  }
}

function sessionIdFor(idempotencyKey: string | undefined): string | undefined {
  if (typeof idempotencyKey !== "string") return undefined;
  return `run-${process.getBuiltinModule("node:crypto").createHash("sha256").update(idempotencyKey).digest("hex")}`;
}

/** The record holds JSON, so an output that is more, such as a date, is made again from the text. */
async function typedOutput(schema: Schema, text: string, stored: Json | undefined): Promise<unknown> {
  const parsed = await readTypedAnswer(schema, text);
  return parsed.problem !== undefined || isJson(parsed.value) ? stored : parsed.value;
}
