/** `/rewind` and `/diff`. */
import type { ChangedFile } from "../../index.js";
import { partsOf } from "../interactive/attachments.js";
import type { App } from "./app.js";
import { paragraphs } from "./dialogs/dialogs.js";
import { bold, dim, literal, plain, wrap } from "./style.js";
import { diffRows } from "./transcript/rows.js";

/** Past this many rows, `/diff` only names the remaining files. */
const MOST_DIFF_ROWS = 5000;
const MOST_NAMED = 200;

export async function rewind(app: App): Promise<void> {
  const { chat, dialogs } = app;
  const choices = chat.history.items
    .filter((item) => item.type === "turn")
    .map((turn) => ({ label: partsOf(turn.content).typed, value: turn }))
    .reverse();
  if (choices.length === 0) return app.say("There is nothing to rewind.");
  const turn = await dialogs.choose({ title: "Rewind to before…", choices, mode: "search" });
  if (!turn) return;
  const session = await chat.open();
  const changes = (await chat.checkpoints?.changes(session, turn.id)) ?? [];
  const plan = changes.length > 0 ? await askWhatToRestore(app, changes) : "conversation";
  if (!plan) return;

  const outcome = plan === "conversation" ? undefined : await chat.checkpoints?.restore(session, turn.id, plan);
  await chat.rewind(turn.id);
  await app.switchTo(chat, { replay: false });
  const count = outcome?.restored.length;
  const files = outcome ? `Restored ${count} ${count === 1 ? "file" : "files"}.` : "Files stay as they are.";
  app.say(`Rewound: the agent has forgotten that message and all after it. ${files}`);
  if (outcome?.conflicts.length) app.warn(`Left as they are:\n${listed(outcome.conflicts)}`);
  if (outcome?.failed.length)
    app.warn(`Not restored:\n${listed(outcome.failed.map(({ path, problem }) => `${path}: ${problem}`))}`);
  app.editor.setText(plain(partsOf(turn.content).typed));
}

/** Resolves with undefined if the user backs out. */
async function askWhatToRestore(
  { dialogs }: App,
  changes: readonly ChangedFile[],
): Promise<{ overwrite: string[] } | "conversation" | undefined> {
  const withFiles = await dialogs.choose({
    title: "Restore the files too?",
    body: paragraphs(listed(changes.map(describe))),
    choices: [
      { label: "Rewind the conversation and restore the files", value: true },
      { label: "Rewind the conversation only", value: false },
    ],
  });
  if (!withFiles) return withFiles === false ? "conversation" : undefined;
  const conflicts = changes.filter(({ conflict }) => conflict).map(({ path }) => path);
  if (conflicts.length === 0) return { overwrite: [] };
  return dialogs.choose({
    title: "These also hold work that is not the agent's",
    body: paragraphs(listed(conflicts)),
    choices: [
      { label: "Keep these as they are, and restore the rest", value: { overwrite: [] } },
      { label: "Restore these too, and lose that work", value: { overwrite: conflicts } },
    ],
  });
}

export async function showDiff(app: App): Promise<void> {
  const { session, checkpoints } = app.chat;
  if (!checkpoints) return app.say("Changes are not recorded while session_logging is off.");
  const changes = session ? await checkpoints.changes(session) : [];
  if (changes.length === 0) return app.say("This session has changed no files.");
  const { width } = app;
  const rows: string[] = [];
  let shown = 0;
  for (const change of changes) {
    if (rows.length > MOST_DIFF_ROWS) break;
    const diff = await change.diff();
    rows.push("", ...wrap(literal(describe(change)), width, "  ", bold));
    const lines = diff ? diffRows(diff, width) : [];
    const fits = diff !== undefined && lines.length <= MOST_DIFF_ROWS;
    if (!change.problem) rows.push(...(fits ? lines : [dim("  Binary, or too large to show.")]));
    shown++;
  }
  app.print(rows);
  if (shown < changes.length) app.say(`And:\n${listed(changes.slice(shown).map(describe))}`);
}

function describe({ path, kind, conflict, problem }: ChangedFile): string {
  const remark = problem ? `; cannot be restored: ${problem}` : conflict ? "; not by the agent alone" : "";
  return `${path} (${kind}${remark})`;
}

function listed(lines: readonly string[]): string {
  const more = lines.length > MOST_NAMED ? [`and ${lines.length - MOST_NAMED} more`] : [];
  return [...lines.slice(0, MOST_NAMED).map(literal), ...more].join("\n");
}
