import { APPROVAL, type ApprovalDecision } from "../protocol/events.js";
import type { HistoryEntry, Prompt, TaskState } from "../protocol/record.js";
import type { AnswerOptions, RunOptions, SessionOptions } from "../protocol/session.js";
import { RecordView } from "../protocol/view.js";
import { agentRun, type RemoteAnswer } from "../session/agent-run.js";
import { answererOf } from "../session/options.js";
import { RemoteSession } from "../session/remote-session.js";
import type { SessionListing, WaitingApproval } from "../session/server-wire.js";
import type { MaybePromise } from "../support/async.js";
import { ANYTHING, COUNT, STRING } from "../support/option-rules.js";
import { checkOptions } from "../support/options.js";
import type { AgentTypes, InputValues, TypedRuns, TypesOf, WithApprovals } from "../tools/agent-types.js";
import type { Schema } from "../tools/schema.js";
import type { ToolContext } from "../tools/tool.js";
import { type AgentTool, type AgentToolOptions, agentTool } from "./agent-tool.js";
import { type ClientTools, Endpoint, type RemoteAgentOptions, withTools } from "./endpoint.js";
import { HttpLink, type RemoteSessionOptions, sessionPath } from "./http-link.js";
import { idFor } from "./ids.js";

/**
 * An agent that `/server` serves.
 *
 * `onText` gets each piece of text once. An aborted run waits 5 s for the server to confirm, then rejects with
 * `canceled` while the cancellation is still tried.
 */
export class RemoteAgent extends Endpoint {
  readonly #run = agentRun({
    idFor: async (key) => `run-${await idFor(key)}`,
    open: (options, key) => this.#session(options, key),
  });

  /** Opens a new session, or reopens the one that `id` names. Nothing is sent until it is used. */
  session(options: RemoteSessionOptions = {}): RemoteSession {
    return this.#session(options);
  }

  /** The caller's sessions, most recently updated first. */
  sessions(page: { offset?: number; limit?: number } = {}): Promise<SessionListing[]> {
    return this.#list("sessions", page);
  }

  /** A page of a session's history: its latest `turns`, or the latest that come `before` the turn of that id. */
  async history(
    id: string,
    page: { turns: number; before?: string | undefined },
  ): Promise<{ history: HistoryEntry[]; hasEarlier: boolean }> {
    checkOptions("history()", page, { turns: COUNT, before: STRING }, { required: ["turns"] });
    const before = page.before === undefined ? "" : `&before=${encodeURIComponent(page.before)}`;
    const path = `${sessionPath(id)}/history?turns=${page.turns}${before}`;
    const reply = await this.transport.json<{ history: HistoryEntry[]; history_start?: number }>({ path });
    return { history: reply.history, hasEarlier: reply.history_start !== undefined };
  }

  /** The approvals that wait for the caller's roles, in all the sessions of its tenant, oldest first. */
  approvals(page: { offset?: number; limit?: number } = {}): Promise<WaitingApproval[]> {
    return this.#list("approvals", page);
  }

  /** Answers one of `approvals()`, and its turn goes on. Resolves with false if someone else was first. */
  async decide(
    { session, id }: Pick<WaitingApproval, "session" | "id">,
    decision: ApprovalDecision,
    options: AnswerOptions = {},
  ): Promise<boolean> {
    const path = `/approvals/${encodeURIComponent(session)}/${encodeURIComponent(id)}`;
    const body = { value: decision, by: answererOf("decide()", options) };
    return (await this.transport.json<{ accepted: boolean }>({ method: "POST", path, body })).accepted;
  }

  /** Cancels and deletes a session. One that does not exist is no error. */
  async delete(id: string): Promise<void> {
    await this.transport.json({ method: "DELETE", path: sessionPath(id) }).catch((error) => {
      if (error?.code !== "not_found") throw error;
    });
  }

  /**
   * Runs one turn in a new session, or in the one that `id` names or that an `idempotencyKey` stands for.
   * Resolves only with a real answer; otherwise rejects with a `RunError`.
   */
  run(prompt: Prompt, options: RunOptions & SessionOptions = {}): Promise<RemoteAnswer> {
    return this.#run(prompt, options);
  }

  /** The agent as a subagent. Each call gets its own remote session, which outlasts the caller's parks and restarts. */
  asTool<Output extends Schema | undefined = undefined>(options: AgentToolOptions<Output>): AgentTool<Output> {
    const onAbandon = async (call: Pick<ToolContext, "sessionId" | "callId">): Promise<void> => {
      await this.transport.json({ method: "POST", path: `${sessionPath(await sessionIdFor(call))}/cancel` });
    };
    const tool = agentTool(
      options,
      { url: this.transport.base, resumable: true },
      async (task, runOptions, context) => {
        const id = await sessionIdFor(context);
        const session = this.session({ id, metadata: { parent_session: context.sessionId } });
        const handlers = runOptions({
          reject: (callbackId, error) => session.reject(callbackId, error),
          canPark: async ({ id, name }) =>
            name === APPROVAL ||
            !new RecordView((await session.state()).history).questions.find((each) => each.id === id)?.holdsTurn,
        });
        const events = session.run(task, { ...handlers, idempotencyKey: id });
        return { events, sessionId: id, cancel: () => onAbandon(context) };
      },
    );
    return { ...tool, onAbandon };
  }

  /** One page of a listing. The server checks the two numbers. */
  async #list<Item>(name: "sessions" | "approvals", page: { offset?: number; limit?: number }): Promise<Item[]> {
    checkOptions(`${name}()`, page, { offset: ANYTHING, limit: ANYTHING });
    const path = `/${name}?offset=${page.offset ?? 0}&limit=${page.limit ?? 50}`;
    return (await this.transport.json<Record<typeof name, Item[]>>({ path }))[name];
  }

  #session(options: RemoteSessionOptions, creationKey?: string): RemoteSession {
    return new RemoteSession(new HttpLink(this.transport, options, creationKey), options, (runOptions, session) =>
      withTools(this.tools, runOptions, (id, error) => session.reject(id, error)),
    );
  }
}

