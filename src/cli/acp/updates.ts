import type { PlanEntry, SessionUpdate } from "@agentclientprotocol/sdk";
import { type CallItem, noteText, type TodoList, type ViewEvent } from "../../index.js";
import { partsOf } from "../interactive/attachments.js";
import { BROKE_OFF } from "../interactive/live-history.js";
import { describeCall, progressOf } from "./tool-calls.js";

type ChunkKind = `${"user_message" | "agent_message" | "agent_thought"}_chunk`;
type Untold = { kind: ChunkKind; text: string } | { call: CallItem; isNew: boolean };

/** Gathers what an editor has yet to be told, so that a burst of events makes one update for each item. */
export class Updates {
  readonly #cwd: string;
  /** By the item's key, in the order in which they are to be told. */
  readonly #untold = new Map<string, Untold>();

  constructor(cwd: string) {
    this.#cwd = cwd;
  }

  /** The editor shows the user's messages itself, unless it is `loading` the session. */
  gather(events: readonly ViewEvent[], loading = false): void {
    for (const event of events) {
      // The calls of a subagent or a program follow it, as calls of their own. Its messages are left out.
      if (event.item.type === "call" && event.type !== "rewind")
        this.#gatherCall(event.item, event.type === "call_start");
      else if (event.item.path.length === 0) this.#gatherText(event, loading);
    }
  }

  take(): SessionUpdate[] {
    const untold = [...this.#untold.values()];
    this.#untold.clear();
    return untold.flatMap((each) =>
      "call" in each ? this.#updatesOf(each.call, each.isNew) : chunk(each.kind, each.text),
    );
  }

  #gatherCall(call: CallItem, hasJustStarted: boolean): void {
    const earlier = this.#untold.get(call.key);
    const isNew = hasJustStarted || (earlier !== undefined && "call" in earlier && earlier.isNew);
    // A new call keeps its place before the calls inside it, and an update moves behind them.
    if (!isNew) this.#untold.delete(call.key);
    this.#untold.set(call.key, { call, isNew });
  }

  #gatherText(event: ViewEvent, loading: boolean): void {
    const { key } = event.item;
    const earlier = this.#untold.get(key);
    const untold = earlier && "text" in earlier ? earlier.text : "";
    if (event.type === "message_delta") {
      const kind = event.item.type === "thinking" ? "agent_thought_chunk" : "agent_message_chunk";
      this.#untold.set(key, { kind, text: untold + event.delta });
    } else if (event.type === "message_discard") {
      this.#untold.delete(key);
      if (event.item.text.length > untold.length) this.#setAside(key, BROKE_OFF);
    } else if (event.type === "note") this.#setAside(key, noteText(event.item));
    else if (loading && (event.type === "turn_start" || event.type === "user_message")) {
      const isSystem = event.item.type === "user" && event.item.source === "system";
      if (!isSystem) this.#untold.set(key, { kind: "user_message_chunk", text: partsOf(event.item.content).typed });
    }
  }

  #setAside(key: string, text: string | undefined): void {
    if (text) this.#untold.set(`${key} aside`, { kind: "agent_message_chunk", text: setApart(text) });
  }

  #updatesOf(call: CallItem, isNew: boolean): SessionUpdate[] {
    const { id, path, name, input, output } = call;
    const toolCallId = callIdOf([...path, id]);
    const progress = progressOf(call, this.#cwd);
    const update: SessionUpdate = isNew
      ? { sessionUpdate: "tool_call", ...describeCall(toolCallId, name, input, this.#cwd), content: [], ...progress }
      : { sessionUpdate: "tool_call_update", toolCallId, ...progress };
    return name === "todo" && output.status === "completed" ? [update, plan(output.value as TodoList)] : [update];
  }
}

/** A nested call's own id need not be unique in the session. */
export function callIdOf(path: readonly string[]): string {
  return path.join("/");
}

/** A word from the command itself, set apart from the agent's. */
export function aside(text: string): SessionUpdate {
  return chunk("agent_message_chunk", setApart(text));
}

function setApart(text: string): string {
  return `\n\n> ${text}\n\n`;
}

function chunk(sessionUpdate: ChunkKind, text: string): SessionUpdate {
  return { sessionUpdate, content: { type: "text", text } };
}

function plan({ todos = [] }: TodoList): SessionUpdate {
  const entries = todos.flatMap(({ content, status }): PlanEntry[] =>
    status === "cancelled" ? [] : [{ content, priority: "medium", status: status === "blocked" ? "pending" : status }],
  );
  return { sessionUpdate: "plan", entries };
}
