/** The updates that an editor gets about a session: text, tool calls and plans. */

import { resolve } from "node:path";
import type { PlanEntry, SessionUpdate, ToolCall, ToolCallContent, ToolCallStatus } from "@agentclientprotocol/sdk";
import {
  type CallItem,
  diffOf,
  type Json,
  noteText,
  outputText,
  summarizeCall,
  type TodoList,
  type ViewEvent,
} from "../../index.js";
import { fieldsOf } from "../../support/json.js";
import { type Diff, type DiffLine, parseDiff } from "../../support/unified-diff.js";
import { partsOf } from "../interactive/attachments.js";
import { BROKE_OFF } from "../live-history.js";
import { inCommandTerms } from "../problems.js";

type ChunkKind = `${"user_message" | "agent_message" | "agent_thought"}_chunk`;
type Unsent = { kind: ChunkKind; text: string } | { call: CallItem; isNew: boolean };

/** Gathers the events that have not been sent yet, so that a burst of them makes one update for each item. */
export class Updates {
  readonly #cwd: string;
  /** By the item's key, in the order in which they will be sent. */
  readonly #unsent = new Map<string, Unsent>();

  constructor(cwd: string) {
    this.#cwd = cwd;
  }

  /** The user's messages are sent only when `loading` a session. At other times the editor shows them itself. */
  gather(events: readonly ViewEvent[], loading = false): void {
    for (const event of events) {
      // The calls that a subagent or a program makes are shown after its own call. Its messages are left out.
      if (event.item.type === "call" && event.type !== "rewind")
        this.#gatherCall(event.item, event.type === "call_start");
      else if (event.item.path.length === 0) this.#gatherText(event, loading);
    }
  }

  take(): SessionUpdate[] {
    const unsent = [...this.#unsent.values()];
    this.#unsent.clear();
    return unsent.flatMap((each) =>
      "call" in each ? this.#updatesOf(each.call, each.isNew) : chunk(each.kind, each.text),
    );
  }

  #gatherCall(call: CallItem, hasJustStarted: boolean): void {
    const earlier = this.#unsent.get(call.key);
    const isNew = hasJustStarted || (earlier !== undefined && "call" in earlier && earlier.isNew);
    // A call is announced before the calls inside it. An update to it, such as its end, is sent after theirs.
    if (!isNew) this.#unsent.delete(call.key);
    this.#unsent.set(call.key, { call, isNew });
  }

  #gatherText(event: ViewEvent, loading: boolean): void {
    const { key } = event.item;
    const earlier = this.#unsent.get(key);
    const unsent = earlier && "text" in earlier ? earlier.text : "";
    if (event.type === "message_delta") {
      const kind = event.item.type === "thinking" ? "agent_thought_chunk" : "agent_message_chunk";
      this.#unsent.set(key, { kind, text: unsent + event.delta });
    } else if (event.type === "message_discard") {
      this.#unsent.delete(key);
      // The notice is needed only if the editor has already been sent some of the text.
      if (event.item.text.length > unsent.length) this.#gatherAside(key, BROKE_OFF);
    } else if (event.type === "note") this.#gatherAside(key, inCommandTerms(noteText(event.item) ?? ""));
    else if (event.type === "user_message" && event.item.source === "feedback")
      this.#gatherAside(key, `The reply above was sent back: ${partsOf(event.item.content).typed}`);
    else if (loading && (event.type === "turn_start" || event.type === "user_message")) {
      const isSystem = event.item.type === "user" && event.item.source === "system";
      if (!isSystem) this.#unsent.set(key, { kind: "user_message_chunk", text: partsOf(event.item.content).typed });
    }
  }

  #gatherAside(key: string, text: string | undefined): void {
    if (text) this.#unsent.set(`${key} aside`, { kind: "agent_message_chunk", text: asQuotation(text) });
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

/**
 * The id that the editor knows a call by. It holds the whole path, since a nested call's own id need not be unique in
 * the session.
 */
export function callIdOf(path: readonly string[]): string {
  return path.join("/");
}

/** A message from the command itself, such as a warning. It is set as a quotation, apart from the agent's text. */
export function aside(text: string): SessionUpdate {
  return chunk("agent_message_chunk", asQuotation(text));
}

function asQuotation(text: string): string {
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

const MOST_OUTPUT_CHARS = 20_000;

export function describeCall(toolCallId: string, tool: string, input: Json, cwd: string): ToolCall {
  const { verb, subject, kind } = summarizeCall(tool, input);
  const path = pathOf(tool, input, cwd);
  return {
    toolCallId,
    title: `${verb} ${subject}`.trim(),
    kind,
    rawInput: input,
    locations: path ? [{ path }] : [],
  };
}

/** The part of a call that changes as it runs. */
function progressOf(call: CallItem, cwd: string): { status: ToolCallStatus; content?: ToolCallContent[] } {
  const { name, input, output, startedAt } = call;
  const diff = diffOf(output);
  const text = outputText(output).slice(0, MOST_OUTPUT_CHARS).toWellFormed();
  const content = diff ? diffContent(parseDiff(diff), pathOf(name, input, cwd) ?? cwd) : text ? [codeBlock(text)] : [];
  if (output.status !== "running") return { status: output.status === "completed" ? "completed" : "failed", content };
  return { status: startedAt ? "in_progress" : "pending", ...(text && { content }) };
}

/** The protocol shows a diff as an old and a new text. This gives such a pair for each hunk. */
export function diffContent({ hunks, isNewFile }: Diff, path: string): ToolCallContent[] {
  return hunks.map((lines) => {
    const side = (own: DiffLine["kind"]): string =>
      lines
        .filter(({ kind }) => kind === "same" || kind === own)
        .map(({ text, unterminated }) => (unterminated ? text : `${text}\n`))
        .join("");
    return { type: "diff", path, oldText: isNewFile ? null : side("removed"), newText: side("added") };
  });
}

export function codeBlock(text: string): ToolCallContent {
  return { type: "content", content: { type: "text", text: fenced(text) } };
}

/** Editors read text as Markdown. This makes a block of code whose fence is too long for `text` to close. */
export function fenced(text: string, language = ""): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}

function pathOf(tool: string, input: Json, cwd: string): string | undefined {
  const { path, file_path } = fieldsOf(input);
  const given = path ?? file_path;
  return typeof given === "string" && summarizeCall(tool, input).argument ? resolve(cwd, given) : undefined;
}
