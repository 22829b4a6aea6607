/**
 * The model sees a key as a label, such as `[MISTRAL_API_KEY]`. When it writes such text back, the label must not
 * replace the real key.
 */
import { ToolError } from "../../protocol/tool-result.js";
import { RecordView } from "../../protocol/view.js";
import type { Secrets } from "../../support/secrets.js";
import type { SessionContext } from "../../tools/tool.js";
import { latestResults } from "./call-results.js";

/** Throws if `text` has a label that the model has been shown, since the model probably takes it for the key. */
export function refuseLabels(text: string, { secrets, history }: SessionContext): void {
  const label = secrets.labelsIn(text).find((each) => wasShown(each, history));
  if (!label) return;
  throw new ToolError(
    `${label} only stands for a key that is hidden from you, so writing it could lose the key. Nothing was done. ` +
      "search_replace and write_file keep a key in the file that holds it, and cp or mv keep it too.",
  );
}

/** A label comes in a result, or in a prompt: with an attached file, or in the task that a subagent is given. */
function wasShown(label: string, history: SessionContext["history"]): boolean {
  for (const { state } of latestResults(history)) if (JSON.stringify(state.output).includes(label)) return true;
  const { items } = new RecordView(history);
  return items.some((item) => (item.type === "turn" || item.type === "user") && item.text.includes(label));
}

/** Lets `revise` change a file's text as the model sees it, and then puts the file's own keys back. */
export async function reviseKeepingKeys(
  text: string,
  revise: (seen: string) => Promise<string> | string,
  context: SessionContext,
): Promise<string> {
  const { secrets } = context;
  const seen = secrets.hide(text);
  const revised = await revise(seen);
  const ownLabels = secrets.labelsIn(seen);
  const newLabels = secrets.labelsIn(revised).filter((label) => !ownLabels.includes(label));
  refuseLabels(newLabels.join(" "), context);
  if (seen === text) return revised;
  return secrets.restore(seen, text) === text ? secrets.restore(revised, text) : restoreByLine(revised, text, secrets);
}

/**
 * Puts keys back one line at a time. It is for a file in which a label has two meanings, such as one that holds both a
 * key and the text of its label.
 */
function restoreByLine(revised: string, text: string, secrets: Secrets): string {
  const originals = new Map<string, string[]>();
  for (const line of text.split("\n")) {
    const seen = secrets.hide(line);
    if (secrets.labelsIn(seen).length > 0) originals.set(seen, [...(originals.get(seen) ?? []), line]);
  }
  const restore = (line: string): string => {
    const [label] = secrets.labelsIn(line);
    const original = label ? originals.get(line)?.shift() : line;
    if (original !== undefined) return original;
    throw new ToolError(
      `In this file, ${label} does not always stand for one key. Leave the lines that have it alone.`,
    );
  };
  return revised.split("\n").map(restore).join("\n");
}
