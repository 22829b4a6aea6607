/** Runs calls side by side: those of a step, and the calls and agents that a tool nests in its own call. */
import { lastOpening, toolCallsIn } from "../../protocol/history.js";
import { promptBlocks } from "../../protocol/prompt.js";
import type { HistoryEntry, Prompt, TaskOutput, Usage } from "../../protocol/record.js";
import { ToolError } from "../../protocol/tool-result.js";
import { Semaphore } from "../../support/async.js";
import { isShallow, type Json, sameJson } from "../../support/json.js";
import { invalidConfig } from "../../support/options.js";
import { type NestedCall, type NestedWork, Parked } from "../../tools/tool.js";
import type { Callbacks } from "../callbacks.js";
import { checkPriced } from "../limits.js";
import { redactJson } from "../redaction.js";
import { type Setup, setupOf } from "../setup.js";
import { newId } from "../task-record.js";
import type { RunTurn, Turn, TurnEnd } from "../turn.js";
import type { CallContext, CallPlace } from "./call-context.js";
import { failureText, remarksOn } from "./result-text.js";
import { callTool } from "./tool-pipeline.js";

/** Less than a model's call may have, since a nested call is itself deeper in the record. */
const MAX_ARGUMENT_DEPTH = 100;

/**
 * Runs the first of a step's `open` calls, with those after it that may run beside it. Throws `Parked` once all that are
 * left of them wait on callbacks.
 */
export async function runCalls(turn: Turn, open: readonly number[], runTurn: RunTurn): Promise<void> {
  const { record, path, signal, slots, callbacks } = turn;
  const { callable: tools } = turn.offer ?? (await turn.newOffer());
  const nest = (context: CallContext): NestedWork => new CallNesting(context, runTurn);
  const place = { turn, record, path, signal, tools, slots, nest };
  if (open.length === 1) return await callTool(place, open[0] as number);

  const apart = new Set(tools.filter(({ runsApart }) => runsApart).map(({ name }) => name));
  const isApart = open.map((index) => apart.has(record.call(index).payload.name));
  const end = isApart.indexOf(!isApart[0]);
  const indexes = end < 0 ? open : open.slice(0, end);
  const group = new CallGroup(callbacks);
  const ends = await Promise.allSettled(indexes.map((index) => group.run(place, index)));
  const errors = ends.flatMap((end) => (end.status === "rejected" ? [end.reason] : []));
  if (errors.length > 0) throw errors.find((error) => !(error instanceof Parked)) ?? errors[0];
}

/**
 * Calls that run side by side. While any of them is running, a call that has parked starts again as soon as it has an
 * answer. Once every call is done or waiting, those that wait all throw the same `Parked`.
 */
class CallGroup {
  readonly #callbacks: Callbacks;
  /** What each call last parked on, by the index of its result entry. */
  readonly #parked = new Map<number, Parked>();
  readonly #waiting = new Map<Parked, (giveUp?: Parked) => void>();
  /** How many calls are running or waiting. */
  #unfinished = 0;

  constructor(callbacks: Callbacks) {
    this.#callbacks = callbacks;
  }

