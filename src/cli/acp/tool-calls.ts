/** Tool calls as an editor shows them. */

import { resolve } from "node:path";
import type { ToolCall, ToolCallContent, ToolCallStatus } from "@agentclientprotocol/sdk";
import type { Json } from "../../index.js";
import { type CallItem, diffOf, outputText, summarizeCall } from "../../index.js";
import { fieldsOf } from "../../support/json.js";
import { type Diff, type DiffLine, parseDiff } from "../../support/unified-diff.js";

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
export function progressOf(call: CallItem, cwd: string): { status: ToolCallStatus; content?: ToolCallContent[] } {
  const { name, input, output, startedAt } = call;
  const diff = diffOf(output);
  const text = outputText(output).slice(0, MOST_OUTPUT_CHARS).toWellFormed();
  const content = diff ? diffContent(parseDiff(diff), pathOf(name, input, cwd) ?? cwd) : text ? [codeBlock(text)] : [];
  if (output.status !== "running") return { status: output.status === "completed" ? "completed" : "failed", content };
  return { status: startedAt ? "in_progress" : "pending", ...(text && { content }) };
}

/** One for each hunk, with the lines around it. */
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

/** Editors read text as Markdown. The fence is longer than any inside it. */
export function codeBlock(text: string): ToolCallContent {
  const fence = "`".repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2) + 1);
  return { type: "content", content: { type: "text", text: `${fence}\n${text}\n${fence}` } };
}

function pathOf(tool: string, input: Json, cwd: string): string | undefined {
  const { path, file_path } = fieldsOf(input);
  const given = path ?? file_path;
  return typeof given === "string" && summarizeCall(tool, input).argument ? resolve(cwd, given) : undefined;
}
