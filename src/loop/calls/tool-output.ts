/** What a call returned or threw, as the record holds it. */

import type { Annotations, TaskOutput } from "../../protocol/record.js";
import { ToolError, type ToolResult } from "../../protocol/tool-result.js";
import { messageOf, VibeError } from "../../support/errors.js";
import type { Redactor } from "../../support/secrets.js";
import type { Tool } from "../../tools/tool.js";
import { Parked } from "../callbacks.js";
import { StoreFailure } from "../journal.js";
import type { Turn } from "../turn.js";
import { promptBlocks } from "../turn-entries.js";

const MOST_NAMES_SUGGESTED = 40;

export function completed({ value, annotations, images }: ToolResult, secrets: Redactor): TaskOutput {
  try {
    const output: TaskOutput = { status: "completed", value: secrets.toJson(value) };
    if (annotations) output.annotations = secrets.toJson(annotations) as Annotations;
    if (images?.length) output.images = promptBlocks(images).filter((block) => block.type === "image");
    return output;
  } catch (error) {
    throw new LostResult(error);
  }
}

/** The model must know that the tool ran, or it would repeat the side effect. */
export class LostResult extends Error {
  constructor(cause: unknown) {
    super(`The tool ran, but its result was lost: ${messageOf(cause)}`, { cause });
  }
}

class Denial extends ToolError {}

export function denial(reason: string | undefined): Denial {
  return new Denial(reason ? `Permission denied: ${reason}` : "Permission denied.");
}

export function unknownTool(name: string, tools: readonly Tool[]): ToolError {
  const names =
    tools.length <= MOST_NAMES_SUGGESTED ? ` Available: ${tools.map((tool) => tool.name).join(", ") || "none"}.` : "";
  return new ToolError(`There is no tool named ${JSON.stringify(name)}.${names}`);
}

/** The output for an error that ends a call. Rethrows those that leave it open. */
export function failure(error: unknown, { secrets, setup }: Turn, signal: AbortSignal): TaskOutput {
  if (error instanceof Parked || error instanceof StoreFailure) throw error;
  if (signal.aborted) return { status: "canceled" };
  const message = secrets.hide(messageOf(error));
  if (error instanceof Denial || (error instanceof VibeError && error.code === "refusal")) {
    return { status: "failed", error: message, code: "tool_denied" };
  }
  if (error instanceof ToolError) {
    return {
      status: "failed",
      error: message,
      ...(error.annotations && { annotations: secrets.toJson(error.annotations) as Annotations }),
    };
  }
  const annotations = { stack: secrets.hide(process.getBuiltinModule("node:util").inspect(error)) };
  return {
    status: "failed",
    error: message,
    code: error instanceof LostResult ? "result_lost" : "tool_threw",
    ...(setup.toolErrors === "hide" && { hidden: true }),
    annotations,
  };
}