  async run(place: CallPlace, index: number): Promise<void> {
    this.#unfinished++;
    try {
      while (place.record.isOpen(index)) {
        const parked = this.#parked.get(index);
        if (parked && !this.#callbacks.canResume(parked)) await this.#waitForAnswer(parked);
        if (parked && place.signal.aborted) throw parked;
        await callTool(place, index).catch((error: unknown) => {
          if (!(error instanceof Parked)) throw error;
          this.#parked.set(index, error);
        });
      }
    } finally {
      this.#unfinished--;
      this.#parkIfAllWait();
    }
  }

  #waitForAnswer(parked: Parked): Promise<void> {
    return new Promise((resolve, reject) => {
      const stopWaiting = (giveUp?: Parked): void => {
        stopListening();
        this.#waiting.delete(parked);
        if (giveUp) reject(giveUp);
        else resolve();
      };
      const stopListening = this.#callbacks.onSettled(() => this.#callbacks.canResume(parked) && stopWaiting());
      this.#waiting.set(parked, stopWaiting);
      // Checked a moment later, since the caller may be about to start more calls.
      queueMicrotask(() => this.#parkIfAllWait());
    });
  }

  #parkIfAllWait(): void {
    if (this.#waiting.size === 0 || this.#waiting.size < this.#unfinished) return;
    const all = new Parked([...this.#waiting.keys()].flatMap(({ callbackIds }) => callbackIds));
    for (const stopWaiting of this.#waiting.values()) stopWaiting(all);
  }
}

/** `context.nested`, for one attempt at a call. */
class CallNesting implements NestedWork {
  readonly #context: CallContext;
  readonly #runTurn: RunTurn;
  readonly #group: CallGroup;
  readonly #slots: Semaphore;
  /** The result indexes of the calls that earlier attempts made. This attempt must make the same, in the same order. */
  readonly #recorded: number[];
  #callsMade = 0;
  #hasAgent = false;

  constructor(context: CallContext, runTurn: RunTurn) {
    const { callbacks, setup } = context.turn;
    this.#context = context;
    this.#runTurn = runTurn;
    this.#group = new CallGroup(callbacks);
    this.#slots = new Semaphore(setup.limits.maxConcurrentTools);
    this.#recorded = toolCallsIn(this.history).map(({ index }) => index);
  }

  get history(): readonly HistoryEntry[] {
    return this.#context.nestedHistory;
  }

  note(type: string, content: Json, usage?: Usage): void {
    this.#context.note(type, content, usage);
  }

  call(name: string, args: Json, options: Parameters<NestedWork["call"]>[2] = {}): NestedCall {
    this.#checkMayNest("call");
    const context = this.#context;
    const { record, path } = context;
    const index = this.#findOrAdd(name, args, options.refusal);
    const entry = record.result(index);
    const { tools = context.place.tools } = options;
    const result = (): Json => {
      const { output } = entry.payload.state;
      if (output.status === "completed") return output.value;
      throw new ToolError(failureText(entry).replace(/^Error/, name) + remarksOn(entry));
    };
    return {
      get hasStarted() {
        return Boolean(entry.annotations?.started_at);
      },
      get output() {
        return entry.payload.state.output;
      },
      result,
      run: async (own) => {
        const signal = own ? AbortSignal.any([own, context.signal]) : context.signal;
        await this.#group.run({ ...context.place, record, path, signal, tools, slots: this.#slots }, index);
        return result();
      },
    };
  }

  #findOrAdd(name: string, args: Json, refusal: string | undefined): number {
    const { record, turn, place, index: ownIndex } = this.#context;
    if (!isShallow(args, MAX_ARGUMENT_DEPTH))
      throw new ToolError(`The arguments of ${name} nest over ${MAX_ARGUMENT_DEPTH} deep.`);
    const input = turn.secrets.toJson(args);
    const index = this.#recorded[this.#callsMade++];
    if (index !== undefined) {
      const { payload } = record.call(index);
      if (payload.name === name && sameJson(payload.input, input)) return index;
      throw new ToolError("The call was stopped: on resuming, it did not make the same calls as before.");
    }
    const withheld = place.record.call(ownIndex).annotations?.withheld;
    const defect = withheld?.includes(name) ? "This tool is not available now." : refusal;
    const annotations = defect ? { defect } : withheld && { withheld };
    return record.addCall(
      { type: "child_task", id: newId(), name, input },
      annotations,
      redactJson(input, turn.redactions),
    );
  }

  async runAgent(agent: object, prompt: Prompt): Promise<TaskOutput> {
    this.#checkMayNest("agent");
    const setup = setupOf(agent);
    const { record, turn, callId, signal, path, place, index } = this.#context;
    const opening = lastOpening(record.history);
    if (opening?.annotations.outcome) return opening.annotations.outcome;
    if (!opening) admitNestedTurn(turn, setup);

    const { conversation: parent, callbacks, host } = turn;
    const entry = place.record.result(index);
    const isCallOpen = (): boolean => place.record.isOpen(index) && place.record.history[index] === entry;
    const conversation = parent.child(callId, { setup, history: record.history, isCallOpen });
    let end: TurnEnd | undefined;
    try {
      const options = { conversation, record, callbacks, host, signal, parent: { turn, path } };
      end = await this.#runTurn(options, opening ? undefined : { id: callId, content: promptBlocks(prompt) });
    } finally {
      if (end?.stop === "ended" || signal.aborted) await parent.closeChild(callId);
    }
    if (end.stop === "ended") return end.output;
    throw end.stop === "parked" ? end.parked : new Error("Only the root turn can pause.");
  }

  #checkMayNest(what: "call" | "agent"): void {
    const { name, idempotent } = this.#context.tool;
    if (!idempotent)
      throw invalidConfig(`Tool "${name}" nests work in its call, so it may run again. Give it idempotent: true.`);
    if (this.#hasAgent || (what === "agent" && this.#callsMade > 0))
      throw invalidConfig(`Tool "${name}" can nest calls, or one agent. To run more, call their tools.`);
    this.#hasAgent = what === "agent";
  }
}

/** Counts a nested turn towards the limits of every agent above it, or refuses the turn if it would pass one. */
function admitNestedTurn({ lineage, limitsCost }: Turn, { models }: Setup): void {
  for (const [depth, { setup, nestedTurns }] of lineage.entries()) {
    const { maxSubagentDepth, maxSubagents } = setup.limits;
    if (lineage.length - depth > maxSubagentDepth)
      throw new ToolError(`Subagents may nest ${maxSubagentDepth} deep. Do the task yourself.`);
    if (nestedTurns >= maxSubagents)
      throw new ToolError(`A turn may start ${maxSubagents} subagents. Do the task yourself.`);
  }
  if (limitsCost) checkPriced(models);
  for (const above of lineage) above.nestedTurns++;
}
