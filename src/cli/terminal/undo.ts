/** `/rewind` and `/diff`. */
import type { ChangedFile } from "../../index.js";
import { partsOf } from "../interactive/attachments.js";
import { changesOf, describeChange, describeRewind, listed } from "../interactive/undo.js";
import type { App } from "./app.js";
import { paragraphs } from "./dialogs/dialogs.js";
import { bold, dim, literal, plain, wrap } from "./style.js";
import { diffRows } from "./transcript/rows.js";

/** Past this many rows, `/diff` only names the remaining files. */
const MOST_DIFF_ROWS = 5000;

/**
 * The two kinds of conflict. The user is asked about each separately, so that they can undo a formatter's changes and
 * still keep their own edits.
 */
const CONFLICTS = [
  {
    title: "Did you edit any of these while the command ran?",
    restore: "Restore these too: the command changed them",
    covers: ({ during }: ChangedFile) => during !== undefined,
  },
  {
    title: "These also hold work that is not the agent's",
    restore: "Restore these too, and lose that work",
    covers: ({ conflict, during }: ChangedFile) => conflict && during === undefined,
  },
];

export async function rewind(app: App): Promise<void> {
  const { chat, dialogs } = app;
  const choices = chat.history.items
    .filter((item) => item.type === "turn")
    .map((turn) => ({ label: partsOf(turn.content).typed, value: turn }))
    .reverse();
  if (choices.length === 0) return app.say("There is nothing to rewind.");
  const turn = await dialogs.choose({ title: "Rewind to before…", choices, mode: "search" });
  if (!turn) return;
  const changes = await chat.changesSince(turn.id);
  const plan = changes.length > 0 ? await askWhatToRestore(app, changes) : "conversation";
  if (!plan) return;

  const { summary, warnings } = describeRewind(await chat.rewind(turn.id, plan === "conversation" ? undefined : plan));
  await app.switchTo(chat, { replay: false });
  app.say(summary);
  for (const warning of warnings) app.warn(warning);
  app.editor.setText(plain(partsOf(turn.content).typed));
}

/** Resolves with undefined if the user backs out. */
async function askWhatToRestore(
  { dialogs }: App,
  changes: readonly ChangedFile[],
): Promise<{ overwrite: string[] } | "conversation" | undefined> {
  const withFiles = await dialogs.choose({
    title: "Restore the files too?",
    body: paragraphs(listed(changes.map(describeChange))),
    choices: [
      { label: "Rewind the conversation and restore the files", value: true },
      { label: "Rewind the conversation only", value: false },
    ],
  });
  if (withFiles === undefined) return undefined;
  if (!withFiles) return "conversation";
  const overwrite: string[] = [];
  for (const { title, restore, covers } of CONFLICTS) {
    const files = changes.filter(covers);
    if (files.length === 0) continue;
    const isAgreed = await dialogs.choose({
      title,
      body: paragraphs(listed(files.map(describeChange))),
      choices: [
        { label: "Keep these as they are, and restore the rest", value: false },
        { label: restore, value: true },
      ],
    });
    if (isAgreed === undefined) return undefined;
    if (isAgreed) for (const { path } of files) overwrite.push(path);
  }
  return { overwrite };
}

export async function showDiff(app: App): Promise<void> {
  const changes = await changesOf(app.chat);
  if (typeof changes === "string") return app.say(changes);
  const { width } = app;
  const rows: string[] = [];
  let shown = 0;
  for (const change of changes) {
    if (rows.length > MOST_DIFF_ROWS) break;
    const diff = await change.diff();
    rows.push("", ...wrap(literal(describeChange(change)), width, "  ", bold));
    const lines = diff ? diffRows(withoutWindowsMarks(diff), width - 2).map((row) => `  ${row}`) : [];
    const fits = diff !== undefined && lines.length <= MOST_DIFF_ROWS;
    if (!change.problem) rows.push(...(fits ? lines : [dim("  Binary, or too large to show.")]));
    shown++;
  }
  app.print(rows);
  if (shown < changes.length) app.say(`And:\n${listed(changes.slice(shown).map(describeChange))}`);
}

/** Drops carriage returns and a byte order mark, which would be spelled out, unless they are part of the change. */
function withoutWindowsMarks(diff: string): string {
  const start = diff.indexOf("\n@@");
  const hasLineWithoutCr = /\n[ +-][^\n]*(?<!\r)\n(?!\\)/.test(diff.slice(start));
  const changesMark = diff.includes("\n-\uFEFF") !== diff.includes("\n+\uFEFF");
  const text = hasLineWithoutCr ? diff : diff.replaceAll("\r\n", "\n");
  return changesMark ? text : text.replace(/(\n@@ -1\b.*\n[ -]|\n\+)\uFEFF/g, "$1");
}
