import type { Setup } from "../loop/setup.js";
import type { AnswerValue, Prompt, TurnState, Usage } from "../protocol/record.js";
import type { RunOptions, SessionOptions } from "../protocol/session.js";
import { agentRun, type Trail } from "../session/agent-run.js";
import { memoryStore } from "../stores/memory-store.js";
import { headerIn, type SessionStore } from "../stores/store.js";
import { VibeError } from "../support/errors.js";
import { isJson, type Json } from "../support/json.js";
import type { Infer, Schema } from "../tools/schema.js";
import { outputFormat, readTypedAnswer } from "../tools/typed-answer.js";
import type { AgentOptions } from "./agent-options.js";
import type { RunSettings } from "./assemble.js";
import { assemble } from "./assemble.js";
import { OneOffStore } from "./claim.js";
import { type ContextOption, Session } from "./session.js";

/** What `agent.run` resolves with. */
export interface Answer<Output = unknown> extends Trail {
  text: string;
  /** The validated answer, if there is an `outputSchema`. Without one, the result of a tool that ended the turn. */
  output: Output;
  usage: Usage;
  state: TurnState;
  sessionId: string;
}

export type AgentRunOptions<RunSchema> = RunOptions & SessionOptions & RunSettings<RunSchema> & ContextOption;
export type OutputOf<S> = S extends Schema ? Infer<S, Json> : unknown;
/** What a completed turn holds. The record is JSON, so an output with a `Date` or the like is typed as `Json`. */
export type ValueOf<S> = S extends Schema
  ? { response: string; output: OutputOf<S> extends Json ? OutputOf<S> : Json }
  : AnswerValue;

/** A model, its instructions and its tools. It holds no conversation, so one agent serves any number of sessions. */
export class Agent<OutputSchema = unknown> {
  readonly name: string | undefined;
  readonly description: string | undefined;
  readonly store: SessionStore;
  /** The options that the agent was made with. Spread them into a new agent to vary it. */
  readonly options: Readonly<AgentOptions<OutputSchema>>;
  /** @internal */
  readonly setup: Setup;
  readonly #run = agentRun({
    idFor: (key) => this.#sessionIdFor(key),
    open: (options) => this.#openForRun(options),
    read: (id) => this.store.read(id),
  });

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
  async run<RunSchema = OutputSchema>(
    prompt: Prompt,
    options: AgentRunOptions<RunSchema> = {},
  ): Promise<Answer<OutputOf<RunSchema>>> {
    const answer = await this.#run(prompt, options);
    const outputSchema = options.outputSchema ?? this.setup.outputSchema;
    if (outputSchema) answer.output = (await typedOutput(outputSchema, answer.text, answer.output)) as Json;
    return answer as Answer<OutputOf<RunSchema>>;
  }

  /** Agents may share a store and a key, so the id has the agent's name in it. Sessions stored by 0.1.0 have none. */
  async #sessionIdFor(key: string): Promise<string> {
    const idOf = (text: string): string => `run-${process.getBuiltinModule("node:crypto").hash("sha256", text)}`;
    return (await headerIn(this.store, idOf(key)))?.id ?? idOf(JSON.stringify([this.name ?? "", key]));
  }

  #openForRun(options: SessionOptions): Session {
    if (this.options.store || options.id !== undefined) return new Session(this, this.store, options);
    const oneOff = new OneOffStore(this.store, () => session.history);
    const session: Session = new Session(this, oneOff, { ...options, id: oneOff.sessionId });
    return session;
  }
}

/** The record cannot hold a `Date` or the like, so an output that has one is parsed again from the answer's text. */
async function typedOutput(schema: Schema, text: string, stored: Json | undefined): Promise<unknown> {
  const parsed = await readTypedAnswer(schema, text);
  if (parsed.problem === undefined) return isJson(parsed.value) && stored !== undefined ? stored : parsed.value;
  // A refinement may fail only now, as one that reads the clock does. JSON Schema has none.
  const { problem } = await readTypedAnswer((await outputFormat(schema)).schema, text);
  if (problem === undefined) return stored;
  const cause = `This idempotencyKey was used for an answer that does not fit this outputSchema (${problem}).`;
  throw new VibeError("invalid_input", `${cause} Use a new key.`);
}
