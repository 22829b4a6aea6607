/** How a session tells its host what happens: by events, or by warnings if nobody listens. */

import { mcpStatus } from "../capabilities/mcp/status.js";
import type { Setup } from "../loop/setup.js";
import type { TaskRecord } from "../loop/task-record.js";
import type { TaskEvent } from "../protocol/events.js";
import {
  lastOpening,
  lastTurnIndex,
  replacementEvent,
  resultEvent,
  snapshot,
  turnState,
  updateEvent,
} from "../protocol/history.js";
import type { HistoryEntry, TurnState } from "../protocol/record.js";
import { memoized } from "../support/json.js";
import { unicodePattern } from "../support/text.js";

type Listener = (event: TaskEvent) => void;

export class Listeners {
  /** The turn that events are about. */
  turnId: string;
  readonly #record: TaskRecord;
  readonly #all = new Set<Listener>();

  constructor(record: TaskRecord) {
    this.#record = record;
    this.turnId = lastOpening(record.history)?.annotations.turn.id ?? "";
  }

  /** Returns a function that stops listening. */
  add(listener: Listener): () => void {
    const { journal } = this.#record;
    this.#all.add(listener);
    journal.listener ??= (patch) => this.emit(updateEvent(this.turnId, patch));
    return () => {
      this.#all.delete(listener);
      if (this.#all.size === 0) journal.listener = undefined;
    };
  }

  /** As `add`, but the listener first gets the history so far, as a patch. */
  follow(listener: Listener): () => void {
    const { history } = this.#record;
    if (history.length > 0) listener(replacementEvent(this.turnId, snapshot(history)));
    return this.add(listener);
  }

  emit(event: TaskEvent): void {
    for (const listener of this.#all) listener(event);
  }

  /** Sends the latest turn's state as a run's last event, and returns it. */
  announceResult(): TurnState {
    const state = turnState(this.#record.history);
    this.emit(resultEvent(state));
    return state;
  }

  /** Turns the failures that the latest turn survived into process warnings, if no listener has seen them. */
  warnIfUnheard(setup: Setup): void {
    const { history } = this.#record;
    if (this.#all.size === 0) warnOfFailures(history.slice(lastTurnIndex(history)), setup);
  }
}

const CONTROLS = unicodePattern(String.raw`\p{Cc}+`, "g");

const warningsGivenBy = memoized((_: Setup) => new Set<string>());

/** An agent warns only once about each server and each tool. */
function warnOfFailures(entries: readonly HistoryEntry[], setup: Setup): void {
  const warnOnce = (problem: string, error = ""): void => {
    const given = warningsGivenBy(setup);
    if (!given.has(problem)) process.emitWarning(`${problem}: ${error.replace(CONTROLS(), " ")}`, "VibeWarning");
    given.add(problem);
  };
  for (const { name, status, error } of mcpStatus(entries)) {
    if (status === "error") warnOnce(`The agent ran without the MCP server "${name}"`, error);
  }
  for (const entry of entries) {
    if (entry.type !== "task_result") continue;
    const { output, history } = entry.payload.state;
    if (history.length > 0) warnOfFailures(history, setup);
    if (output.status === "failed" && output.hidden)
      warnOnce(`A call of ${entry.payload.name} failed, and the model was not told why`, output.error);
  }
}
