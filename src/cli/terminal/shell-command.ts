import type { TextBlock } from "../../index.js";
import { cut } from "../../support/text.js";
import { attachment } from "../interactive/attachments.js";
import type { Folder } from "./folder.js";
import { plain } from "./style.js";
import type { Display } from "./transcript/display.js";
import { tailRows } from "./transcript/rows.js";

const MOST_OUTPUT_CHARS = 20_000;
const LIVE_CHARS = 2000;

/** Runs the user's own `!command` and shows its output. Resolves with what the agent is to see of it. */
export async function runShellCommand(
  command: string,
  folder: Folder,
  display: Display,
  signal: AbortSignal,
): Promise<TextBlock> {
  const decoder = new TextDecoder();
  let tail = "";
  const latestRows = (): string[] => tailRows(tail, display.width - 2).map(indented);
  const onOutput = (chunk: Uint8Array): void => {
    tail = (tail + decoder.decode(chunk, { stream: true })).slice(-LIVE_CHARS);
    display.showExtra(latestRows);
  };
  try {
    const output = cut(await folder.run(command, { signal, onOutput }), MOST_OUTPUT_CHARS);
    const rows = plain(output || "No output").split("\n");
    display.print(rows.map(indented));
    return attachment("command", command, output);
  } catch (error) {
    display.print(latestRows());
    throw error;
  } finally {
    display.showExtra(() => []);
  }
}

function indented(row: string): string {
  return `  ${row}`;
}
