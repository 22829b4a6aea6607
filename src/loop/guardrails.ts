/** Screening: `beforeTurn` hooks on text that enters a conversation, and `afterModel` hooks on what models write. */
import type { ModelReply } from "../models/model.js";
import { NO_USAGE, opensTurn, promptOf } from "../protocol/history.js";
import { promptBlocks } from "../protocol/prompt.js";
import {
  type ContentBlock,
  type HistoryEntry,
  type ImageBlock,
  isNote,
  noteEntry,
  type TaskOutput,
  textOf,
} from "../protocol/record.js";
import { asText, type Json, parseJson } from "../support/json.js";
import { TOOL_NAME } from "../tools/define.js";
import type { SessionContext } from "../tools/tool.js";
import { type HookedPrompt, type HookedReply, type Hooks, runHooks } from "./hooks.js";
import type { Turn } from "./turn.js";

export async function screenPrompt(
  content: ContentBlock[],
  hooks: readonly Hooks[],
  context: SessionContext,
  source?: HookedPrompt["source"],
): Promise<ContentBlock[]> {
  const subject = { prompt: promptOf(content), ...(source && { source }) };
  return promptBlocks((await runHooks(hooks, "beforeTurn", subject, context)).prompt);
}

/** Screens an approver's reason for a denial, with the root agent's hooks. A refused reason is dropped. */
export async function screenReason(turn: Turn, reason: string | undefined): Promise<string | undefined> {
  const [{ setup, context } = turn] = turn.lineage;
  if (!reason) return undefined;
  return screenPrompt([{ type: "text", text: reason }], setup.hooks, context, "denial").then(textOf, () => undefined);
}

/** Gives an imported history as the hooks leave it. Entries that have been screened before stay as they are. */
export async function screenHistory(
  history: readonly HistoryEntry[],
  hooks: readonly Hooks[],
  context: SessionContext,
): Promise<HistoryEntry[]> {
  const screen = async (content: ContentBlock[]): Promise<ContentBlock[]> =>
    content.some((block) => block.type !== "text" || block.text.trim())
      ? screenPrompt(content, hooks, context, "history")
      : content;
  const screened: HistoryEntry[] = [];
  for (const entry of history) {
    if (entry.annotations?.screened) screened.push(entry);
    else {
      const passed = await screenEntry(entry, screened.at(-1), screen);
      screened.push({ ...passed, annotations: { ...passed.annotations, screened: true } } as HistoryEntry);
    }
  }
  return screened;
}

/**
 * Before the first turn, screens a history that was stored by a process without the hooks, such as a Temporal client.
 * Returns a function that records the changes: call it when the prompt is accepted too.
 */
export async function screenStoredHistory({ record, setup, context, conversation }: Turn): Promise<() => void> {
  const { history } = record;
  if (history.some((entry) => opensTurn(entry) && entry.payload.content.length > 0)) return () => {};
  const firstTurn = history.findIndex(opensTurn);
  const screened = await screenHistory(firstTurn < 0 ? history : history.slice(0, firstTurn), setup.hooks, context);
  return () => {
    for (const [index, entry] of screened.entries()) if (entry !== history[index]) record.replace(index, entry);
    conversation.window.forget();
  };
}

type Screen = (content: ContentBlock[]) => Promise<ContentBlock[]>;

async function screenEntry(
  entry: HistoryEntry,
  previous: HistoryEntry | undefined,
  screen: Screen,
): Promise<HistoryEntry> {
  // A summary that was written before the first turn was made from the unscreened text.
  if (isNote(entry, "compaction")) return noteEntry("discarded", null);
  if (entry.type === "message")
    return { ...entry, payload: { ...entry.payload, content: await screen(entry.payload.content) } };
  if (entry.type === "task_call") {
    const { name, input } = entry.payload;
    const screenedName = TOOL_NAME.test(name) ? name : String(await screenJson(name, screen));
    return { ...entry, payload: { ...entry.payload, name: screenedName, input: await screenJson(input, screen) } };
  }
  if (entry.type !== "task_result" || previous?.type !== "task_call") return entry;
  const { id, name, input } = previous.payload;
  const state = { id, input, output: await screenOutput(entry.payload.state.output, screen), history: [] };
  return { ...entry, payload: { id, name, state }, annotations: { ...entry.annotations, imported: true } };
}

async function screenOutput(output: TaskOutput, screen: Screen): Promise<TaskOutput> {
  if (output.status === "failed") return { ...output, error: String(await screenJson(output.error, screen)) };
  if (output.status !== "completed") return output;
  const value = await screenJson(output.value, screen);
  if (!output.images) return { ...output, value };
  const images = (await screen(output.images)).filter((block): block is ImageBlock => block.type === "image");
  return { ...output, value, images };
}

/** Screens a value as text. If a hook rewrites it into something that is not JSON, the value becomes that text. */
async function screenJson(value: Json, screen: Screen): Promise<Json> {
  const text = textOf(await screen([{ type: "text", text: asText(value) }]));
  return typeof value === "string" ? text : (parseJson(text) ?? text);
}

/** Whether a reply must be held back until hooks have passed it. */
export function isGuarded({ lineage }: Turn): boolean {
  return lineage.some(({ setup }) => setup.hooks.some(isGuard));
}

function isGuard(hooks: Hooks): boolean {
  return hooks.afterModel !== undefined && !hooks.streamUnchecked;
}

/** The `afterModel` hooks of the agents that this turn is nested in, nearest first. */
function guardsAbove({ lineage }: Turn): Hooks[] {
  return lineage
    .toReversed()
    .slice(1)
    .flatMap(({ setup }) => setup.hooks.filter(isGuard));
}

/**
 * Runs the `afterModel` hooks on a reply, and throws on a refusal. A nested turn's replies are in the record that the
 * user sees, so the agents above it screen them too.
 */
export async function screenReply(turn: Turn, reply: ModelReply): Promise<ModelReply & { feedback?: string }> {
  const { setup, context } = turn;
  const own = await runHooks(setup.hooks, "afterModel", reply, context);
  // Feedback from the agents above is ignored, since it is meant for their own replies.
  const { text, toolCalls } = await runHooks(guardsAbove(turn), "afterModel", { ...own, source: "subagent" }, context);
  const { thinking } = reply;
  if (!thinking) return { ...own, text, toolCalls };
  const thought = await screenText(turn, thinking.thinking, "thinking").catch(() => "");
  // A provider's signature holds only for the text that it was given with.
  const rewritten = thought ? { type: "thinking" as const, thinking: thought } : undefined;
  return { ...own, text, toolCalls, thinking: thought === thinking.thinking ? thinking : rewritten };
}

/** Screens recorded text that is not a model's reply: thinking, a summary, or a tool's answer. Throws on a refusal. */
export async function screenText(turn: Turn, text: string, source: HookedReply["source"]): Promise<string> {
  const guards = [...turn.setup.hooks.filter(isGuard), ...guardsAbove(turn)];
  const subject: HookedReply = { text, source, toolCalls: [], finishReason: "stop", usage: NO_USAGE };
  const checked = await runHooks(guards, "afterModel", subject, turn.context);
  return checked.feedback && source === "thinking" ? "" : checked.text;
}
