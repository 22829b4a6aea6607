/** The slash commands in an editor. The protocol has no menus for them, so a choice is typed as an argument. */
import type { ChangedFile } from "../../index.js";
import { spelledOut } from "../../support/text.js";
import { partsOf } from "../interactive/attachments.js";
import type { Chat } from "../interactive/chat.js";
import { changesOf, describeChange, describeRewind, listed } from "../interactive/undo.js";
import { usageError } from "../problems.js";
import { fenced } from "./updates.js";

interface Command {
  name: string;
  description: string;
  /** What may follow the name. A command without a hint refuses an argument. */
  hint?: string;
  /** Resolves with Markdown for the user. */
  run(chat: Chat, argument: string, signal: AbortSignal): Promise<string>;
}

/** Past this many characters, `/diff` only names the remaining files. */
const MOST_DIFF_CHARS = 200_000;
const MOST_TITLE_CHARS = 80;
const REWIND_HINT = "N [files | commands | conversation | overwrite]";

export const COMMANDS: readonly Command[] = [
  { name: "compact", description: "Summarise the conversation to make room", hint: "what to keep", run: compact },
  { name: "permissions", description: "List what you have allowed, or remove one", hint: "remove N", run: permissions },
  { name: "diff", description: "Show what this session has changed", run: diff },
  { name: "rewind", description: "Go back to before one of your messages, files too", hint: REWIND_HINT, run: rewind },
];

async function compact(chat: Chat, instructions: string, signal: AbortSignal): Promise<string> {
  return (await chat.compact(instructions, signal)) ? "" : "There is nothing to summarise.";
}

async function permissions(chat: Chat, argument: string): Promise<string> {
  const grants = await chat.grants();
  if (grants.length === 0) return "You have allowed nothing beyond the profile and config.toml.";
  if (!argument) {
    const lines = grants.map(({ name, scope }) => `${name} (${scope})`);
    return `${numbered(lines)}\n\n\`/permissions remove N\` takes one back.`;
  }
  const chosen = grants[Number(/^remove\s+(\d+)$/.exec(argument)?.[1]) - 1];
  if (!chosen) throw usageError(`Write /permissions remove N, with N from 1 to ${grants.length}.`);
  await chosen.remove();
  return `Removed:\n\n${fenced(spelledOut(chosen.name))}`;
}

async function diff(chat: Chat): Promise<string> {
  const changes = await changesOf(chat);
  if (typeof changes === "string") return changes;
  const blocks: string[] = [];
  let room = MOST_DIFF_CHARS;
  for (const change of changes) {
    if (room < 0) break;
    const text = await change.diff();
    const shown = text !== undefined && text.length <= MOST_DIFF_CHARS ? text : "Binary, or too large to show.";
    const block = fenced(spelledOut(`${describeChange(change)}\n${change.problem ? "" : shown}`).trimEnd(), "diff");
    blocks.push(block);
    room -= block.length;
  }
  const rest = changes.slice(blocks.length).map(describeChange);
  return [...blocks, ...(rest.length > 0 ? ["And:", fenced(listed(rest))] : [])].join("\n\n");
}

/** If files have changed since that turn, a number alone rewinds nothing: it lists the files and the choices. */
async function rewind(chat: Chat, argument: string): Promise<string> {
  const turns = chat.history.items.filter((item) => item.type === "turn");
  if (turns.length === 0) return "There is nothing to rewind.";
  if (!argument) {
    const titles = turns.map(({ content }) => partsOf(content).typed.slice(0, MOST_TITLE_CHARS).toWellFormed());
    return `${numbered(titles)}\n\n\`/rewind N\` goes back to before that message.`;
  }
  const [, number, way] = /^(\d+)(?:\s+(files|commands|conversation|overwrite))?$/.exec(argument) ?? [];
  const turn = turns[Number(number) - 1];
  if (!turn) throw usageError(`Write /rewind ${REWIND_HINT}, with N from 1 to ${turns.length}.`);

  const changes = await chat.changesSince(turn.id);
  if (!way && changes.length > 0) return offerWays(`/rewind ${number}`, changes);

  const mayOverwrite = ({ conflict, during }: ChangedFile) =>
    way === "overwrite" ? conflict : way === "commands" && during;
  const overwrite = changes.filter(mayOverwrite).map(({ path }) => path);
  const restore = way && way !== "conversation" ? { overwrite } : undefined;
  const { summary, warnings } = describeRewind(await chat.rewind(turn.id, restore));
  const blocks = warnings.map((text) => fenced(text));
  return [`${summary} Your editor may still show those messages.`, ...blocks].join("\n\n");
}

function offerWays(command: string, changes: readonly ChangedFile[]): string {
  const lines = [`These have changed since:\n\n${fenced(listed(changes.map(describeChange)))}\n`];
  const offer = (way: string, effect: string) => lines.push(`- \`${command} ${way}\` ${effect}.`);
  offer("files", "restores those that only the agent changed");
  if (changes.some(({ during }) => during))
    offer("commands", "also restores those that changed while a command ran, if you did not edit them");
  if (changes.some(({ conflict, during }) => conflict && !during))
    offer("overwrite", "restores all, and loses the other work");
  offer("conversation", "leaves the files as they are");
  return lines.join("\n");
}

function numbered(lines: readonly string[]): string {
  return fenced(lines.map((line, index) => `${index + 1}. ${spelledOut(line).replaceAll("\n", " ")}`).join("\n"));
}
