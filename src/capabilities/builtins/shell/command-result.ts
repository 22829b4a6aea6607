/** A command's output, as the record keeps it and as the model reads it. */

import { StringDecoder } from "node:string_decoder";
import type { Annotations } from "../../../protocol/record.js";
import { ToolResult } from "../../../protocol/tool-result.js";
import { isObject } from "../../../support/json.js";
import type { Secrets } from "../../../support/secrets.js";
import { inOrder } from "../../../support/text.js";
import type { SessionContext } from "../../../tools/tool.js";
import { CommandOutput, type ShownOutput } from "../../../workspace/command-output.js";
import { latestResults } from "../call-results.js";
import { joinLines } from "../model-text.js";

type Stream = "stdout" | "stderr";

/** Output is kept in the session's record, so these bound memory and disk. Past them, an output loses its middle. */
const MOST_COMMAND_CHARS = 8_000_000;
/**
 * A session starts with room for this much output. Each command adds `SHARE_CHARS`, so that a few huge outputs leave
 * room for later ones.
 */
const SESSION_CHARS = 64_000_000;
const SHARE_CHARS = 100_000;
/** After this many switches between stdout and stderr, their order is no longer recorded. */
const MOST_TURNS = 10_000;

/** How much output the session's next command may keep. */
export function roomForOutput({ history }: SessionContext): number {
  let left = SESSION_CHARS + SHARE_CHARS;
  for (const { state } of latestResults(history)) {
    const value = state.output.status === "completed" && state.output.value;
    if (!isObject(value) || typeof value.stdout !== "string") continue;
    left += SHARE_CHARS - value.stdout.length - String(value.stderr).length;
  }
  return Math.max(SHARE_CHARS, Math.min(left, MOST_COMMAND_CHARS));
}

/** Collects both streams. Keys are hidden as the output arrives, before anything is cut. */
export class Capture {
  readonly #output: CommandOutput;
  readonly #streams: Record<Stream, { decoder: StringDecoder; hider: ReturnType<Secrets["hideInStream"]> }>;
  /** How many characters each stream wrote in its turn, starting with stdout. */
  #order = [0];

  constructor(secrets: Secrets, maxChars: number) {
    const open = () => ({ decoder: new StringDecoder(), hider: secrets.hideInStream() });
    this.#output = new CommandOutput(maxChars);
    this.#streams = { stdout: open(), stderr: open() };
  }

  get hasMore(): boolean {
    return this.#output.hasMore;
  }

  /** Returns the text that `chunk` adds. */
  add(chunk: Uint8Array, stream: Stream): string {
    const { decoder, hider } = this.#streams[stream];
    return this.#keep(hider.push(decoder.write(chunk)), stream);
  }

  /** Call once, when the command has ended. */
  end(): void {
    for (const stream of ["stdout", "stderr"] as const) {
      const { decoder, hider } = this.#streams[stream];
      this.#keep(hider.push(decoder.end()) + hider.end(), stream);
    }
  }

  /** The output since the last `take`, with `more` beside it. */
  take<More extends object>(more: More): ToolResult<ShownOutput & More> {
    const output = this.#output.take();
    const order = this.#order;
    this.#order = [0];
    const needsOrder = order.length > 2 && !output.was_truncated;
    return new ToolResult({ value: { ...output, ...more }, annotations: needsOrder ? { order } : undefined });
  }

  #keep(text: string, stream: Stream): string {
    if (!text) return text;
    this.#output.add(Buffer.from(text), stream);
    const order = this.#order;
    if (order.length > MOST_TURNS) return text;
    const isSameStream = order.length % 2 === (stream === "stdout" ? 1 : 0);
    order.push(text.length + (isSameStream ? (order.pop() as number) : 0));
    return text;
  }
}

/** Both streams as a terminal would have shown them, and then `status`. */
export function outputText(output: ShownOutput, { order }: Annotations, status: string | false): string {
  const lost = output.was_truncated && "[Too long to keep, so the middle is lost. Send such output to a file.]";
  return joinLines(inOrder(output, order), lost, status && `[${status}]`) || "[no output]";
}