/** A remote agent with the types of the agent that is served: its answer, its inputs and its tools' arguments. */
export interface TypedRemoteAgent<Types extends AgentTypes> extends Omit<RemoteAgent, "run" | "session"> {
  session(
    options?: WithInputs<RemoteSessionOptions, Types>,
  ): TypedRuns<WithApprovals<RunOptions, Types["calls"]>, TaskState<{ response: string; output: Types["output"] }>> &
    RemoteSession;
  run(
    prompt: Prompt,
    options?: WithApprovals<RunOptions, Types["calls"]> & WithInputs<SessionOptions, Types>,
  ): Promise<RemoteAnswer<Types["output"]>>;
}

/** Each input is optional, since the server's `authenticate` may be what sets it. */
type WithInputs<Options, Types extends AgentTypes> = Omit<Options, "inputs"> & {
  inputs?: Partial<InputValues<Types["inputs"]>> | undefined;
};

type ToolsOf<Types extends AgentTypes> = {
  [Call in Types["calls"] as string extends Call["name"] ? never : Call["name"]]?: (
    input: Call["parsed"],
    context: { signal: AbortSignal },
  ) => MaybePromise<Call["result"]>;
} & (string extends Types["calls"]["name"] ? ClientTools : unknown);

/** The id of the remote session for one call of the tool. Every attempt at that call gets the same id. */
function sessionIdFor({ sessionId, callId }: Pick<ToolContext, "sessionId" | "callId">): Promise<string> {
  return idFor(`${sessionId} ${callId}`);
}

/**
 * Reaches an agent that `serve` or `agentHandler` serves, from Node or a browser.
 *
 * @example
 * ```ts
 * import { remoteAgent } from "vibe-sdk/client";
 *
 * const agent = remoteAgent({ url: "http://127.0.0.1:8642", token: process.env.AGENT_TOKEN });
 * const { text } = await agent.run("Hello");
 * ```
 */
export function remoteAgent(options: RemoteAgentOptions): RemoteAgent;
/** `remoteAgent<typeof agent>(…)` takes its types from the served agent. Import only its type. */
export function remoteAgent<Served extends { _types?: AgentTypes }>(
  options: Omit<RemoteAgentOptions, "tools"> & { tools?: ToolsOf<TypesOf<Served>> | undefined },
): TypedRemoteAgent<TypesOf<Served>>;
export function remoteAgent(options: RemoteAgentOptions): Omit<RemoteAgent, "run" | "session"> {
  return new RemoteAgent(options);
}
